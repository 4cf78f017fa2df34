"""Putting a series' slices in order, and refusing one that is no regular 3D image."""

from dataclasses import dataclass

import numpy as np
from glioma_common.core.grid import LPS_TO_RAS, Grid
from glioma_common.core.series import Frame, Series
from glioma_common.errors import InputError
from glioma_common.wording import counted

SAME_PLACE_MM = 0.01
MAX_DRIFT = 0.1  # of the distance between slices; scanners round positions


@dataclass(frozen=True)
class Stack:
    """``slices`` holds the frames at each position: one, or what the headers cannot tell from copies of it."""

    slices: list[list[Frame]]
    grid: Grid


def arrange(series: Series) -> Stack:
    """Order the slices by position, or raise why they form no image. The grid's axes are columns, rows and slices."""
    if cause := series.fault or _broken_geometry(series):
        raise _fault(series, cause)
    along_row, down_column = np.reshape(series.orientation, (2, 3))
    slices = _by_position(series.frames, np.cross(along_row, down_column))
    if (volumes := max(len({frame.moment for frame in frames}) for frames in slices)) > 1:
        raise _fault(series, f"holds {volumes} acquisitions of the same slices")
    if len(slices) < 2:
        raise _fault(series, "has only one slice")
    positions = np.array([frames[0].position for frames in slices])
    step = (positions[-1] - positions[0]) / (len(slices) - 1)
    drift = np.linalg.norm(positions - positions[0] - np.outer(range(len(slices)), step), axis=1)
    if drift.max() > MAX_DRIFT * np.linalg.norm(step):
        raise _fault(series, _unevenness(np.linalg.norm(np.diff(positions, axis=0), axis=1)))
    affine = np.eye(4)
    affine[:3] = np.c_[along_row * series.pixel_mm[0], down_column * series.pixel_mm[1], step, positions[0]]
    return Stack(slices, Grid((*series.shape, len(slices)), LPS_TO_RAS @ affine))


def whole_steps(offsets: np.ndarray, step: np.ndarray) -> np.ndarray | None:
    """Return how many times ``step`` each of the offsets is, or ``None`` unless each is a whole number of them."""
    counts = np.rint(offsets @ step / (step @ step))
    drift = np.linalg.norm(offsets - np.outer(counts, step), axis=1)
    return counts.astype(int) if drift.max() <= MAX_DRIFT * np.linalg.norm(step) else None


def _broken_geometry(series: Series) -> str:
    positions = {frame.position for frame in series.frames}
    known = {
        "position (ImagePositionPatient)": () not in positions,
        "orientation (ImageOrientationPatient)": series.orientation,
        "pixel size (PixelSpacing)": series.pixel_mm,
        "size (Rows and Columns)": all(series.shape),
    }
    if unknown := [what for what, is_known in known.items() if not is_known]:
        return f"does not give its slices' {' or '.join(unknown)} in a form that can be read"
    if len(positions) == 1 < len(series.frames):
        return f"gives all its {len(series.frames)} slices the same position (ImagePositionPatient)"
    return ""


def _by_position(frames: list[Frame], normal: np.ndarray) -> list[list[Frame]]:
    heights = np.array([frame.position for frame in frames]) @ normal
    order = np.argsort(heights, kind="stable")
    starts = np.flatnonzero(np.diff(heights[order]) > SAME_PLACE_MM) + 1
    return [[frames[index] for index in group] for group in np.split(order, starts)]


def _unevenness(gaps: np.ndarray) -> str:
    steps = gaps / gaps.min()
    missing = int(np.rint(steps).sum()) - len(gaps)
    if missing and np.abs(steps - np.rint(steps)).max() <= MAX_DRIFT:
        return f"has {counted(missing, 'missing slice')}, the first after slice {np.argmax(steps > 1.5) + 1}"
    return f"has uneven spacing, with slices {gaps.min():.1f} to {gaps.max():.1f} mm apart (ImagePositionPatient)"


def _fault(series: Series, cause: str) -> InputError:
    return InputError(f"{series.name} {cause}.", series.name)
