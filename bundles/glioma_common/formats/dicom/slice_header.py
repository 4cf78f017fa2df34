"""What the header of one slice says."""

from collections.abc import Iterator
from sys import intern
from typing import NamedTuple

import numpy as np
import pydicom
from glioma_common.core.series import DicomFile, Frame, Instance, SeriesHeader, Study
from glioma_common.formats.dicom.files import oversize
from glioma_common.formats.dicom.tags import Tags, frame_tags
from pydicom.dataelem import RawDataElement
from pydicom.filereader import data_element_offset_to_value
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian

_PIXEL_GROUP = 0x0028
_TYPE_TAGS = ("ImageType", "FrameType", "ComplexImageComponent")
_TECHNIQUE_TAGS = (*_TYPE_TAGS, "ScanningSequence", "AcquisitionContrast", "PhotometricInterpretation")
_MOMENT_TAGS = ("TemporalPositionIdentifier", "TemporalPositionIndex", "AcquisitionNumber", "AcquisitionTime")
_NO_AGENT = ("", "no", "none", "n", "0", "unknown", "n/a")
_MODALITIES = ("MR", "SEG", "CT", "PT", "NM", "US", "CR", "DX", "MG", "XA", "RF", "SR", "DOC", "PR", "KO")


class Slice(NamedTuple):
    """``header`` is what the slices of a series have in common, and the rest is this one's own."""

    header: SeriesHeader
    frame: Frame
    time: str
    b_value: float
    unreadable: frozenset[str]
    fault: str


def slices_of(dataset: pydicom.Dataset, file: DicomFile, size: int) -> Iterator[Slice]:
    """Yield each frame of an MR file of ``size`` bytes, or one slice for any other file."""
    top = Tags(dataset, dataset.file_meta)
    sop_class, shape = top.text("SOPClassUID", "MediaStorageSOPClassUID"), (top.number("Columns"), top.number("Rows"))
    modality = _modality(top, sop_class)
    of_file = {
        "study": _study(top),
        "uid": top.uid("SeriesInstanceUID"),
        "number": int(top.number("SeriesNumber")),
        "description": top.text("SeriesDescription", "ProtocolName"),
        "modality": modality,
        "sop_class": sop_class,
        "frame_of_reference": top.uid("FrameOfReferenceUID"),
        "shape": tuple(map(int, shape)),
    }
    frames = frame_tags(dataset) if modality == "MR" else [top]
    fault = oversize(size, max(len(frames), top.number("NumberOfFrames")), shape[0] * shape[1])
    instance = _instance(dataset, sop_class)
    for index, tags in enumerate(frames):
        position, pixel_mm = tags.numbers("ImagePositionPatient"), tags.numbers("PixelSpacing")[::-1]
        header = SeriesHeader(
            **of_file,  # type: ignore[arg-type]
            body_part=tags.text("BodyPartExamined"),
            image_type=tuple(filter(None, map(tags.text, _TYPE_TAGS))),
            technique=tuple(sorted(set(_technique(tags)))),
            echo_ms=tags.number("EffectiveEchoTime", "EchoTime"),
            repetition_ms=tags.number("RepetitionTime"),
            inversion_ms=tags.number("InversionTime", "InversionTimes"),
            has_contrast_tag=tags.text("ContrastBolusAgent").lower() not in _NO_AGENT
            or bool(tags.values("ContrastBolusAgentSequence") or tags.number("ContrastBolusVolume")),
            pixel_mm=pixel_mm if len(pixel_mm) == 2 and min(pixel_mm) > 0 else (),
            orientation=orientation_of(tags),
        )
        scale = tags.number("RescaleSlope") or None, next(iter(tags.numbers("RescaleIntercept")), None)
        moment = tuple(map(tags.text, _MOMENT_TAGS))
        frame = Frame(file, index, position if len(position) == 3 else (), moment, *scale, instance)
        time = tags.time("AcquisitionTime", "AcquisitionDateTime", "SeriesTime")[:6]
        yield Slice(
            header, frame, time, tags.number("DiffusionBValue"), frozenset(top.unreadable | tags.unreadable), fault
        )


