"""The handler that writes each case's files."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from glioma_common.core.case import MASK, Case
from glioma_common.core.finding import WARNING, Finding, FindingCode
from glioma_common.core.result import CaseResult
from glioma_common.core.series import Series, redact
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.formats.dicom.files import cause_of
from glioma_common.formats.nifti import image_like, save_nifti
from glioma_common.prediction.images import mask_images, sequence_image
from glioma_common.prediction.trust import uncertainty
from glioma_common.prepare.dataset import failure
from glioma_common.prepare.prepared import FailedCase
from glioma_common.report.series import series_rows
from glioma_common.report.view import view_script
from glioma_common.results.case_folder import REGISTERED_NAMES, VIEW_NAME, CaseFolder, Saver
from glioma_common.results.record import RECORD_NAME, CaseRecord
from glioma_common.results.store import ResultStore
from glioma_common.results.stored_masks import scan_to_record
from glioma_common.storage.lock import remove_partial_files
from glioma_common.storage.paths import as_path
from glioma_common.workflows.case_files import mask_files, picture_files, seg_content
from glioma_common.workflows.engine import Segmented, SegmentingEngine, failed_result
from ignite.engine import Events
from nibabel import Nifti1Image

logger = logging.getLogger(__name__)


class ResultWriter:
    """Writes a case's masks, pictures and record, in a thread while the next case is predicted."""

    def __init__(self, output_dir: object, probabilities: bool = False) -> None:
        self.store = ResultStore(as_path("output_dir", output_dir))
        self.probabilities = probabilities  # write these and the uncertainty too
        self.planned: dict[str, CaseRecord] = {}  # what is known of each case before it is read
        self.made_with: dict[str, Any] = {}
        self.is_scored = False
        self.failures: list[CaseResult] = []
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future | None = None

    def attach(self, engine: SegmentingEngine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._take)
        engine.add_event_handler(Events.COMPLETED, self._wait)

    def _take(self, engine: SegmentingEngine) -> None:
        self._wait()
        measure = cast(Callable[[], Segmented | FailedCase], engine.state.output)
        self._writing = self._thread.submit(lambda: self._write(measure(), engine.scheme))

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, done: Segmented | FailedCase, scheme: str) -> None:
        if isinstance(done, FailedCase):
            planned = self.planned.get(done.case.name)
            self._note_failure(done.case, done.error, is_input_at_fault=bool(planned and planned.inputs))
            return
        result = done.result
        try:
            self._write_files(done, scheme)
        except Exception as error:  # one bad case costs no other
            self._note_failure(done.mask.prepared.case, failure(error), is_input_at_fault=False)
            return
        for finding in result.findings:
            if finding.severity == WARNING:
                logger.warning("%s: %s", result.name, finding)
        logger.info("%s: %.1f mL of tumour, from %s.", result.name, max(result.volumes.values()), result.modalities)

    def _write_files(self, done: Segmented, scheme: str) -> None:
        result, prepared, folder = done.result, done.mask.prepared, self.store[done.result.name]
        planned, scan = self.planned.get(result.name, CaseRecord()), prepared.scan
        files, hashes = mask_files(folder, done.mask, done.predicted, scheme)
        files |= {folder.image(ending): partial(save_nifti, image) for ending, image in self._images(done).items()}
        seg, layout = _dicom_seg(done) if done.predicted else (None, None)
        if seg is not None:
            files[folder.seg] = seg.save_as
        script = view_script(done.mask, result.mask_version, done.predicted)
        files[folder.path / VIEW_NAME] = lambda path: path.write_text(script, encoding="utf-8")
        files |= picture_files(folder, done.mask, result) | _registered_correction(folder, done)
        result.made_with, result.series = self.made_with, series_rows(prepared.case, result)
        # A blank file that stands for a missing sequence is the same in many cases, and must not identify one.
        used = [planned.input_files[role]["sha256"] for role in scan.given_as.values() if role in planned.input_files]
        record = replace(
            planned,
            inputs=used,
            voxels=list(scan.fingerprints.values()),
            scan=scan_to_record(scan),
            scheme=scheme,
            correction_scheme=prepared.case.files[MASK].scheme if result.mask_source == "corrected" else None,
            regions=list(done.mask.regions),
            model_result=_confidence_and_doubts(done.model_result),
            seg_layout=layout,
            **hashes,
        )
        with self.store.changing_cases():
            remove_partial_files(folder.path)
        with folder.staged(files) as partials, self.store.changing_cases():
            is_changed = folder.mask_hashes() != planned.measured
            if is_changed and (edited := folder.corrections()):
                # A person saved this mask while it was being segmented. The tables will measure it.
                record = replace(record, correction_scheme=edited[0].scheme, label_hash=None, key=None, measured={})
                for ending in ("seg", "cavity"):
                    partials.pop(folder.image(ending), None)
            elif is_changed and result.mask_source == "corrected" and folder.record.label_hash:
                # The file is the earlier model's mask again, which must not be recorded as a person's.
                raise InputError("Its correction was undone during this run. Run the command again to segment it.")
            earlier = folder.record.result
            if earlier.get("mask_version") != result.mask_version and self.store.is_accepted(earlier):
                folder.keep_accepted_mask(earlier["mask_version"])
            result.succeed(earlier)
            folder.commit(partials, replace(record, result=result.to_record()))

    def _images(self, done: Segmented) -> dict[str, Nifti1Image]:
        """Return the images besides the masks, by the endings of their names."""
        result, prepared = done.result, done.mask.prepared
        images = {name: sequence_image(image, prepared.scan) for name, image in prepared.auxiliary.to_save.items()}
        if result.brain_mask is not None:
            images["brain"] = result.brain_mask
        if self.probabilities and result.probabilities:
            images |= {f"prob_{region.lower()}": image for region, image in result.probabilities.items()}
            regions = [np.asarray(image.dataobj) for image in result.probabilities.values()]
            images["uncertainty"] = image_like(uncertainty(regions), prepared.scan.header)
        return images

    def _note_failure(self, case: Case, error: Finding, is_input_at_fault: bool) -> None:
        """Record a failure. Earlier results stay if the input is not at fault, or if a person answers for them."""
        result, folder = failed_result(case, error), self.store[case.name]
        result.made_with, result.series = self.made_with, series_rows(case, result)
        logger.error("%s failed: %s", case.name, error)
        self.failures.append(result)
        with suppress(OSError, InputError), self.store.changing_cases():  # the tables of this run still list it
            earlier = folder.record
            still_hold = not is_input_at_fault or folder.corrections() or self.store.is_accepted(earlier.result)
            if earlier.result.get("volumes") and still_hold and not self.is_scored:
                result = CaseResult.from_record(earlier.result)
                message = f"These are the results of an earlier run, since the latest one failed: {error}"
                result.findings = [each for each in result.findings if each.code != FindingCode.RERUN_FAILED]
                result.findings.append(FindingCode.RERUN_FAILED.finding(message))
            else:
                if names := folder.mark_outdated():
                    message = f"The results of an earlier run are out of date, and are kept as {', '.join(names)}."
                    result.findings.append(FindingCode.OUTDATED.finding(message))
                result.succeed(earlier.result)
            record = folder.record if earlier.voxels else self.planned.get(case.name, earlier)
            replace(record, name=case.name, key=None, result=result.to_record()).write(folder.path / RECORD_NAME)


