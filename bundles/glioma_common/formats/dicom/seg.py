"""DICOM Segmentation objects, by highdicom. Importing it takes a second, so other modules do that only on need."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

import highdicom
import numpy as np
import pydicom
from glioma_common import __version__
from glioma_common.core.grid import LPS_TO_RAS
from glioma_common.core.labels import CAVITY, CAVITY_REGION, CORE, ENHANCING, OEDEMA, REGION_LABELS, REGION_NAMES
from glioma_common.core.series import Series, redact
from glioma_common.errors import InputError
from glioma_common.formats.dicom.files import Opener, cause_of, files_hash
from glioma_common.formats.dicom.headers import read_header
from glioma_common.formats.dicom.stack import arrange
from glioma_common.formats.nifti import ImageFile, from_array
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

PRODUCT = "glioma-bundles"
# In the order of their numbers. The codes are of PS3.16, context groups 6201, 7159 and 7168.
SEGMENTS = {
    CORE: ("Necrotic or non-enhancing core", Code("6574001", "SCT", "Necrosis"), (255, 110, 74)),
    OEDEMA: ("Oedema", Code("79654002", "SCT", "Edema"), (86, 180, 233)),
    ENHANCING: ("Enhancing tumour", Code("C113842", "NCIt", "Enhancing Lesion"), (240, 228, 66)),
    CAVITY: ("Resection cavity", codes.SCT.OperativeSite, (229, 143, 255)),
}
# A SEG copies these from its images, and anonymisers often remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate"),
    *("StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator"),
)


def read_seg(series: Series) -> ImageFile:
    """Read a volume for each segment, over the part of its images' grid that the file covers."""
    if len({files_hash([file]) for file in series.files}) > 1:
        raise InputError(f"{series.name} is several segmentations. Name one of its files in a list.", series.name)
    try:
        with closing(Opener()) as open_file, open_file(series.files[0]) as stream:
            seg = highdicom.seg.segread(stream)  # type: ignore[arg-type]
        volume = seg.get_volume(combine_segments=False)
        descriptions = map(seg.get_segment_description, seg.segment_numbers)
        names = tuple((segment.segment_label, segment.segmented_property_type.meaning) for segment in descriptions)
    except Exception as error:
        cause = redact(cause_of(error), series.study.identifiers)
        raise InputError(f"{series.name} cannot be read as a DICOM SEG: {cause}", series.name) from error
    volume = volume.with_array((volume.array >= 0.5).astype(np.uint8)).pad(8)  # a speck alone has no head's size
    file = from_array(volume.array, LPS_TO_RAS @ volume.affine, series.name)
    return replace(file, segments=names, frame_of_reference=series.frame_of_reference)


def make_seg(
    labels: np.ndarray, regions: Collection[str], series: Series, estimated: Collection[int], is_corrected: bool
) -> pydicom.Dataset:
    """Make a SEG in the study of ``series``, of a mask of ``regions``. The labels in ``estimated`` are named so."""
    shown = _segments_of(regions, has_cavity=bool((labels == CAVITY).any()))
    stack = arrange(series)
    frames = [copies[0] for copies in stack.slices]
    sources, world = [], series.frame_of_reference or highdicom.UID()
    with closing(Opener()) as open_file:
        for file in dict.fromkeys(frame.file for frame in frames):
            with open_file(file) as stream:
                sources.append(_completed(read_header(stream), world, stack.grid.spacing[2]))
    sources[0].decode()  # the SEG takes its names from this one, in any character set, and writes them as UTF-8
    numbers = np.array([[0, *shown].index(label) if label in shown else 0 for label in range(CAVITY + 1)], np.uint8)
    numbers = numbers[labels.T]
    if len(sources) == 1:  # an enhanced file, whose frames have an order of their own and may hold other echoes
        in_file_order = np.zeros((int(sources[0].NumberOfFrames), *numbers.shape[1:]), np.uint8)
        in_file_order[[frame.index for frame in frames]] = numbers
        numbers = in_file_order
    algorithm = highdicom.AlgorithmIdentificationSequence(PRODUCT, codes.DCM.ArtificialIntelligence, __version__)
    segments = [
        highdicom.seg.SegmentDescription(
            number,
            f"{name} (estimate)" if label in estimated else name,
            codes.SCT.MorphologicallyAbnormalStructure,
            code,
            "SEMIAUTOMATIC" if is_corrected else "AUTOMATIC",
            algorithm,
            anatomic_regions=[codes.SCT.Brain],
            display_color=highdicom.color.CIELabColor.from_rgb(*colour),
        )
        for number, (label, (name, code, colour)) in enumerate(shown.items(), start=1)
    ]
    return highdicom.seg.Segmentation(
        sources,
        numbers,
        highdicom.seg.SegmentationTypeValues.BINARY,
        segments,
        series_instance_uid=highdicom.UID(),
        series_number=9000 + series.number % 1000,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=__version__,
        device_serial_number="0",
        content_label="RESEARCH_ONLY",
        content_description="For research only. Not for diagnosis or treatment.",
        series_description=f"Tumour, {'corrected' if is_corrected else 'automatic'}, for research only",
        specific_character_set="ISO_IR 192",
    )


def _segments_of(regions: Collection[str], has_cavity: bool) -> dict[int, tuple[str, Code, tuple[int, int, int]]]:
    """A label stands for its whole region if the mask does not tell the region inside that apart."""
    labels = {REGION_LABELS[region][0] for region in regions if region != CAVITY_REGION or has_cavity}
    segments = {label: segment for label, segment in SEGMENTS.items() if label in labels}
    for label, region, inner in ((OEDEMA, "WT", "TC"), (CORE, "TC", "ET")):
        if region in regions and inner not in regions:
            segments[label] = (REGION_NAMES[region].capitalize(), codes.SCT.Neoplasm, SEGMENTS[label][2])
    return segments


def _completed(image: pydicom.Dataset, frame_of_reference: str, slice_mm: float) -> pydicom.Dataset:
    for keyword in _MAY_BE_EMPTY:
        if keyword not in image:
            setattr(image, keyword, None)
    image.FrameOfReferenceUID = frame_of_reference
    image.SliceThickness = image.get("SliceThickness") or round(slice_mm, 4)
    return image