def _instance(dataset: pydicom.Dataset, sop_class: str) -> Instance:
    tags = Tags(dataset, dataset.file_meta)
    syntax = tags.text("TransferSyntaxUID")
    return Instance(
        series_uid=intern(tags.text("SeriesInstanceUID")),
        sop_class=intern(sop_class),
        uid=tags.text("SOPInstanceUID", "MediaStorageSOPInstanceUID"),
        number=tags.number("InstanceNumber"),
        is_enhanced="PerFrameFunctionalGroupsSequence" in dataset,
        transfer_syntax=intern(syntax),
        pixels_at=_start_of_pixel_attributes(dataset, syntax),
    )


def _start_of_pixel_attributes(dataset: pydicom.Dataset, syntax: str) -> int:
    """Return where a reader can begin that knows only the transfer syntax, or 0 if it has to read the whole file."""
    first = next((element for element in dataset.values() if element.tag >> 16 >= _PIXEL_GROUP), None)
    if not isinstance(first, RawDataElement) or syntax in ("", DeflatedExplicitVRLittleEndian):
        return 0
    if (first.is_implicit_VR, first.is_little_endian) != encoding_of(syntax):
        return 0
    return first.value_tell - data_element_offset_to_value(first.is_implicit_VR, first.VR)


def encoding_of(transfer_syntax: str) -> tuple[bool, bool]:
    """Return whether the value representations are implicit, and whether the numbers are little-endian."""
    return transfer_syntax == ImplicitVRLittleEndian, transfer_syntax != ExplicitVRBigEndian


def orientation_of(tags: Tags) -> tuple[float, ...]:
    """Return the directions of a row and of a column, if they are of unit length and at right angles."""
    cosines = tags.numbers("ImageOrientationPatient")
    if len(cosines) != 6:
        return ()
    directions = np.reshape(cosines, (2, 3))
    return cosines if np.abs(directions @ directions.T - np.eye(2)).max() < 0.02 else ()


def _study(tags: Tags) -> Study:
    born = tags.text("PatientBirthDate")
    if sum(map(str.isdigit, born)) < 6 or born.startswith("0000"):  # in any other form it is still to be kept private
        born = ""
    return Study(
        tags.uid("StudyInstanceUID"),
        tags.date("StudyDate", "SeriesDate", "AcquisitionDate"),
        tags.text("PatientID"),
        tags.text("PatientName"),
        tags.date("PatientBirthDate") or born,
        tags.text("AccessionNumber"),
    )


def _modality(tags: Tags, sop_class: str) -> str:
    """Where the tag is gone or overwritten, the kind of file tells, or else the attributes that only MR has."""
    stated, storage = tags.text("Modality").upper(), UID(sop_class).name
    if stated in _MODALITIES:
        return stated
    if "MR " in storage or (storage == sop_class and tags.values("ScanningSequence", "EchoTime", "RepetitionTime")):
        return "MR"
    if tags.values("SegmentSequence"):
        return "SEG"
    return stated if stated.startswith("RT") else ""


def _technique(tags: Tags) -> Iterator[str]:
    for keyword in _TECHNIQUE_TAGS:
        if keyword != "ImageType" or not tags.values("FrameType"):  # that is of the whole file, and this of the frame
            yield from (str(term).strip().upper() for term in tags.values(keyword))
    if tags.text("EchoPlanarPulseSequence") == "YES":
        yield "EP"
    if tags.text("EchoPulseSequence") == "GRADIENT":
        yield "GR"
    segments = tags.items("SegmentSequence")
    if segments and all(segment.text("SegmentAlgorithmType") == "AUTOMATIC" for segment in segments):
        yield "AUTOMATIC"