def _registered_correction(folder: CaseFolder, done: Segmented) -> dict[Path, Saver]:
    """A sequence that was added since may have given the case another grid. The user's file stays as it is."""
    prepared = done.mask.prepared
    if done.result.mask_source != "corrected":
        return {}
    source = prepared.case.files[MASK]
    if read_source(source).grid.shares_voxels_with(prepared.scan.grid):
        return {}
    images = zip(REGISTERED_NAMES, mask_images(done.mask, str(source.scheme)), strict=True)
    return {folder.path / name: partial(save_nifti, image) for name, image in images if image is not None}


def _confidence_and_doubts(result: CaseResult | None) -> dict[str, Any]:
    if result is None:
        return {}
    return {"region_confidence": result.region_confidence, "findings": list(map(asdict, result.findings))}


def _dicom_seg(done: Segmented) -> tuple[Any, dict[str, Any] | None]:
    """Return the mask as a DICOM SEG with its layout, if its reference is a series. Failing costs no other file."""
    result, scan = done.result, done.mask.prepared.scan
    series = done.mask.prepared.case.files[scan.given_as[scan.reference]].content
    if not isinstance(series, Series):
        return None, None
    from glioma_common.formats.dicom.seg import make_seg
    from glioma_common.formats.dicom.seg_layout import seg_layout

    try:
        layout = seg_layout(series)
        return make_seg(series.files[0], layout, *seg_content(done.mask, result)), layout
    except Exception as error:  # highdicom refuses headers in many ways
        cause = redact(cause_of(error), series.study.identifiers)
        result.findings.append(
            FindingCode.NO_DICOM_SEG.finding(f"No DICOM SEG could be made on {series.name}: {cause}")
        )
        return None, None
