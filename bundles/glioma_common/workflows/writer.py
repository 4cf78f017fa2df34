"""The handler that writes each case's files."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from glioma_common.core.case import MASK
from glioma_common.core.finding import WARNING, Finding, FindingCode
from glioma_common.core.labels import ENHANCING
from glioma_common.core.result import CaseResult
from glioma_common.core.schemes import decode_labels
from glioma_common.core.series import Series, redact
from glioma_common.errors import DiskFullError
from glioma_common.formats.dicom.files import cause_of
from glioma_common.formats.nifti import from_nibabel, image_like
from glioma_common.prediction.trust import uncertainty
from glioma_common.prepare.dataset import failure
from glioma_common.report.axial import draw_lesions
from glioma_common.report.picture import draw_case
from glioma_common.report.view import VIEW_NAME, view_script
from glioma_common.workflows.engine import SegmentingEngine, failed_result
from glioma_common.workflows.folder import OutputFolder
from ignite.engine import Events
from nibabel import Nifti1Image

logger = logging.getLogger(__name__)


class ResultWriter:
    """Writes a case's masks, pictures and record, in a thread while the next case is predicted.

    Args:
        output_dir: the folder to write to.
        probabilities: write the regions' probabilities and the uncertainty too.
    """

    def __init__(self, output_dir: object, probabilities: bool = False) -> None:
        self.folder = OutputFolder(output_dir)
        self.probabilities = probabilities
        self.keys: dict[str, str] = {}  # what each case's result depends on
        self.input_hashes: dict[str, list[str]] = {}  # of its sequences
        self.results: dict[str, CaseResult] = {}  # without their images
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future | None = None

    def attach(self, engine: SegmentingEngine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._take)
        engine.add_event_handler(Events.COMPLETED, self._wait)

    def _take(self, engine: SegmentingEngine) -> None:
        self._wait()
        self._writing = self._thread.submit(self._write, engine.state.output, engine.scheme)

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, output: Any, scheme: str) -> None:
        case, result = output["case"], output["result"]
        if result.status != "failed":
            try:
                self._write_files(output, scheme)
            except DiskFullError:
                raise
            except Exception as error:  # one bad case costs no other
                result = failed_result(case, failure(error))
        if result.status == "failed":
            logger.error("%s failed: %s", case.name, result.findings[0])
            with suppress(OSError):  # the tables still list it
                kept = self.folder.mark_outdated(case.name) if self.folder.is_of(case) else []
                result.findings += outdated_findings(kept)
        else:
            for finding in result.findings:
                if finding.severity == WARNING:
                    logger.warning("%s: %s", case.name, finding)
            logger.info("%s: %.1f mL of tumour, from %s.", case.name, result.volumes["WT"], result.modalities)
        self.results[case.name] = CaseResult.from_record(result.to_record())

    def _write_files(self, output: Mapping[str, Any], scheme: str) -> None:
        case, result, scan = output["case"], output["result"], output["scan"]
        # A correction keeps its name and its bytes, and the model's own mask goes beside it.
        own = {"model": output["model_mask"]} if "model_mask" in output else {"seg": result.mask}
        images: dict[str, Nifti1Image] = {ending: image for ending, image in own.items() if image is not None}
        if result.brain_mask is not None:
            images["brain"] = result.brain_mask
        if self.probabilities and result.probabilities:
            images |= {f"prob_{region.lower()}": image for region, image in result.probabilities.items()}
            regions = [np.asarray(image.dataobj) for image in result.probabilities.values()]
            images["uncertainty"] = image_like(uncertainty(regions), scan.header)
        files: dict[str, Callable[[Path], object]] = {
            f"{case.name}_{ending}.nii.gz": image.to_filename for ending, image in images.items()
        }
        if seg := _dicom_seg(output, scheme):
            files[f"{case.name}_seg.dcm"] = seg.save_as
        files[VIEW_NAME] = lambda path: path.write_text(view_script(output, result.mask_version))
        pictures = {key: draw_case(output, key) for key in ("pred", "truth") if key in output}
        self.folder.replace(
            case,
            files,
            scan.fingerprints.values(),
            key=self.keys.get(case.name),
            inputs=self.input_hashes.get(case.name, []),
            scheme=scheme,
            label_hash=from_nibabel(images["seg"], Path()).label_hash() if "seg" in images else None,
            correction_scheme=case.files[MASK].scheme if "model_mask" in output else None,
            result=result.to_record(),
            pictures=pictures | {"lesions": draw_lesions(output, result.lesions)},
        )


def outdated_findings(names: Sequence[str]) -> list[Finding]:
    message = f"The results of an earlier run are out of date, and are kept as {', '.join(names)}."
    return [FindingCode.OUTDATED.finding(message)] if names else []


def _dicom_seg(output: Mapping[str, Any], scheme: str) -> Any:
    """Return the mask as a DICOM SEG, if its reference is a DICOM series. Failing at that costs no other file."""
    result, scan = output["result"], output["scan"]
    series = output["case"].files[scan.given_as[scan.reference]].content
    if result.mask is None or not isinstance(series, Series):
        return None
    from glioma_common.formats.dicom.seg import make_seg

    try:
        depths = decode_labels(np.asarray(result.mask.dataobj), scheme, "The mask").values
        return make_seg(
            depths, series, () if "ET" in result.volumes else (ENHANCING,), result.mask_source == "corrected"
        )
    except Exception as error:  # highdicom refuses headers in many ways
        cause = redact(cause_of(error), series.study.identifiers)
        result.findings.append(
            FindingCode.NO_DICOM_SEG.finding(f"No DICOM SEG could be made on {series.name}: {cause}")
        )
        return None
