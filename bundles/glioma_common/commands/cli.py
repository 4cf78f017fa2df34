"""The ``glioma-bundles`` command. Each part imports MONAI only once its arguments are known to be right."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from glioma_common import __version__
from glioma_common.commands import review
from glioma_common.commands.bundles import bundle_of, locate_bundle
from glioma_common.commands.keys import refuse_mistyped_options
from glioma_common.commands.options import add_options, is_true, names_own_code, options_last, read_settings, spellings
from glioma_common.commands.short import SHORT_COMMANDS
from glioma_common.commands.startup import quick_exit, quick_imports
from glioma_common.errors import InputError, input_error_behind, nearest
from glioma_common.storage.files import read_json
from glioma_common.storage.paths import as_path, existing_path
from glioma_common.wording import counted


def main() -> None:
    try:
        with quick_exit():
            _run(sys.argv[1:])
    except KeyboardInterrupt:
        print("Stopped. To go on, run the same command again.", file=sys.stderr)
        sys.exit(130)
    except OSError as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        if cause := input_error_behind(error):
            sys.exit(f"Error: {cause}")
        raise


def _run(words: Sequence[str]) -> None:
    parser, commands = _parsers()
    name, *rest = words or ["--help"]
    if name in ("-h", "--help", "--version"):
        parser.parse_args([name])  # prints it, and exits
    if name not in commands:
        parser.error(f"There is no command '{name}'.{nearest(name, [*commands, '--help', '--version'])}")
    try:
        _run_command(commands[name], rest)
    except Exception as error:
        if cause := input_error_behind(error):
            raise InputError(_as_typed(str(cause), commands[name])) from error
        raise


def _as_typed(message: str, command: argparse.ArgumentParser) -> str:
    """Call the command's folders what its usage calls them, such as ``OUT``, and not by the keys behind them."""
    names = {action.dest: str(action.metavar) for action in command._actions if not action.option_strings}
    return re.sub(r"(?<!\S)--(\w+)", lambda key: names.get(key[1], key[0]), message)


