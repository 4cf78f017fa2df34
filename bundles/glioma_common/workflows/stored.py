"""Opening a case from the output folder alone, and measuring it again when a person has changed its mask."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.case import MASK, Case, Source
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.geometry import place
from glioma_common.core.labels import LabelMap
from glioma_common.core.result import CaseResult
from glioma_common.core.scan import Scan
from glioma_common.core.series import DicomFile
from glioma_common.core.volume import regrid
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.measure.case import add_measurements
from glioma_common.prediction.predictor import Prediction
from glioma_common.prepare.dataset import failure
from glioma_common.prepare.exam import Exam
from glioma_common.prepare.label_maps import add_label_map
from glioma_common.prepare.normalise import NormalizeSequencesd
from glioma_common.prepare.prepared import PreparedCase
from glioma_common.report.view import read_images, with_mask
from glioma_common.results.case_folder import REGISTERED_NAMES, VIEW_NAME, Saver
from glioma_common.results.store import ResultStore
from glioma_common.results.stored_case import StoredCase
from glioma_common.results.stored_masks import CURRENT, MASKS_NAME, MODELS, read_masks, scan_from_record
from glioma_common.workflows.case_files import mask_files, picture_files, seg_content
from monai.data import MetaTensor

_OF_THE_MASK = (
    *(FindingCode.NO_TUMOUR, FindingCode.NO_T1C, FindingCode.SEGMENTS_READ),
    *(FindingCode.NOT_CALIBRATED, FindingCode.CAVITY, FindingCode.DOUBTFUL_MASK),
)


def masks_of(stored: StoredCase) -> dict[str, LabelMap[MetaTensor]]:
    if not stored.record.scan or not (stored.folder.path / MASKS_NAME).exists():
        raise InputError(f"{stored.folder.path} is missing some of its result files. Repeat the command that made it.")
    return read_masks(stored.folder.path)


def open_mask(stored: StoredCase) -> Prediction:
    """Return the case's current mask, with the review page's 8-bit images. Those are all 0 if it has none."""
    mask, view = masks_of(stored)[CURRENT], stored.folder.path / VIEW_NAME
    sequences = read_images(view.read_text(encoding="utf-8")) if view.exists() else None
    scan = scan_from_record(stored.record.scan, stored.result)
    return _as_prediction(with_images(stored.case, scan, sequences), mask)


def is_measured(stored: StoredCase) -> bool:
    """True if the case's figures were measured on the current files of its mask."""
    return not stored.result.volumes or stored.folder.mask_hashes() == stored.record.measured


def refresh(store: ResultStore, name: str) -> StoredCase:
    """Bring a case up to date with its mask's files. If those cannot be read, it counts as failed until they can."""
    with store.changing_cases():
        stored = store.case(name)
        try:
            if not is_measured(stored):
                measure_again(stored)
        except Exception as error:  # one bad case must not stop the others
            own = stored.result
            failed = CaseResult(own.name, own.patient, own.sequences, [failure(error)], own.visit, series=own.series)
            failed.succeed(stored.record.result)
            return replace(stored, result=failed)
        return store.case(name)


