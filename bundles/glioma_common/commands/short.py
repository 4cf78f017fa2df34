"""The short commands, each of which is one of a bundle's run ids with no path to a config."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glioma_common.commands.bundles import locate_bundle
from glioma_common.commands.configs import apply_overlay, is_wiring, on_top_of_inference
from glioma_common.commands.keys import refuse_mistyped_options
from glioma_common.commands.options import add_options, is_true, names_own_code, read_settings
from glioma_common.commands.process import tune_process
from glioma_common.commands.read_ahead import reading_headers_meanwhile
from glioma_common.commands.startup import quick_imports
from glioma_common.storage.files import read_json
from glioma_common.storage.paths import as_path, existing_path, existing_paths

_WHAT_IN_IS = """\
IN can be a DICOM export, in any folders or in a zip. It can also have a folder
for each case, with one to four NIfTI files, with or without the skull:

  IN/p1/p1_flair.nii.gz   IN/p1/p1_t1ce.nii.gz   IN/p2/p2_t2.nii.gz

BIDS, nnU-Net and Decathlon folders and CSV lists work too."""
_AFTER_SEGMENTING = """\
Afterwards, open OUT/report.html. To review and correct the masks, run
glioma-bundles review OUT. The tables are in OUT/results.xlsx and in CSV files.
To add more cases later, run this command again with the same OUT."""
_LABELLED = """\
IN can be an output folder of glioma-bundles segment. The masks that you have
accepted or corrected are then the reference. It can also be any input whose
cases have label maps, such as IN/p1/p1_seg.nii.gz."""
_TRAINING_TIME = """\
Training takes a while. For a quick trial, add --epochs 1 --steps_per_epoch 10."""
_FOR_ALL = """\
Any other key in the manual can be given as --key value.
For research only: this is not a medical device."""

_FOLDERS = {
    "IN": ("dataset_dir", "a folder of cases, one case's folder, a zip, or a CSV list"),
    "MASKS": ("prediction_dir", "a folder of masks, each named after its case"),
    "OUT": ("output_dir", "the folder for the results"),
    "RUN": ("output_dir", "the folder for the weights; repeat the command to resume"),
}
_OTHER_INPUTS = (
    *("model_dir", "pretrained_dir", "previous_dir", "series_roles", "patient_dates"),
    *("prediction_dir", "review_dir", "val_dataset_dir"),
)


@dataclass(frozen=True)
class ShortCommand:
    """``folders`` and ``options`` are names with spaces between. ``overlay`` is the id of one that the job needs."""

    summary: str
    details: str
    folders: str
    options: str
    config: str = "inference.json"
    job: str = "inference_job"
    overlay: str | None = None

    def add_to(self, commands: Any, name: str) -> None:
        parser = commands.add_parser(
            name,
            help=self.summary,
            usage=f"glioma-bundles {name} {self.folders} [--bundle hypergraph] [--key value ...]",
            description=f"{self.summary[0].upper()}{self.summary[1:]}.",
            epilog=f"{self.details}\n\n{_FOR_ALL}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        for folder in self.folders.split():
            parser.add_argument(_FOLDERS[folder][0], metavar=folder, help=_FOLDERS[folder][1])
        parser.add_argument(
            "--bundle", choices=("graph", "hypergraph"), default="graph", help="the network; by default graph"
        )
        add_options(parser, self.options.split())
        parser.set_defaults(run=self.run, takes_any_key=True)

    def run(self, arguments: argparse.Namespace, others: Sequence[str]) -> None:
        configs = locate_bundle(f"brats_{arguments.bundle}_segmentation")[1] / "configs"
        settings = {key: value for key in self.options.split() if (value := getattr(arguments, key)) is not None}
        settings |= read_settings(others)
        overlays = self._pop_overlays(settings, configs)
        texts = "".join(path.read_text(encoding="utf-8", errors="replace") for path in overlays)
        refuse_mistyped_options(settings, self._defaults(configs), texts)
        self._add_paths(settings, arguments)
        is_training = self.job == "training_job"
        whole_monai = is_training or bool(overlays) or names_own_code(settings)

        with reading_headers_meanwhile(settings["dataset_dir"]), quick_imports(whole_monai):
            from glioma_common.commands.runner import run_job
            from glioma_common.location.atlas import require_atlas
            from monai.bundle import ConfigWorkflow

        if is_true("location", settings.get("location") or False):
            require_atlas()  # before a large export is searched
        tune_process()
        logging.getLogger("monai.bundle.workflows").setLevel(logging.WARNING)
        workflow = ConfigWorkflow(list(map(str, (configs / self.config, *overlays))), workflow_type="inference")
        apply_overlay(workflow.parser, settings)
        if is_training:
            workflow.initialize()
        run_job(workflow.parser, configs / self.config, self.job, self.overlay)

    def _defaults(self, configs: Path) -> dict[str, Any]:
        own = read_json(configs / self.config)
        return own if self.job in own else on_top_of_inference(own, configs)

    def _pop_overlays(self, settings: dict[str, Any], configs: Path) -> list[Path]:
        given = settings.pop("overlay", [])
        names = given if isinstance(given, list) else [str(given)]
        if self.job == "training_job" and is_true("fine_tune", settings.pop("fine_tune", False)):
            names = ["fine_tune.yaml", *names]
        return [configs / name if (configs / name).is_file() else existing_path("overlay", name) for name in names]

    def _add_paths(self, settings: dict[str, Any], arguments: argparse.Namespace) -> None:
        """Add the command's folders to ``settings``, and refuse any input that does not exist."""
        if isinstance(settings.get("model_dir"), list) and len(settings["model_dir"]) == 1:
            (settings["model_dir"],) = settings["model_dir"]
        for folder in self.folders.split():
            key = _FOLDERS[folder][0]
            typed = getattr(arguments, key)
            settings[key] = as_path(key, typed) if key == "output_dir" else existing_path(folder, typed)
        for key in _OTHER_INPUTS:
            if settings.get(key) is not None and not is_wiring(settings[key]):
                existing_paths(key, settings[key])


_READING = "modalities series_roles patient_dates skull_strip trust_inputs"
SHORT_COMMANDS = {
    "segment": ShortCommand(
        "outline the tumour in each case of IN, and add masks, volumes and a report to OUT",
        f"{_WHAT_IN_IS}\n\n{_AFTER_SEGMENTING}",
        "IN OUT",
        f"model_dir {_READING} output_labels probabilities save_images location device",
    ),
    "check": ShortCommand(
        "list each case's sequences and any problems, without segmenting", _WHAT_IN_IS, "IN", _READING, job="check_job"
    ),
    "measure": ShortCommand(
        "make the tables and pages from masks that you already have",
        _WHAT_IN_IS,
        "IN MASKS OUT",
        f"{_READING} output_labels location",
        overlay="measurement_overlay",
    ),
    "train": ShortCommand(
        "train or fine-tune a model on labelled cases",
        f"{_LABELLED}\n\n{_TRAINING_TIME}",
        "IN RUN",
        "fine_tune overlay labels modalities device",
        "train.json",
        "training_job",
    ),
    "evaluate": ShortCommand(
        "score a model against labelled cases",
        _LABELLED,
        "IN OUT",
        "model_dir labels modalities device",
        "evaluate.json",
        overlay="evaluation_overlay",
    ),
}
