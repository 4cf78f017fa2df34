"""A series' voxels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from statistics import median
from typing import IO

import numpy as np
import pydicom
from glioma_common.core.finding import WARNING, Finding, FindingCode
from glioma_common.core.privacy import redact
from glioma_common.core.series import DicomFile, Frame, Instance, Series
from glioma_common.errors import InputError
from glioma_common.formats.dicom.files import Opener, cause_of
from glioma_common.formats.dicom.slice_header import encoding_of
from glioma_common.formats.dicom.stack import arrange
from glioma_common.formats.dicom.tags import Tags
from glioma_common.formats.nifti import ImageFile, from_array, require_moderate_size
from pydicom.filereader import read_dataset
from pydicom.pixels import iter_pixels
from pydicom.uid import UID, ImplicitVRLittleEndian


def read_series(series: Series) -> ImageFile:
    """Read a series with its slopes applied, and with air dark. Exact copies of a slice count once."""
    stack = arrange(series)
    require_moderate_size((*series.shape, len(series.frames)), series.name)
    places = {frame: number for number, frames in enumerate(stack.slices) for frame in frames}
    usual_slope = median([frame.slope for frame in series.frames if frame.slope is not None] or [1])
    usual_intercept = median([frame.intercept for frame in series.frames if frame.intercept is not None] or [0])
    values, filled, inverted = np.empty(stack.grid.shape, np.float32, order="F"), set(), set()
    for frame, pixels, is_inverted in _decode(series):
        intercept = usual_intercept if frame.intercept is None else frame.intercept
        number, scaled = places[frame], _rescaled(pixels, float(frame.slope or usual_slope), intercept).T
        if number in filled and not np.array_equal(values[..., number], scaled):
            raise InputError(f"{series.name} has two different images of slice {number + 1}.", series.name)
        values[..., number] = scaled
        filled.add(number)
        if is_inverted:
            inverted.add(number)
    if inverted:
        values[..., sorted(inverted)] = _with_dark_air(values[..., sorted(inverted)])
    file = from_array(values, stack.grid.affine, series.name)
    return replace(file, frame_of_reference=series.frame_of_reference, findings=file.findings + _tag_findings(series))


def _rescaled(pixels: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    return (pixels if (slope, intercept) == (1, 0) else pixels * slope + intercept).astype(np.float32)


def _with_dark_air(values: np.ndarray) -> np.ndarray:
    """MONOCHROME1 shows low values as white. Some programs invert the pixels for it, and some set only the tag."""
    border = np.concatenate([values[[0, -1]].ravel(), values[:, [0, -1]].ravel()])
    is_dark_already = np.median(border) - values.min() < (values.mean() - values.min()) / 2
    return values if is_dark_already else values.max() - values


def _tag_findings(series: Series) -> list[Finding]:
    findings, unreadable = [], set(series.unreadable)
    for keyword, values in (
        ("RescaleSlope", {frame.slope for frame in series.frames}),
        ("RescaleIntercept", {frame.intercept for frame in series.frames}),
    ):
        if None in values and len(values) > 2:
            unreadable.discard(keyword)
            message = (
                f"In {series.name}, {keyword} differs from slice to slice, and cannot be read in some. "
                "Those slices were given the median value, so they may be too bright or too dark."
            )
            findings.append(FindingCode.UNREADABLE_TAG.finding(message, series.name, WARNING))
    if unreadable:
        message = f"{series.name} was used, although these tags cannot be read: {', '.join(sorted(unreadable))}."
        findings.append(FindingCode.UNREADABLE_TAG.finding(message, series.name))
    return findings


def _decode(series: Series) -> Iterator[tuple[Frame, np.ndarray, bool]]:
    """Yield each frame, its pixels, and whether it is MONOCHROME1."""
    by_file: dict[DicomFile, list[Frame]] = defaultdict(list)
    for frame in series.frames:
        by_file[frame.file].append(frame)
    with closing(Opener()) as open_file:
        for file, frames in by_file.items():
            instance = frames[0].instance
            try:
                with open_file(file) as stream:
                    dataset = _read_pixel_attributes(stream, instance)
                is_inverted = Tags(dataset).text("PhotometricInterpretation").upper() == "MONOCHROME1"
                decoded = decode_frames(dataset, [frame.index for frame in frames])
                for frame, pixels in zip(frames, decoded, strict=True):
                    yield frame, pixels.reshape(series.shape[::-1]), is_inverted
            except Exception as error:  # each decoder has its own
                which = f"image {instance.number:g}" if instance.number else "a file"
                cause = redact(cause_of(error), series.study.identifiers)
                message = f"In {series.name}, {which} is cut off, damaged or cannot be decoded: {cause}"
                raise InputError(message, series.name) from error


def _read_pixel_attributes(stream: IO[bytes], instance: Instance) -> pydicom.Dataset:
    """Skip what comes before them, since parsing a header takes longer than decoding its slice."""
    if not instance.pixels_at:
        return pydicom.dcmread(stream, force=True)
    stream.read(instance.pixels_at)  # seeking would switch a zip's checksum off
    dataset = read_dataset(stream, *encoding_of(instance.transfer_syntax))  # type: ignore[arg-type]
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = UID(instance.transfer_syntax)
    return dataset


def decode_frames(dataset: pydicom.Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Decode only these frames of a grey image, whose file may hold many more."""
    tags = Tags(dataset)
    frames = len(tags.values("PerFrameFunctionalGroupsSequence")) or max(int(tags.number("NumberOfFrames")), 1)
    dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)  # DICOM's default
    dataset.add_new("NumberOfFrames", "IS", frames)
    if tags.number("SamplesPerPixel") < 3:
        dataset.add_new("SamplesPerPixel", "US", 1)
        dataset.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")
    if not tags.number("BitsStored"):
        dataset.add_new("BitsStored", "US", int(tags.number("BitsAllocated")))
    return iter_pixels(dataset, indices=indices)
