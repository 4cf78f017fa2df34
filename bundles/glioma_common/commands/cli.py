"""The ``glioma-bundles`` command. Each part imports MONAI only once its arguments are known to be right."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glioma_common import __version__
from glioma_common.commands.bundles import bundle_of, locate_bundle
from glioma_common.commands.keys import refuse_mistyped_options
from glioma_common.commands.options import Folder, Subcommand, names_own_code, shared_options
from glioma_common.commands.short import SHORT_COMMANDS
from glioma_common.commands.startup import quick_exit, quick_imports
from glioma_common.core.finding import FindingCode
from glioma_common.errors import InputError, input_error_behind, nearest, true_or_false
from glioma_common.storage.files import read_json
from glioma_common.storage.paths import as_path
from glioma_common.wording import counted

DEFAULT_PORT = "8642"  # a browser remembers the reviewer's name for each port


def main() -> None:
    try:
        with quick_exit():
            _run(sys.argv[1:])
    except KeyboardInterrupt:
        print("Stopped. To go on, run the same command again.", file=sys.stderr)
        sys.exit(130)
    except OSError as error:
        sys.exit(f"Error: {error}")


def _run(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="glioma-bundles",
        description="Segment brain tumours in MRI, from any of FLAIR, T1, T1c and T2.",
        epilog="To start: glioma-bundles segment --help",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parsers = parser.add_subparsers(title="commands", prog="glioma-bundles", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        command.add_to(parsers, name)
    name, *rest = words or ["--help"]
    if name in ("-h", "--help", "--version"):
        parser.parse_args([name])  # prints it, and exits
    if name not in _COMMANDS:
        parser.error(f"There is no command '{name}'.{nearest(name, [*_COMMANDS, '--help', '--version'])}")
    command = _COMMANDS[name]
    try:
        command.run(**command.read(parsers.choices[name], rest))
    except Exception as error:
        if cause := input_error_behind(error):
            sys.exit(f"Error: {command.as_typed(str(cause))}")
        raise


def _report(output_dir: Path, patient_dates: str | None = None, location: str | None = None) -> None:
    with_location = None if location is None else true_or_false("location", location)

    with quick_imports():
        from glioma_common.workflows.study import report_study

    study = report_study(output_dir, patient_dates, with_location)
    cases = counted(len(study.results), "case")
    print(f"The tables cover {cases}. To see the results, open {output_dir / 'report.html'}")
    if undated := sum(result.has_finding(FindingCode.NEW_SURGERY_DATE) for result in study.results):
        advice = FindingCode.NEW_SURGERY_DATE.advice
        print(f"In {counted(undated, 'mask')}, the date of surgery would help to find the cavity. {advice}")
    if failed := [result for result in study.results if result.status == "failed"]:
        print(f"{len(failed)} of them failed. {failed[0].name}: {failed[0].findings[0]}")


def _review(output_dir: Path, port: str = DEFAULT_PORT, open_browser: str = "true") -> None:
    if not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--port must be a number from 0 to 65535, not '{port}'.")
    opens_browser = true_or_false("open_browser", open_browser)

    with quick_imports():
        from glioma_common.server.serve import serve

    logging.basicConfig(format="%(message)s")
    serve(output_dir, int(port), opens_browser)


def _calibrate(model_dir: Path, dataset_dir: Path, output_dir: Path, **settings: Any) -> None:
    refuse_mistyped_options(settings, read_json(locate_bundle(bundle_of(model_dir))[1] / "configs" / "inference.json"))

    with quick_imports(whole_monai=names_own_code({**settings, "model_dir": model_dir})):
        from glioma_common.commands.calibrate import calibrate_model

    validation = calibrate_model(model_dir, dataset_dir, output_dir, settings)
    for region in ("WT", "TC", "ET"):
        if region in validation["calibration"]:  # enough patients have an outline of it
            figures = validation["calibration"][region]["held_out"]
            print(f"{region}: mean confidence {figures['confidence']:.2f}, mean Dice {figures['dice']:.2f}")
    print(f"To use the calibrated model, give --model_dir {output_dir}")


def _compare(first: Path, second: Path, output_dir: str = "comparison") -> None:
    with quick_imports():
        from glioma_common.workflows.compare import compare_evaluations

    folder = as_path("output_dir", output_dir)
    print(compare_evaluations(first, second, folder))
    print(f"Every subset and metric is in {folder / 'comparison.csv'}, with a picture beside it.")


def _export(folder: Path, zip: bool = False, **options: Any) -> None:
    with quick_imports():
        from glioma_common.commands.export.pack import export_bundles

    for path in export_bundles(folder, as_zip=zip, **options):
        print(path)


_STUDY = Folder("OUT", "output_dir", "the output folder of glioma-bundles segment")
_COMMANDS = SHORT_COMMANDS | {
    "report": Subcommand(
        _report,
        "bring the tables and pages of an output folder up to date",
        "This measures any new corrections, and reads the verdicts.",
        [_STUDY],
        shared_options("patient_dates location"),
    ),
    "review": Subcommand(
        _review,
        "review and correct the masks in your browser",
        "The page is for this computer only. Changes are saved at once.",
        [_STUDY],
        {
            "port": ("N", f"by default {DEFAULT_PORT}; 0 takes a free one"),
            "open_browser": ("false", "only print the page's address"),
        },
    ),
    "calibrate": Subcommand(
        _calibrate,
        "fit a model's confidence to your own labelled patients",
        "This scores the model, and writes a copy whose confidence fits those scores.",
        [
            Folder("MODEL", "model_dir", "a training run's folder, or a bundle's models"),
            Folder("IN", "dataset_dir", "five or more labelled patients that the model was not trained on"),
            Folder("OUT", "output_dir", "the folder for the calibrated model", must_exist=False),
        ],
        {},
        takes_any_key=True,
    ),
    "compare": Subcommand(
        _compare,
        "show whether one model or tool is better than another, and by how much",
        "This pairs the patients, and writes B minus A, with its confidence interval\nand p-value.",
        [
            Folder("A", "first", "the output folder of glioma-bundles evaluate, for one model"),
            Folder("B", "second", "the same for another model, on the same patients"),
        ],
        {"output_dir": ("OUT", "the folder for the results (comparison)")},
    ),
    "export": Subcommand(
        _export,
        "write MONAI bundles that run without this package",
        "This writes both bundles, or one with your own weights, with all their code.",
        [Folder("DIR", "folder", "the folder for the bundles", must_exist=False)],
        {
            "zip": ("", "write archives for monai.bundle.download, not folders"),
            "weights_url": ("URL", "for a pull request to the model zoo: where you will host the weights"),
            "model_dir": ("RUN", "use the weights of this training run"),
        },
    ),
}