def _run_command(command: argparse.ArgumentParser, words: Sequence[str]) -> None:
    if command.get_default("takes_any_key"):
        arguments, others = command.parse_known_args(options_last(words))
        arguments.run(arguments, others)
        return
    arguments, others = command.parse_known_args(words)
    if unknown := [word.partition("=")[0] for word in others if word.startswith("--")]:
        known = re.findall(r"--\w+", command.format_usage())
        command.error(f"There is no option {unknown[0]}.{nearest(unknown[0], known)}")
    arguments.run(command.parse_args(words))


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the whole command's parser, and that of each of its commands."""
    parser = argparse.ArgumentParser(
        prog="glioma-bundles",
        description="Segment brain tumours in MRI, from any of FLAIR, T1, T1c and T2.",
        epilog="To start: glioma-bundles segment --help",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", prog="glioma-bundles", metavar="COMMAND", required=True)
    for name, command in SHORT_COMMANDS.items():
        command.add_to(commands, name)
    for add_command in (_add_report, review.add_command, _add_calibrate, _add_compare, _add_export):
        add_command(commands)
    return parser, commands.choices


def _add_report(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "report",
        help="bring the tables and pages of an output folder up to date",
        description="Measure any new corrections, read the verdicts, and write the tables and pages again.",
    )
    parser.add_argument("output_dir", metavar="OUT", help="the output folder of glioma-bundles segment")
    add_options(parser, ("patient_dates", "location"))
    parser.set_defaults(run=_report)


def _report(arguments: argparse.Namespace) -> None:
    folder = existing_path("OUT", arguments.output_dir)
    location = None if arguments.location is None else is_true("location", arguments.location)
    if arguments.patient_dates:
        existing_path("patient_dates", arguments.patient_dates)

    with quick_imports():
        from glioma_common.workflows.study import report_study

    study = report_study(folder, arguments.patient_dates, location)
    cases = counted(len(study.results), "case")
    print(f"The tables cover {cases}. To see the results, open {folder / 'report.html'}")
    if failed := [result for result in study.results if result.status == "failed"]:
        print(f"{len(failed)} of them failed. {failed[0].name}: {failed[0].findings[0]}")


def _add_calibrate(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "calibrate",
        help="fit a model's confidence to your own labelled patients",
        description="Score a model on labelled patients, and write a copy whose confidence fits those scores.",
        usage="glioma-bundles calibrate MODEL IN OUT [--key value ...]",
        allow_abbrev=False,
    )
    parser.add_argument("model_dir", type=Path, metavar="MODEL", help="a training run's folder, or a bundle's models")
    parser.add_argument(
        "dataset_dir", type=Path, metavar="IN", help="five or more labelled patients that the model was not trained on"
    )
    parser.add_argument("output_dir", type=Path, metavar="OUT", help="the folder for the calibrated model")
    parser.set_defaults(run=_calibrate, takes_any_key=True)


def _calibrate(arguments: argparse.Namespace, others: Sequence[str]) -> None:
    settings = read_settings(others)
    model_dir, dataset_dir = existing_path("MODEL", arguments.model_dir), existing_path("IN", arguments.dataset_dir)
    refuse_mistyped_options(settings, read_json(locate_bundle(bundle_of(model_dir))[1] / "configs" / "inference.json"))

    with quick_imports(whole_monai=names_own_code({**settings, "model_dir": model_dir})):
        from glioma_common.commands.calibrate import calibrate_model

    validation = calibrate_model(model_dir, dataset_dir, arguments.output_dir, settings)
    for region in ("WT", "TC", "ET"):
        if region in validation["calibration"]:  # enough patients have an outline of it
            figures = validation["calibration"][region]["held_out"]
            print(f"{region}: mean confidence {figures['confidence']:.2f}, mean Dice {figures['dice']:.2f}")
    print(f"To use the calibrated model, give --model_dir {arguments.output_dir}")


def _add_compare(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "compare",
        help="show whether one model or tool is better than another, and by how much",
        description="Pair two evaluations by patient. Write B minus A, with its confidence interval and p-value.",
    )
    parser.add_argument("first", metavar="A", help="the output folder of glioma-bundles evaluate, for one model")
    parser.add_argument("second", metavar="B", help="the same for another model, on the same patients")
    parser.add_argument(
        *spellings("output_dir"), default="comparison", metavar="OUT", help="the folder for the results (comparison)"
    )
    parser.set_defaults(run=_compare)


def _compare(arguments: argparse.Namespace) -> None:
    first, second = existing_path("A", arguments.first), existing_path("B", arguments.second)

    with quick_imports():
        from glioma_common.workflows.compare import compare_evaluations

    output_dir = as_path("output_dir", arguments.output_dir)
    print(compare_evaluations(first, second, output_dir))
    print(f"Every subset and metric is in {output_dir / 'comparison.csv'}, with a picture beside it.")


def _add_export(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "export",
        help="write MONAI bundles that run without this package",
        description="Write both bundles, or one with your own weights, with all the code that they need.",
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder for the bundles")
    parser.add_argument("--zip", action="store_true", help="write archives for monai.bundle.download, not folders")
    parser.add_argument(
        *spellings("weights_url"),
        metavar="URL",
        help="for a pull request to the model zoo: where you will host the weights",
    )
    parser.add_argument(*spellings("model_dir"), type=Path, metavar="RUN", help="use the weights of this training run")
    parser.set_defaults(run=_export)


def _export(arguments: argparse.Namespace) -> None:
    if arguments.model_dir:
        existing_path("model_dir", arguments.model_dir)

    with quick_imports():
        from glioma_common.commands.export import export_bundles

    for path in export_bundles(
        arguments.folder, model_dir=arguments.model_dir, as_zip=arguments.zip, weights_url=arguments.weights_url
    ):
        print(path)
