"""NIfTI files to arrays whose axes run right, anterior and superior, and back."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.grid import Grid
from glioma_common.errors import InputError
from isal import igzip
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

# Preparing a volume takes some 20 bytes a voxel. A head at 0.5 mm has 100 million.
MAX_VOXELS = 200_000_000
MAX_VOXELS_IN_4D = 2**29
MAX_HEADER_MB = 100
MAX_EXTENT_MM = 1000
MIN_EXTENT_MM = 5
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


@dataclass
class ImageFile:
    """A file's stored values ``(X, Y, Z, volumes)`` in RAS order; true values are ``stored * slope + intercept``.

    ``grid`` is that of ``stored``. ``file_grid`` has the file's own order of axes, which ``header`` describes as NIfTI.
    In a segmentation, each volume is a segment's mask, and ``segments`` has the names and codes that describe each.
    """

    path: Path
    header: Any
    file_grid: Grid
    grid: Grid
    stored: np.ndarray
    slope: float
    intercept: float
    findings: list[Finding]
    segments: tuple[tuple[str, ...], ...] | None = None
    frame_of_reference: str = ""  # DICOM's name for the world that the affine maps to

    def volume(self, channel: int = 0, channels: int = 1) -> np.ndarray:
        """Return one volume of stored values, of a file that should hold ``channels`` of them."""
        if (found := self.stored.shape[3]) != channels:
            raise InputError(
                f"{self.path} holds {found} volumes, not {channels}. "
                "For a 4D file, --channels gives one sequence, or skip, for each volume.",
                self.path,
            )
        return self.stored[..., channel]

    def label_hash(self) -> str:
        """Hash a label map, so that saving it again in another type or order of axes changes nothing."""
        labels = self.values()
        box = Box.around(labels) or Box.whole((1, 1, 1))
        return hashlib.sha256(str(box).encode() + labels[box.slices].astype(np.uint8).tobytes()).hexdigest()

    def values(self) -> np.ndarray:
        """Return the true values of a 3D file."""
        return self.volume() if (self.slope, self.intercept) == (1, 0) else self.volume() * self.slope + self.intercept


def image_like(values: np.ndarray, header_bytes: bytes) -> nib.Nifti1Image:
    """Make an image of ``values``, in a file's own order of axes, with that file's geometry and nothing else of it."""
    kind = nib.Nifti1Image if len(header_bytes) == nib.Nifti1Header.sizeof_hdr else nib.Nifti2Image
    source, header = kind.header_class(header_bytes), kind.header_class()
    header.set_data_dtype(values.dtype)
    for name in _GEOMETRY_FIELDS:
        header[name] = source[name]
    header.set_data_shape(values.shape)
    return kind(values, header.get_best_affine(), header)


def save_nifti(image: nib.Nifti1Image, path: Path) -> None:
    """Write a ``.nii.gz`` file, several times faster than nibabel's gzip does."""
    path.write_bytes(igzip.compress(image.to_bytes(), 1, mtime=0))


def read_nifti(location: Path, name: Path | None = None) -> ImageFile:
    """Read the file at ``location``. ``name`` stands for it in messages."""
    path = name or location
    with naming(path, "NIfTI"):
        require_content(location, path)
        opener: Any = igzip.open if location.suffix.lower() == ".gz" else open  # twice as fast as gzip
        with opener(location, "rb") as stream:
            is_nifti2 = nib.Nifti2Header.may_contain_header(start := stream.read(nib.Nifti2Header.sizeof_hdr))
            _require_moderate_header(nib.Nifti2Header if is_nifti2 else nib.Nifti1Header, start, path)
            stream.seek(0)
            image: Any = (nib.Nifti2Image if is_nifti2 else nib.Nifti1Image).from_stream(stream)
            grid = _file_grid(image.header, path)
            stored = _stored_values(image.dataobj, image.header)
            stream.read(1)  # gzip checks its checksum only at the end
        return _in_ras(path, image.header, grid, stored, float(image.dataobj.slope), float(image.dataobj.inter))


def _require_moderate_header(kind: Any, start: bytes, path: Path) -> None:
    """nibabel reads all of a header's extensions into memory."""
    if kind.may_contain_header(start):
        size = float(kind(start[: kind.sizeof_hdr], check=False)["vox_offset"]) / 1e6
        if size > MAX_HEADER_MB:
            raise InputError(f"{path} claims a header of {size:,.0f} MB, over the limit of {MAX_HEADER_MB} MB.")


def from_nibabel(image: Any, name: Path) -> ImageFile:
    """Take an image as it stands in memory, and leave it unchanged. ``name`` stands for it in messages."""
    with naming(name, "NIfTI"):
        kind = nib.Nifti2Image if isinstance(image.header, nib.Nifti2Header) else nib.Nifti1Image
        header = kind(image.dataobj, image.affine, image.header).header
        grid, data = _file_grid(header, name), image.dataobj
        if isinstance(data, nib.arrayproxy.ArrayProxy):
            return _in_ras(name, header, grid, _stored_values(data, image.header), float(data.slope), float(data.inter))
        return _in_ras(name, header, grid, np.asarray(data), 1.0, 0.0)


