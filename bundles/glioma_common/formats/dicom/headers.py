"""Sorting DICOM files into series, by their headers alone."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import pairwise
from pathlib import PurePath
from typing import IO, Any

import pydicom
from glioma_common.core.series import DicomFile, Frame, Series, Study, redact
from glioma_common.formats.dicom.files import Opener, cause_of, starts_as_dicom
from pydicom.tag import Tag
from tqdm import tqdm

logger = logging.getLogger(__name__)
logging.getLogger("pydicom").setLevel(logging.ERROR)  # its warnings quote patients' names

_TYPE_TAGS = ("ImageType", "FrameType", "ComplexImageComponent")
_TECHNIQUE_TAGS = (*_TYPE_TAGS, "ScanningSequence", "AcquisitionContrast", "PhotometricInterpretation")
_MOMENT_TAGS = ("TemporalPositionIdentifier", "TemporalPositionIndex", "AcquisitionNumber", "AcquisitionTime")
_tag = cache(Tag)  # looking a keyword up takes longer than reading its value
_NO_AGENT = ("", "no", "none", "n", "0", "unknown", "n/a")


class Tags:
    """One frame's attributes. An enhanced file has them in functional groups, and a classic one at its top."""

    def __init__(self, *places: pydicom.Dataset) -> None:
        self.places = places

    def values(self, *keywords: str) -> list[Any]:
        """Return the values of the first of these attributes that has any."""
        for tag in map(_tag, keywords):
            for place in self.places:
                if tag in place and not (element := place[tag]).is_empty:
                    return list(element.value) if element.VM > 1 or element.VR == "SQ" else [element.value]
        return []

    def text(self, *keywords: str) -> str:
        return " ".join(map(str, self.values(*keywords))).strip()

    def numbers(self, *keywords: str) -> tuple[float, ...]:
        return tuple(map(float, self.values(*keywords)))

    def number(self, *keywords: str, default: float = 0) -> float:
        return next(iter(self.numbers(*keywords)), default)


def frame_tags(dataset: pydicom.Dataset) -> list[Tags]:
    def macros(groups: Sequence[pydicom.Dataset]) -> list[pydicom.Dataset]:
        public = (element for group in groups for element in group if element.VR == "SQ" and not element.is_private)
        return [item for element in public for item in element.value[:1]]

    if "PerFrameFunctionalGroupsSequence" not in dataset or dataset.get("Modality") != "MR":
        return [Tags(dataset)]
    shared = macros(dataset.get("SharedFunctionalGroupsSequence", []))
    return [Tags(*macros([own]), *shared, dataset) for own in dataset.PerFrameFunctionalGroupsSequence]


def read_header(stream: IO[bytes]) -> pydicom.Dataset:
    return pydicom.dcmread(stream, stop_before_pixels=True, force=True)


def sort_into_series(files: Sequence[DicomFile]) -> list[Series]:
    """Return the series that the files hold, in an order that does not depend on the files' names."""
    parts: dict[tuple, list[Series]] = defaultdict(list)
    unreadable = {}
    with closing(Opener()) as open_file:
        for file in tqdm(files, desc="Sorting DICOM files", unit="file", delay=1, mininterval=0.5):
            try:
                with open_file(file) as stream:
                    if starts_as_dicom(stream):
                        _add(read_header(stream), file, parts)
            except Exception as error:  # pydicom, zipfile and the system each have their own
                unreadable[file] = cause_of(error)
    found = sorted((series for same in parts.values() for series in same), key=_order)
    for earlier, series in pairwise(found):
        series.part = earlier.part + 1 if (earlier.uid, earlier.number) == (series.uid, series.number) else 1
    identifiers = {word for series in found for word in series.study.identifiers} if unreadable else ()
    for file, cause in unreadable.items():
        name = PurePath(file.member or file.path).name
        logger.warning("Not used, since it cannot be read: %s", redact(f"{name} ({cause})", identifiers))
    return found


