"""The handler that turns each case's predictions into its files and its row."""

import logging
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ignite.engine import Events
from monai.engines import IterationEvents

from glioma_common.cases.case import Case
from glioma_common.errors import one_of
from glioma_common.labels import SCHEMES
from glioma_common.outputs.folder import OutputFolder
from glioma_common.outputs.images import mask_image, probability_images, volumes_ml
from glioma_common.prediction.evaluator import explain
from glioma_common.prediction.model import Model
from glioma_common.prediction.trust import NO_T1C, confidence, expectation
from glioma_common.report.picture import draw_case
from glioma_common.scoring.challenge import score_regions
from glioma_common.scoring.dice import prediction_and_truth
from glioma_common.sequences import subset_name

logger = logging.getLogger(__name__)

TRAINED_ON = "The model was trained on this patient, so its mask is better than a new patient's would be."


class ResultWriter:
    """Writes a case's mask, picture and record, in a thread while the next case is predicted.

    A case that has a ``label`` is scored too, for each subset. The mask written is that of all its sequences.

    Args:
        output_dir: the folder to write to.
        model: the model that predicts, or ``None`` if ready-made masks are scored.
        output_labels: the label scheme of the masks.
        probabilities: write the regions' probabilities and the uncertainty too.
    """

    def __init__(
        self, output_dir: object, model: Model | None, output_labels: object = "brats2018", probabilities: bool = False
    ) -> None:
        self.folder = OutputFolder(output_dir)
        self.model, self.probabilities = model, probabilities
        self.scheme = one_of("output_labels", output_labels, SCHEMES)
        self.keys: dict[str, str] = {}  # what each case's result depends on
        self.unwritten: dict[str, dict[str, Any]] = {}  # the rows of cases that could not even get a record
        self._trained_on = set(model.description.get("trained_on", [])) if model else set()
        self._subsets: dict[str, dict[str, Any]] = {}
        self._whole: Mapping[str, Any] = {}
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future | None = None

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(IterationEvents.MODEL_COMPLETED, self._take_subset)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._take_case)
        engine.add_event_handler(Events.COMPLETED, self._wait)

    def _take_subset(self, engine: Any) -> None:
        data = engine.state.output
        if data["subset"] == data["scan"].sequences:
            self._whole = data
        if "label" in data:
            self._subsets[subset_name(data["subset"])] = {
                "scores": score_regions(*prediction_and_truth(data), data["scan"].grid.spacing),
                "confidence": confidence(data["probabilities"]) if self.model else None,
            }

    def _take_case(self, engine: Any) -> None:
        self._wait()
        self._writing = self._thread.submit(self._write, engine.state.output, self._whole, self._subsets)
        self._whole, self._subsets = {}, {}

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, outcome: Mapping[str, Any], data: Mapping[str, Any], subsets: dict[str, Any]) -> None:
        case, message = outcome["case"], outcome.get("error")
        if message is None:
            try:
                return self._write_result(case, data, subsets)
            except Exception as error:  # one bad case costs no other
                message = explain(error)
        logger.error("%s failed: %s", case.name, message)
        row = {"case": case.name, "status": "failed", "modalities": subset_name(case.sequences), "warnings": [message]}
        try:
            self.folder.replace(case, {}, result=row)
        except OSError:
            self.unwritten[case.name] = row

    def _write_result(self, case: Case, data: Mapping[str, Any], subsets: dict[str, Any]) -> None:
        scan, volumes = data["scan"], volumes_ml(data)
        warnings = list(scan.warnings)
        notes: list[str] = []
        if not volumes["wt_ml"]:
            warnings.append("The mask is empty: no tumour was found.")
        row: dict[str, Any] = {"case": case.name, "patient": case.patient or case.name, **volumes}
        row |= {"modalities": subset_name(scan.sequences), "subsets": subsets}
        images = {}
        if self.model:
            trained_on = bool(self._trained_on.intersection(scan.fingerprints.values()))
            (warnings if subsets else notes).extend([TRAINED_ON] if trained_on else [])
            notes += [] if "t1c" in scan.sequences else [NO_T1C]
            row |= {"trained_on": trained_on, "confidence": confidence(data["probabilities"])}
            row |= expectation(self.model.description, scan.sequences)
            images = {
                "seg": mask_image(data, self.scheme),
                **dict(probability_images(data) if self.probabilities else ()),
            }
        row |= {"status": "warning" if warnings else "ok", "warnings": warnings, "notes": notes}
        files = {f"{case.name}_{ending}.nii.gz": image for ending, image in images.items()}
        pictures = {key: draw_case(data, key) for key in ("pred", "label") if key in data}
        record = {"key": self.keys.get(case.name), "scheme": self.scheme, "result": row, "pictures": pictures}
        self.folder.replace(case, files, scan.fingerprints.values(), **record)
        for warning in warnings:
            logger.warning("%s: %s", case.name, warning)
        logger.info("%s: %.1f mL of tumour, from %s.", case.name, volumes["wt_ml"], row["modalities"])
