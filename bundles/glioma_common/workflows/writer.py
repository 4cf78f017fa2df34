"""The handler that writes each case's files."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
from glioma_common.core.case import MASK
from glioma_common.core.finding import WARNING, Finding, FindingCode
from glioma_common.core.labels import ENHANCING
from glioma_common.core.result import CaseResult
from glioma_common.core.series import Series, redact
from glioma_common.errors import DiskFullError
from glioma_common.formats.dicom.files import cause_of
from glioma_common.formats.nifti import from_nibabel, image_like
from glioma_common.prediction.images import mask_images, on_file_grid
from glioma_common.prediction.trust import uncertainty
from glioma_common.prepare.dataset import failure
from glioma_common.prepare.prepared import FailedCase
from glioma_common.report.axial import draw_lesions
from glioma_common.report.picture import as_data_url, case_picture
from glioma_common.report.view import view_script
from glioma_common.results.case_folder import VIEW_NAME
from glioma_common.results.record import CaseRecord
from glioma_common.results.store import ResultStore
from glioma_common.storage.files import content_hash
from glioma_common.storage.paths import as_path
from glioma_common.workflows.engine import Segmented, SegmentingEngine, failed_result
from ignite.engine import Events
from nibabel import Nifti1Image

logger = logging.getLogger(__name__)


class ResultWriter:
    """Writes a case's masks, pictures and record, in a thread while the next case is predicted."""

    def __init__(self, output_dir: object, probabilities: bool = False) -> None:
        self.store = ResultStore(as_path("output_dir", output_dir))
        self.probabilities = probabilities  # write these and the uncertainty too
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
        self._writing = self._thread.submit(
            self._write, cast(Segmented | FailedCase, engine.state.output), engine.scheme
        )

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, done: Segmented | FailedCase, scheme: str) -> None:
        if isinstance(done, Segmented):
            try:
                self._write_files(done, scheme)
            except DiskFullError:
                raise
            except Exception as error:  # one bad case costs no other
                done = FailedCase(done.mask.prepared.case, failure(error))
        if isinstance(done, FailedCase):
            result = failed_result(done.case, done.error)
            logger.error("%s failed: %s", result.name, done.error)
            with suppress(OSError):  # the tables still list it
                if self.store.has_results_of(done.case):
                    result.findings += outdated_findings(self.store[result.name].mark_outdated())
        else:
            result = done.result
            for finding in result.findings:
                if finding.severity == WARNING:
                    logger.warning("%s: %s", result.name, finding)
            logger.info("%s: %.1f mL of tumour, from %s.", result.name, max(result.volumes.values()), result.modalities)
        self.results[result.name] = CaseResult.from_record(result.to_record())

    def _write_files(self, done: Segmented, scheme: str) -> None:
        result, prepared, folder = done.result, done.mask.prepared, self.store[done.result.name]
        images, is_corrected = self._images(done, scheme), result.mask_source == "corrected"
        files: dict[Path, Callable[[Path], object]] = {
            folder.image(end): each.to_filename for end, each in images.items()
        }
        if done.predicted and (seg := _dicom_seg(done)):
            files[folder.path / f"{result.name}_seg.dcm"] = seg.save_as
        files[folder.path / VIEW_NAME] = lambda path: path.write_text(view_script(done.mask, result.mask_version))
        drawn = {"pred": done.mask.labels} | ({"truth": prepared.truth.values} if prepared.truth else {})
        pictures = {name: as_data_url(case_picture(prepared, labels)) for name, labels in drawn.items()}
        hashes = {end: from_nibabel(images[end], Path()).label_hash() for end in images.keys() & {"seg", "cavity"}}
        record = CaseRecord(
            key=self.keys.get(result.name),
            dataset=self.store.dataset,
            source=content_hash(prepared.case.folder),
            inputs=self.input_hashes.get(result.name, []),
            voxels=list(prepared.scan.fingerprints.values()),
            scheme=scheme,
            correction_scheme=prepared.case.files[MASK].scheme if is_corrected else None,
            regions=list(done.mask.regions),
            label_hash=hashes.get("seg"),
            cavity_hash=hashes.get("cavity"),
            result=result.to_record(),
            pictures=pictures | {"lesions": draw_lesions(done.mask, result.lesions)},
        )
        folder.replace(prepared.case, files, record)

    def _images(self, done: Segmented, scheme: str) -> dict[str, Nifti1Image]:
        """Return the images to write, by the endings of their names."""
        result = done.result
        images = {"seg": result.mask, "cavity": result.cavity}
        if done.predicted and done.predicted is not done.mask:
            # A correction keeps its name and its bytes, and the model's own mask goes beside it.
            images = dict(zip(("model", "model_cavity"), mask_images(done.predicted, scheme), strict=True))
        images["brain"] = result.brain_mask
        if self.probabilities and result.probabilities:
            images |= {f"prob_{region.lower()}": image for region, image in result.probabilities.items()}
            regions = [np.asarray(image.dataobj) for image in result.probabilities.values()]
            images["uncertainty"] = image_like(uncertainty(regions), done.mask.prepared.scan.header)
        return {ending: image for ending, image in images.items() if image is not None}


def outdated_findings(names: Sequence[str]) -> list[Finding]:
    message = f"The results of an earlier run are out of date, and are kept as {', '.join(names)}."
    return [FindingCode.OUTDATED.finding(message)] if names else []


def _dicom_seg(done: Segmented) -> Any:
    """Return the mask as a DICOM SEG, if its reference is a DICOM series. Failing at that costs no other file."""
    result, scan = done.result, done.mask.prepared.scan
    series = done.mask.prepared.case.files[scan.given_as[scan.reference]].content
    if not isinstance(series, Series):
        return None
    from glioma_common.formats.dicom.seg import make_seg

    try:
        estimated = (ENHANCING,) if "ET_estimate" in result.volumes else ()
        return make_seg(
            on_file_grid(done.mask), done.mask.regions, series, estimated, result.mask_source == "corrected"
        )
    except Exception as error:  # highdicom refuses headers in many ways
        cause = redact(cause_of(error), series.study.identifiers)
        result.findings.append(
            FindingCode.NO_DICOM_SEG.finding(f"No DICOM SEG could be made on {series.name}: {cause}")
        )
        return None
