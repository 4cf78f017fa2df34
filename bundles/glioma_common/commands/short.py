"""The short commands, each of which is one of a bundle's run ids with no path to a config."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glioma_common.commands.bundles import locate_bundle
from glioma_common.commands.configs import apply_overlay, on_top_of_inference
from glioma_common.commands.keys import refuse_mistyped_options
from glioma_common.commands.options import Folder, Subcommand, names_own_code, shared_options
from glioma_common.commands.process import tune_process
from glioma_common.commands.read_ahead import reading_headers_meanwhile
from glioma_common.commands.startup import quick_imports
from glioma_common.errors import one_of, true_or_false
from glioma_common.storage.files import read_json
from glioma_common.storage.paths import existing_path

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

_IN = Folder("IN", "dataset_dir", "a folder of cases, one case's folder, a zip, or a CSV list")
_MASKS = Folder("MASKS", "prediction_dir", "a folder of masks, each named after its case")
_OUT = Folder("OUT", "output_dir", "the folder for the results", must_exist=False)
_RUN = Folder("RUN", "output_dir", "the folder for the weights; repeat the command to resume", must_exist=False)


@dataclass(frozen=True)
class _RunId:
    """Runs a job of a bundle's config. ``overlay`` is the id of one that the job needs."""

    config: str = "inference.json"
    job: str = "inference_job"
    overlay: str | None = None

    def __call__(self, /, bundle: str = "graph", **settings: Any) -> None:
        bundle = one_of("bundle", bundle, ("graph", "hypergraph"))
        configs = locate_bundle(f"brats_{bundle}_segmentation")[1] / "configs"
        overlays = self._pop_overlays(settings, configs)
        texts = "".join(path.read_text(encoding="utf-8", errors="replace") for path in overlays)
        refuse_mistyped_options(settings, self._defaults(configs), texts)
        is_training = self.job == "training_job"
        whole_monai = is_training or bool(overlays) or names_own_code(settings)

        with reading_headers_meanwhile(settings["dataset_dir"]), quick_imports(whole_monai):
            from glioma_common.commands.runner import run_job
            from glioma_common.location.atlas import require_atlas
            from monai.bundle import ConfigWorkflow

        if true_or_false("location", settings.get("location") or False):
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
        names = settings.pop("overlay", [])
        if self.job == "training_job" and true_or_false("fine_tune", settings.pop("fine_tune", False)):
            names = ["fine_tune.yaml", *names]
        return [configs / name if (configs / name).is_file() else existing_path("overlay", name) for name in names]


def _short(run: _RunId, summary: str, details: str, folders: list[Folder], options: str) -> Subcommand:
    return Subcommand(
        run, summary, f"{details}\n\n{_FOR_ALL}", folders, shared_options(f"bundle {options} overlay"), True
    )


_READING = "modalities series_roles patient_dates skull_strip trust_inputs"
SHORT_COMMANDS = {
    "segment": _short(
        _RunId(),
        "outline the tumour in each case of IN, and add masks, volumes and a report to OUT",
        f"{_WHAT_IN_IS}\n\n{_AFTER_SEGMENTING}",
        [_IN, _OUT],
        f"model_dir {_READING} output_labels probabilities save_images location device",
    ),
    "check": _short(
        _RunId(job="check_job"),
        "list each case's sequences and any problems, without segmenting",
        _WHAT_IN_IS,
        [_IN],
        _READING,
    ),
    "measure": _short(
        _RunId(overlay="measurement_overlay"),
        "make the tables and pages from masks that you already have",
        _WHAT_IN_IS,
        [_IN, _MASKS, _OUT],
        f"{_READING} output_labels location",
    ),
    "train": _short(
        _RunId("train.json", "training_job"),
        "train or fine-tune a model on labelled cases",
        f"{_LABELLED}\n\n{_TRAINING_TIME}",
        [_IN, _RUN],
        "fine_tune labels modalities device",
    ),
    "evaluate": _short(
        _RunId("evaluate.json", overlay="evaluation_overlay"),
        "score a model against labelled cases",
        _LABELLED,
        [_IN, _OUT],
        "model_dir labels modalities device",
    ),
}
