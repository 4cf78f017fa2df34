"""Reading a DICOM SEG, with each frame on the slice that it was drawn on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pydicom
from glioma_common.core.grid import LPS_TO_RAS
from glioma_common.core.privacy import redact
from glioma_common.core.segments import part_by_name
from glioma_common.core.series import Series
from glioma_common.errors import InputError
from glioma_common.formats.dicom.files import cause_of, files_hash
from glioma_common.formats.dicom.headers import read_file
from glioma_common.formats.dicom.slice_header import orientation_of
from glioma_common.formats.dicom.stack import SAME_PLACE_MM, arrange, whole_steps
from glioma_common.formats.dicom.tags import Tags, frame_tags
from glioma_common.formats.nifti import ImageFile, from_array, require_moderate_size

_MARGIN = 8  # voxels; a speck alone has no head's size


@dataclass(frozen=True)
class _Planes:
    """The LPS millimetres from one column and from one row to the next, and of each frame's first pixel."""

    axes: np.ndarray
    positions: np.ndarray

    @property
    def normal(self) -> np.ndarray:
        across = np.cross(*self.axes)
        return across / np.linalg.norm(across)


def read_seg(series: Series, images: Sequence[Series] = ()) -> ImageFile:
    """Read a volume for each segment, over the slices that the file spans. It may refer to one of ``images``."""
    if series.fault:
        raise InputError(f"{series.name} {series.fault}.", series.name)
    try:
        if len({files_hash([file]) for file in series.files}) > 1:
            raise InputError(f"{series.name} has several segmentations. Name one file in a CSV list.", series.name)
        return _read(read_file(series.files[0]), series, images)
    except InputError:
        raise
    except Exception as error:  # pydicom has many
        cause = redact(cause_of(error), series.study.identifiers)
        raise InputError(f"{series.name} cannot be read as a DICOM SEG: {cause}", series.name) from error


def _read(seg: pydicom.Dataset, series: Series, images: Sequence[Series]) -> ImageFile:
    tags, frames = Tags(seg), frame_tags(seg)
    require_moderate_size((*series.shape, 1, max(len(frames), int(tags.number("NumberOfFrames")))), series.name)
    referred = _referred_series(tags, images)
    planes = _stated_planes(frames) or _planes_of_sources(frames, referred)
    drawn_on, step = _slices_drawn_on(planes, frames, referred) or (None, _own_step(planes, frames[0]))
    places = whole_steps(planes.positions - planes.positions[0], step)
    if places is None:
        raise ValueError("its frames' positions (ImagePositionPatient) do not form one stack of slices")
    segments = [each for each in tags.items("SegmentSequence") if each.number("SegmentNumber")]  # 0 is background
    shape = np.array([*series.shape, np.ptp(places) + 1]) + 2 * _MARGIN
    require_moderate_size((*shape.tolist(), len(segments)), series.name)
    masks = np.zeros((*shape, len(segments)), np.uint8, order="F")
    inside, numbers = masks[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN, _MARGIN:], [s.number("SegmentNumber") for s in segments]
    kind, half = tags.text("SegmentationType"), (tags.number("MaximumFractionalValue") or 255) / 2
    pixels = seg.pixel_array.reshape(-1, *series.shape[::-1])
    for frame, place, plane in zip(frames, places - places.min(), pixels, strict=True):
        if kind == "LABELMAP":
            inside[:, :, place] |= plane.T[..., None] == numbers
        else:
            number = frame.number("ReferencedSegmentNumber")
            inside[:, :, place, numbers.index(number)] |= (half if kind == "FRACTIONAL" else 1) <= plane.T
    affine = np.eye(4)
    affine[:3, :3] = np.c_[planes.axes.T, step]
    affine[:3, 3] = planes.positions[places.argmin()] - affine[:3, :3] @ np.full(3, _MARGIN)
    names = tuple(_names(each, series) for each in segments)
    file = from_array(masks, LPS_TO_RAS @ affine, series.name)
    return replace(file, segments=names, frame_of_reference=(drawn_on or series).frame_of_reference)


def _names(segment: Tags, series: Series) -> tuple[str, ...]:
    """Findings quote them, and raters type patients' names. ED is still oedema if the patient is called Ed."""
    codes = segment.items("SegmentedPropertyTypeCodeSequence")
    names = segment.text("SegmentLabel"), *(code.text("CodeMeaning") for code in codes[:1])
    return tuple(name if part_by_name(name) else redact(name, series.study.personal) for name in names)