def _stored_values(proxy: Any, header: Any) -> np.ndarray:
    """Some programs leave ``vox_offset`` at 0. In a single file the voxels still follow the header."""
    if not proxy.offset and getattr(header, "is_single", False):
        offset = int(header.single_vox_offset + header.extensions.get_sizeondisk())
        proxy = nib.arrayproxy.ArrayProxy(proxy.file_like, (proxy.shape, proxy.dtype, offset))
    return np.asarray(proxy.get_unscaled())


def from_array(values: np.ndarray, affine: np.ndarray, name: Path) -> ImageFile:
    """Take the voxels of a file in another format. What is written on their grid will be NIfTI."""
    with naming(name, "an image"):
        image = nib.Nifti1Image(values, affine, dtype=values.dtype)
        image.set_sform(affine, "scanner")
        image.header.set_xyzt_units("mm")
        with suppress(nib.spatialimages.HeaderDataError):  # a qform cannot hold a tilted stack
            image.header.set_qform(affine, "scanner", strip_shears=False)
        return _in_ras(name, image.header, _file_grid(image.header, name), values, 1.0, 0.0)


def require_content(location: Path, name: Path) -> None:
    if not location.is_file():
        raise InputError(f"{name} does not exist.")
    if not location.stat().st_size:
        raise InputError(f"{name} is empty (0 bytes).")


def require_moderate_size(shape: Sequence[int], name: Path) -> None:
    for count, limit in ((math.prod(shape[:3]), MAX_VOXELS), (math.prod(shape), MAX_VOXELS_IN_4D)):
        if count > limit:
            raise InputError(f"{name} claims the size {list(shape)}, over the limit of {limit:,} voxels.", name)


@contextmanager
def naming(path: Path, expected: str) -> Iterator[None]:
    """Turn whatever goes wrong while reading into a message about the file."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error), path) from error
    except Exception as error:  # gzip, zlib, nibabel and ITK each have their own
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"{path} is cut off, damaged or not {expected}: {cause}", path) from error


def _in_ras(path: Path, header: Any, own: Grid, stored: np.ndarray, slope: float, intercept: float) -> ImageFile:
    orientation = io_orientation(own.affine)
    stored = apply_orientation(stored.reshape((*own.shape, -1), order="F"), orientation)
    grid = Grid(stored.shape[:3], own.affine @ inv_ornt_aff(orientation, own.shape))
    return ImageFile(path, header, own, grid, stored, slope, intercept, _doubts_about_sides(header, path))


def _file_grid(header: Any, path: Path) -> Grid:
    _check_header(header, path)
    shape, affine = tuple(int(size) for size in header.get_data_shape()[:3]), header.get_best_affine()
    extent = nib.affines.voxel_sizes(affine) * shape
    unit = {1: 1e3, 3: 1e-3}.get(int(header["xyzt_units"]) % 8, 1.0)  # metres, microns
    # Some tools declare a unit that they do not use; a head then settles it.
    for scale in (unit, 1.0):
        if MIN_EXTENT_MM <= scale * extent.max() <= MAX_EXTENT_MM:
            return Grid(shape, np.diag([scale, scale, scale, 1]) @ affine)
    size = " × ".join(f"{side:g}" for side in extent)
    raise InputError(f"{path} claims to span {size} mm, which is not a head's size. Check its voxel sizes.")


def _doubts_about_sides(header: Any, path: Path) -> list[Finding]:
    message = None
    if not header["qform_code"] and not header["sform_code"]:
        message = f"{path.name} has no orientation (qform or sform), so left and right are unknown."
    with suppress(ValueError):  # a qform that is no rotation; the sform counts anyway
        if header["qform_code"] and header["sform_code"] and _mirrored(header.get_qform(), header.get_sform()):
            message = f"The qform and sform in {path.name} disagree on left and right. The sform was used."
    return [FindingCode.UNKNOWN_SIDES.finding(message, path)] if message else []


def _mirrored(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(first[0, :3] @ second[0, :3] < 0 or np.linalg.det(first) * np.linalg.det(second) < 0)


def _check_header(header: Any, path: Path) -> None:
    shape = [int(size) for size in header.get_data_shape()]
    require_moderate_size(shape, path)
    if len(shape) < 3 or min(shape[:3]) < 2 or min(shape) < 1:
        raise InputError(f"{path} has the size {shape}, so it is not a 3D image.")
    if header.get_data_dtype().kind not in "iuf":
        raise InputError(f"{path} holds {header.get_value_label('datatype')} values, not plain intensities.")
    affine = header.get_best_affine()
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{path} has an affine that is not finite or has a voxel size of 0. Convert it again.")
