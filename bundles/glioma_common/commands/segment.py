"""``glioma-bundles segment``: the ``inference`` run id, with no path to a config."""

import argparse
import logging
import re
from collections.abc import Sequence
from typing import Any

from fire.parser import DefaultParseValue
from glioma_common.commands.allocator import keep_freed_memory, lasting_imports
from glioma_common.commands.bundles import locate_bundle
from glioma_common.errors import InputError
from glioma_common.storage.paths import as_path, existing_path, existing_paths

SUMMARY = "Outline the tumour in each case of IN, and write masks, volumes and a report to OUT."
DETAILS = """\
IN is a scanner's DICOM export, in any folders or in a zip. Or it holds a
folder for each case, with one to four NIfTI files, with or without the skull:

  IN/p1/p1_flair.nii.gz   IN/p1/p1_t1ce.nii.gz   IN/p2/p2_t2.nii.gz

BIDS, nnU-Net and Decathlon folders and CSV lists work too. Afterwards, open
OUT/report.html, and review each mask in OUT/review.html. The tables of volumes,
lesions, changes and DICOM series are in OUT/results.xlsx, and in CSV files.
Repeat the command to do only the cases that are new or have changed.

Any other key of the bundle's inference.json can be given as --key value.
For research only: this is not a medical device."""
_OPTIONS = {
    "model_dir": ("RUN", "use the weights of your own training run; RUN1,RUN2 is an ensemble"),
    "modalities": ("LIST", "use only these sequences, such as flair,t2"),
    "series_roles": ("CSV", "a copy of series.csv in which you have changed roles"),
    "skull_strip": ("WHEN", "auto (the default), always or never"),
    "trust_inputs": ("true", "use each file as what it is said to be, whatever the checks find"),
    "output_labels": ("SCHEME", "brats2018 (the default: 1 core, 2 oedema, 4 enhancing), brats2023 or decathlon"),
    "probabilities": ("true", "write probability and uncertainty maps too"),
    "device": ("DEVICE", "cpu, cuda, cuda:N or mps; by default an NVIDIA GPU if there is one"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset_dir", metavar="IN", help="a folder of cases, one case's folder, a zip, or a CSV list")
    parser.add_argument("output_dir", metavar="OUT", help="the folder for the results")
    parser.add_argument(
        "--bundle", choices=("graph", "hypergraph"), default="graph", help="the network; by default graph"
    )
    for key, (value, text) in _OPTIONS.items():
        alone = (
            {"nargs": "?", "const": value} if value == "true" else {"action": "append"} if key == "model_dir" else {}
        )
        parser.add_argument(f"--{key}", f"--{key.replace('_', '-')}", metavar=value, help=text, **alone)  # type: ignore[arg-type]


def segment(arguments: argparse.Namespace, others: Sequence[str]) -> None:
    settings = {key: value for key in _OPTIONS if (value := getattr(arguments, key)) is not None}
    settings |= read_settings(others)
    if len(settings.get("model_dir", ())) == 1:
        (settings["model_dir"],) = settings["model_dir"]
    settings["dataset_dir"] = existing_path("dataset_dir", arguments.dataset_dir)
    settings["output_dir"] = as_path("output_dir", arguments.output_dir)
    for key in settings.keys() & {"model_dir", "series_roles", "prediction_dir"}:
        existing_paths(key, settings[key])
    config = locate_bundle(f"brats_{arguments.bundle}_segmentation")[1] / "configs" / "inference.json"

    with lasting_imports():
        # These take seconds, which a mistyped path should not wait for.
        from glioma_common.commands.configs import apply_overlay
        from glioma_common.commands.runner import run_job
        from monai.bundle import ConfigWorkflow

    keep_freed_memory()
    logging.getLogger("monai.bundle.workflows").setLevel(logging.WARNING)
    parser = ConfigWorkflow(str(config), workflow_type="inference").parser
    apply_overlay(parser, settings)
    run_job(parser, config, "inference_job")


def read_settings(words: Sequence[str]) -> dict[str, Any]:
    """Read ``--key value``, ``--key=value`` and a bare ``--flag`` as MONAI's runner does."""
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    settings: dict[str, Any] = {}
    key = None
    for word in words:
        if re.match(r"--\D", word):
            key = word[2:].replace("-", "_")
            settings[key] = True
        elif key is None:
            raise InputError(f"'{word}' is neither IN, OUT nor the value of a --key. Quote a path that has spaces.")
        else:
            settings[key], key = DefaultParseValue(word), None
    return settings