def _referred_series(tags: Tags, images: Sequence[Series]) -> list[Series]:
    """Return those that it names. If an anonymiser has broken that link, any in its frame of reference may be it."""
    uids = {item.text("SeriesInstanceUID") for item in tags.items("ReferencedSeriesSequence")}
    images = [each for each in images if each.modality == "MR"]
    in_same_world = [each for each in images if each.frame_of_reference in (tags.uid("FrameOfReferenceUID"), "")]
    return [each for each in images if each.uid in uids] or in_same_world


def _stated_planes(frames: Sequence[Tags]) -> _Planes | None:
    rows = [
        (*orientation_of(frame), *frame.numbers("PixelSpacing"), *frame.numbers("ImagePositionPatient"))
        for frame in frames
    ]
    if any(len(row) != 11 for row in rows):
        return None
    table = np.array(rows)
    if np.ptp(table[:, :8], axis=0).max() > 2e-3:
        raise ValueError("its frames differ in ImageOrientationPatient or PixelSpacing")
    return _Planes(table[0, :6].reshape(2, 3) * table[0, [7, 6], None], table[:, 8:])


def _planes_of_sources(frames: Sequence[Tags], referred: Sequence[Series]) -> _Planes:
    """A SEG need not have any geometry, if each frame names the image that it lies on."""
    wanted = [_source_of(frame) for frame in frames]
    for series in referred:
        positions = {(frame.instance.uid, frame.index + 1): frame.position for frame in series.frames}
        has_same_size = series.shape == (frames[0].number("Columns"), frames[0].number("Rows"))
        if has_same_size and all(source in positions for source in wanted):
            axes = (LPS_TO_RAS @ arrange(series).grid.affine)[:3, :2].T
            return _Planes(axes, np.array([positions[source] for source in wanted if source]))
    raise ValueError(
        "it lacks ImagePositionPatient, ImageOrientationPatient or PixelSpacing, "
        "and the images that it refers to are not in the input"
    )


def _source_of(frame: Tags) -> tuple[str, int] | None:
    """Return the instance UID and the frame number of the one image that a frame was drawn on."""
    sources = [each for item in frame.items("DerivationImageSequence") for each in item.items("SourceImageSequence")]
    if len(sources) != 1:
        return None
    return sources[0].text("ReferencedSOPInstanceUID"), int(sources[0].number("ReferencedFrameNumber")) or 1


def _slices_drawn_on(
    planes: _Planes, frames: Sequence[Tags], referred: Sequence[Series]
) -> tuple[Series, np.ndarray] | None:
    """Return the series on whose slices all frames lie, and the step from one of its slices to the next."""
    for series in referred:
        with suppress(InputError):  # it forms no stack
            affine = LPS_TO_RAS @ arrange(series).grid.affine
            step, height = affine[:3, 2], float(affine[:3, 2] @ planes.normal)
            is_parallel = np.abs(np.reshape(series.orientation, (2, 3)) @ planes.normal).max() < 2e-3
            # One that was resampled to thicker slices says so, and names no image for each frame.
            is_thicker = frames[0].number("SliceThickness") > 1.5 * abs(height) and not all(map(_source_of, frames))
            if is_parallel and not is_thicker:
                heights = (planes.positions - affine[:3, 3]) @ planes.normal
                is_on_slices = whole_steps(heights[:, None], np.array([height])) is not None
                if is_on_slices and whole_steps(planes.positions - planes.positions[0], step) is not None:
                    return series, step
    return None


def _own_step(planes: _Planes, frame: Tags) -> np.ndarray:
    """Without the images, the step is the longest that reaches every frame and is not far over a frame's thickness."""
    heights = planes.positions @ planes.normal
    thickness, stated = abs(frame.number("SliceThickness")), abs(frame.number("SpacingBetweenSlices"))
    gaps = np.diff(np.sort(heights))
    if not (gaps > SAME_PLACE_MM).any():
        return planes.normal * (stated or thickness or 1)
    span, least = (
        planes.positions[heights.argmax()] - planes.positions[heights.argmin()],
        gaps[gaps > SAME_PLACE_MM].min(),
    )
    for spacing in filter(None, (stated, *(least / parts for parts in range(1, 9)))):
        step = span / max(np.rint(gaps / spacing).sum(), 1)
        is_near = abs(step @ planes.normal - spacing) < 0.1 * spacing
        if is_near and whole_steps(planes.positions - planes.positions[0], step) is not None:
            break
    slices = float(step @ planes.normal) / thickness if thickness else 1
    return step / round(slices) if slices > 1.9 else step
