"""Writing DICOM SEGs, with highdicom. It is slow to import, so other modules import this one only when needed."""

from collections.abc import Collection, Iterable
from typing import Any

import highdicom
import numpy as np
import pydicom
from glioma_common import __version__
from glioma_common.core.labels import CAVITY, CAVITY_REGION, CORE, ENHANCING, OEDEMA, REGION_LABELS, REGION_NAMES
from glioma_common.core.series import DicomFile
from glioma_common.formats.dicom.headers import read_file
from glioma_common.formats.dicom.seg_attributes import copied_attributes
from glioma_common.formats.dicom.seg_layout import plane_of
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage

PRODUCT = "glioma-bundles"
# In the order of their numbers. The codes are of PS3.16, context groups 6201, 7159 and 7168.
SEGMENTS = {
    CORE: ("Necrotic or non-enhancing core", Code("6574001", "SCT", "Necrosis"), (255, 110, 74)),
    OEDEMA: ("Oedema", Code("79654002", "SCT", "Edema"), (86, 180, 233)),
    ENHANCING: ("Enhancing tumour", Code("C113842", "NCIt", "Enhancing Lesion"), (240, 228, 66)),
    CAVITY: ("Resection cavity", codes.SCT.OperativeSite, (229, 143, 255)),
}
_ALGORITHM = highdicom.AlgorithmIdentificationSequence(PRODUCT, codes.DCM.ArtificialIntelligence, __version__)


def warm_up() -> None:
    """Have highdicom read its tables of the standard, which takes longer than making a SEG."""
    highdicom.AlgorithmIdentificationSequence.from_sequence(_ALGORITHM)


def make_seg(
    source: DicomFile,
    layout: dict[str, Any],
    labels: np.ndarray,
    regions: Collection[str],
    estimated: Collection[int],
    is_corrected: bool,
) -> pydicom.Dataset:
    """Make a SEG of a mask of ``regions``, on the images with this ``layout``. Labels in ``estimated`` are named so.

    The patient and the study are those of ``source``: one of the images or, if they are gone, an earlier SEG.
    """
    attributes = copied_attributes(read_file(source, stop_before_pixels=True))
    if list(labels.shape) != layout["shape"]:
        raise ValueError(f"The mask has the size {list(labels.shape)}, and the series {layout['shape']}.")
    slices = _slices_with_labels(labels)
    labels = labels[..., slices.start : slices.stop].T
    shown = _segments_of(regions, has_cavity=bool((labels == CAVITY).any()))
    numbers = np.array([[0, *shown].index(label) if label in shown else 0 for label in range(CAVITY + 1)], np.uint8)
    pixels = numbers[labels]
    segments = [
        highdicom.seg.SegmentDescription(
            number,
            f"{name} (estimate)" if label in estimated else name,
            codes.SCT.MorphologicallyAbnormalStructure,
            code,
            "SEMIAUTOMATIC" if is_corrected else "AUTOMATIC",
            _ALGORITHM,
            anatomic_regions=[codes.SCT.Brain],
            display_color=highdicom.color.CIELabColor.from_rgb(*colour),
        )
        for number, (label, (name, code, colour)) in enumerate(shown.items(), start=1)
    ]
    seg = highdicom.seg.Segmentation(
        _stand_ins(dict.fromkeys(attributes, ""), layout, slices),  # its warnings would quote the patient's name
        pixels,
        highdicom.seg.SegmentationTypeValues.BINARY,
        segments,
        series_instance_uid=highdicom.UID(),
        series_number=9000 + layout["series_number"] % 1000,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        omit_empty_frames=bool(pixels.any()),  # a SEG needs a frame
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=__version__,
        device_serial_number="0",
        content_label="RESEARCH_ONLY",
        content_description="For research only. Not for diagnosis or treatment.",
        series_description=f"Tumour, {'corrected' if is_corrected else 'automatic'}, for research only",
        specific_character_set="ISO_IR 192",
    )
    seg.update(attributes)  # type: ignore[arg-type]
    _refer_to_images(seg, layout["images"])
    return seg