def measure_again(stored: StoredCase) -> None:
    """Measure the user's correction, or else the model's own mask, and renew the files that show it."""
    folder, record, result = stored.folder, stored.record, stored.result
    seen, corrections, prepared = folder.mask_hashes(), folder.corrections(), open_mask(stored).prepared
    own = read_masks(folder.path).get(MODELS)
    mask = predicted = _as_prediction(prepared, own) if own else None
    result.findings[:] = [finding for finding in result.findings if finding.code not in _OF_THE_MASK]
    doubts = [Finding(**finding) for finding in record.model_result.get("findings", ())]
    result.mask_source, result.region_confidence = "model", record.model_result.get("region_confidence", {})
    if corrections:
        labels, findings = read_correction(stored.case, corrections, prepared.scan)
        mask, result.mask_source, result.region_confidence = _as_prediction(prepared, labels), "corrected", {}
        result.findings += findings
        doubts = [finding for finding in doubts if finding.code == FindingCode.NOT_CALIBRATED]
    if mask is None:
        raise InputError(f"{folder.image('seg')} is missing. Segment the case again.")
    result.lesions = []
    add_measurements(result, mask)
    result.findings += doubts
    result.succeed(record.result)

    files, hashes = mask_files(folder, mask, predicted, str(record.scheme))
    if not corrections and folder.image("seg").exists():  # saved again, with the same voxels
        for ending in ("seg", "cavity"):
            if folder.image(ending) in files:
                folder.image(ending).unlink(missing_ok=True)
    if prepared.image.any():
        script = with_mask((folder.path / VIEW_NAME).read_text(encoding="utf-8"), mask, result.mask_version)
        files[folder.path / VIEW_NAME] = lambda path: path.write_text(script, encoding="utf-8")
        files |= picture_files(folder, mask, result)
    files |= _renewed_seg(stored, mask)
    renewed = [folder.image(ending) for ending in ("seg", "cavity", "model", "model_cavity")]
    renewed += [folder.picture("pred"), folder.picture("lesions"), *files]
    renewed += [folder.path / name for name in REGISTERED_NAMES]
    record = replace(
        folder.record,
        correction_scheme=corrections[0].scheme if corrections else None,
        regions=list(mask.regions),
        measured=seen,
        result=result.to_record(),
        **hashes,
    )
    with folder.staged(files) as partials:
        done = folder.renew(partials)  # with no gap: without the input, a lost file could not be made again
        unchanged = record.files.keys() - {path.name for path in renewed} | {path.name for path in done}
        folder.commit({path: each for path, each in partials.items() if path not in done}, record, unchanged)


def _renewed_seg(stored: StoredCase, mask: Prediction) -> dict[Path, Saver]:
    folder, layout, result = stored.folder, stored.record.seg_layout, stored.result
    if not folder.seg.exists():
        return {}
    if layout is None:
        folder.mark_outdated([folder.seg])
        message = "The DICOM SEG showed an earlier mask, and was renamed. Segment the case again to get a new one."
        result.findings.append(FindingCode.NO_DICOM_SEG.finding(message))
        return {}
    from glioma_common.formats.dicom.seg import make_seg

    return {folder.seg: make_seg(DicomFile(folder.seg), layout, *seg_content(mask, result)).save_as}


def read_correction(case: Case, sources: list[Source], scan: Scan) -> tuple[LabelMap[MetaTensor], list[Finding]]:
    """Read a mask of the case's folder onto the scan's grid."""
    case = replace(case, files={}, problems={})
    for source in sources:
        case.add(MASK, source)
    exam = Exam({}, {MASK: read_source(case.sources([MASK])[MASK])})
    findings = add_label_map(exam, case, MASK)
    file, drawn = exam.drawn[MASK], exam.label_maps[MASK]
    if file.segments is None and (
        file.grid.is_displaced_copy_of(scan.grid) or not scan.grid.shares_voxels_with(file.grid)
    ):
        raise InputError(
            f"{file.path} lies on another grid than the model's mask: the voxels' size or position differs. "
            "Save it on the model's grid, or segment the case again.",
            file.path,
        )
    labels = regrid(drawn.values, file.grid, scan.grid, np.eye(4), order=0)
    return LabelMap(boxed(labels, scan), drawn.outlined), findings


def boxed(labels: np.ndarray, scan: Scan) -> MetaTensor:
    """Return the smallest box of the scan's grid that holds the labels, or one voxel if there are none."""
    box = Box.around(labels) or Box((0, 0, 0), (1, 1, 1), scan.grid.shape)
    return place(labels[box.slices][None].copy(), box, scan.grid)


def with_images(case: Case, scan: Scan, sequences: MetaTensor | None) -> PreparedCase:
    """Make a prepared case of the scan's ``sequences``, or of one voxel of 0 if they are not available."""
    if sequences is None:
        corner = Box((0, 0, 0), (1, 1, 1), scan.grid.shape)
        sequences = place(torch.zeros(len(scan.sequences), 1, 1, 1), corner, scan.grid)
    image = torch.zeros(len(scan.channels), *sequences.shape[1:])
    image[[scan.channels.index(sequence) for sequence in scan.sequences]] = sequences.as_tensor().float()
    data = NormalizeSequencesd()({"image": MetaTensor(image, affine=sequences.affine), "scan": scan})
    return PreparedCase.from_data(case, data)


def _as_prediction(prepared: PreparedCase, mask: LabelMap[MetaTensor]) -> Prediction:
    return Prediction(prepared, prepared.scan.sequences, mask.values, mask.outlined)