def _add(dataset: pydicom.Dataset, file: DicomFile, parts: dict[tuple, list[Series]]) -> None:
    if "SeriesInstanceUID" not in dataset:
        if dataset.preamble is not None:
            raise ValueError("its header is cut off, or names no series")
        return
    for index, tags in enumerate(frame_tags(dataset)):
        identity = map(tags.text, ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", *_TYPE_TAGS))
        alike = parts[(*identity, round(_echo_ms(tags)), tags.number("Columns"), tags.number("Rows"))]
        plane = tags.numbers("ImageOrientationPatient") + tags.numbers("PixelSpacing")[::-1]
        series = next((series for series in alike if _close(series.orientation + series.pixel_mm, plane)), None)
        if series is None:
            alike.append(series := _describe(tags))
        # Files come in any order, and each may know what the others do not.
        series.b_value = max(series.b_value, tags.number("DiffusionBValue"))
        series.time = min(series.time, _time(tags))
        scale = tags.number("RescaleSlope") or 1, tags.number("RescaleIntercept")
        moment = tuple(map(tags.text, _MOMENT_TAGS))
        series.frames.append(Frame(file, index, tags.numbers("ImagePositionPatient"), moment, *scale))


def _close(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return len(first) == len(second) and all(abs(a - b) < 2e-3 for a, b in zip(first, second, strict=True))


def _echo_ms(tags: Tags) -> float:
    return tags.number("EffectiveEchoTime", "EchoTime")


def _time(tags: Tags) -> str:
    time = tags.text("AcquisitionTime") or tags.text("AcquisitionDateTime")[8:] or tags.text("SeriesTime")
    return time.replace(":", "")[:6]


def _describe(tags: Tags) -> Series:
    study = Study(
        tags.text("StudyInstanceUID"),
        tags.text("StudyDate", "SeriesDate", "AcquisitionDate").replace(".", ""),
        *map(tags.text, ("PatientID", "PatientName", "PatientBirthDate", "AccessionNumber")),
    )
    return Series(
        study,
        uid=tags.text("SeriesInstanceUID"),
        number=int(tags.number("SeriesNumber")),
        description=tags.text("SeriesDescription", "ProtocolName"),
        modality=tags.text("Modality"),
        sop_class=tags.text("SOPClassUID"),
        frame_of_reference=tags.text("FrameOfReferenceUID"),
        time=_time(tags),
        body_part=tags.text("BodyPartExamined"),
        technique=frozenset(_technique(tags)),
        echo_ms=_echo_ms(tags),
        repetition_ms=tags.number("RepetitionTime"),
        inversion_ms=tags.number("InversionTime", "InversionTimes"),
        b_value=0,
        has_contrast_tag=tags.text("ContrastBolusAgent").lower() not in _NO_AGENT
        or bool(tags.values("ContrastBolusAgentSequence") or tags.number("ContrastBolusVolume")),
        shape=(int(tags.number("Columns")), int(tags.number("Rows"))),
        pixel_mm=tags.numbers("PixelSpacing")[::-1],
        orientation=tags.numbers("ImageOrientationPatient"),
    )


def _technique(tags: Tags) -> Iterator[str]:
    for keyword in _TECHNIQUE_TAGS:
        if keyword != "ImageType" or not tags.values("FrameType"):  # that is of the whole file, and this of the frame
            yield from (str(term).strip().upper() for term in tags.values(keyword))
    if tags.text("EchoPlanarPulseSequence") == "YES":
        yield "EP"
    if tags.text("EchoPulseSequence") == "GRADIENT":
        yield "GR"
    segments = tags.values("SegmentSequence")
    if segments and all(segment.get("SegmentAlgorithmType") == "AUTOMATIC" for segment in segments):
        yield "AUTOMATIC"


def _order(series: Series) -> tuple:
    whose = series.study.patient_id, series.study.date, series.study.uid
    return (*whose, series.number, series.uid, series.echo_ms, sorted(series.technique), series.orientation)