def _slices_with_labels(labels: np.ndarray) -> range:
    """Return them with a neighbour at each end, which shows their distance. highdicom takes time for every slice."""
    used, count = np.flatnonzero(labels.any(axis=(0, 1))), labels.shape[2]
    return range(max(used[0] - 1, 0), min(used[-1] + 2, count)) if len(used) else range(count)


def _segments_of(regions: Collection[str], has_cavity: bool) -> dict[int, tuple[str, Code, tuple[int, int, int]]]:
    """A label stands for its whole region if the mask does not tell the region inside that apart."""
    labels = {REGION_LABELS[region][0] for region in regions if region != CAVITY_REGION or has_cavity}
    segments = {label: segment for label, segment in SEGMENTS.items() if label in labels}
    for label, region, inner in ((OEDEMA, "WT", "TC"), (CORE, "TC", "ET")):
        if region in regions and inner not in regions:
            segments[label] = (REGION_NAMES[region].capitalize(), codes.SCT.Neoplasm, SEGMENTS[label][2])
    return segments


def _stand_ins(attributes: dict[str, str], layout: dict[str, Any], indices: range) -> list[pydicom.Dataset]:
    """Return a valid classic header for each of these slices. The last part of its instance UID is its index."""
    orientation, pixel_mm, slice_mm = plane_of(layout)
    common = pydicom.Dataset()
    common.update(attributes)  # type: ignore[arg-type]
    common.SOPClassUID, common.Modality, common.SeriesInstanceUID = MRImageStorage, "MR", "1.2"
    common.StudyInstanceUID, common.FrameOfReferenceUID = layout["study_uid"], layout["frame_of_reference"]
    common.Columns, common.Rows, _ = layout["shape"]
    common.ImageOrientationPatient, common.PixelSpacing = _decimals(orientation), _decimals(pixel_mm)
    common.SliceThickness, common.SpacingBetweenSlices = _decimals([slice_mm, slice_mm])
    slices = [pydicom.Dataset(dict(common.items())) for _ in indices]
    for index, header in zip(indices, slices, strict=True):
        header.SOPInstanceUID = f"1.2.{index}"
        header.ImagePositionPatient = _decimals((np.array(layout["affine"]) @ (0, 0, index, 1))[:3])
    return slices


def _decimals(values: Iterable[float]) -> list[str]:
    return [f"{round(value, 8) + 0:.10g}" for value in values]  # DICOM allows 16 characters


def _refer_to_images(seg: pydicom.Dataset, images: list[list[Any] | None]) -> None:
    """Put the real images in the place of their stand-ins. highdicom itself takes only one file of several frames."""
    for frame in seg.PerFrameFunctionalGroupsSequence:
        (derivation,) = frame.DerivationImageSequence
        (stand_in,) = derivation.SourceImageSequence
        if image := images[int(stand_in.ReferencedSOPInstanceUID.rpartition(".")[2])]:
            source = _reference(*image[1:])
            source.PurposeOfReferenceCodeSequence = stand_in.PurposeOfReferenceCodeSequence
            source.SpatialLocationsPreserved = "YES"
            derivation.SourceImageSequence = [source]
        else:
            frame.DerivationImageSequence = []
    by_series: dict[str, pydicom.Dataset] = {}
    for series_uid, storage, instance in dict.fromkeys(tuple(image[:3]) for image in images if image):
        if series_uid not in by_series:
            by_series[series_uid] = pydicom.Dataset()
            by_series[series_uid].SeriesInstanceUID, by_series[series_uid].ReferencedInstanceSequence = series_uid, []
        by_series[series_uid].ReferencedInstanceSequence.append(_reference(storage, instance))
    del seg.ReferencedSeriesSequence, seg.SourceImageSequence
    if by_series:
        seg.ReferencedSeriesSequence = list(by_series.values())
        seg.SourceImageSequence = [each for series in by_series.values() for each in series.ReferencedInstanceSequence]


def _reference(storage: str, instance: str, frame_number: int | None = None) -> pydicom.Dataset:
    item = pydicom.Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = storage, instance
    if frame_number:
        item.ReferencedFrameNumber = frame_number
    return item
