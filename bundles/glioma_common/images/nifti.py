"""NIfTI files to arrays whose axes run right, anterior and superior, and back."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.orientations import apply_orientation, axcodes2ornt, inv_ornt_aff, io_orientation, ornt_transform

from glioma_common.errors import InputError

MAX_VOXELS = 2**29  # in one file: 812³, or 60 BraTS images
MAX_EXTENT_MM = 1000
MIN_EXTENT_MM = 5
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


@dataclass(frozen=True)
class Grid:
    """Where a file's voxels lie. ``shape``, ``affine`` and ``spacing`` are in RAS axis order and millimetres."""

    header_bytes: bytes

    def __getstate__(self) -> dict[str, bytes]:
        return {"header_bytes": self.header_bytes}  # the rest follows from it

    @cached_property
    def header(self) -> Any:
        is_nifti1 = len(self.header_bytes) == nib.Nifti1Header.sizeof_hdr
        return (nib.Nifti1Header if is_nifti1 else nib.Nifti2Header)(self.header_bytes)

    @cached_property
    def file_shape(self) -> tuple[int, ...]:
        return tuple(int(size) for size in self.header.get_data_shape()[:3])

    @cached_property
    def orientation(self) -> np.ndarray:
        return io_orientation(self.header.get_best_affine())

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.file_shape[axis] for axis in np.argsort(self.orientation[:, 0]))

    @cached_property
    def affine(self) -> np.ndarray:
        header = self.header
        affine = header.get_best_affine() @ inv_ornt_aff(self.orientation, self.file_shape)
        unit = {1: 1e3, 3: 1e-3}.get(int(header["xyzt_units"]) % 8, 1.0)  # metres, microns
        # Some tools declare a unit that they do not use; a head then settles it.
        if MIN_EXTENT_MM <= unit * np.max(nib.affines.voxel_sizes(affine) * self.shape) <= MAX_EXTENT_MM:
            affine[:3] *= unit
        return affine

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        return tuple(nib.affines.voxel_sizes(self.affine).tolist())

    @cached_property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine))) / 1000

    def coincides(self, other: "Grid") -> bool:
        """Tell whether every voxel lies within a twentieth of a voxel of its counterpart."""
        if self.shape != other.shape:
            return False
        corners = np.array([(*corner, 1) for corner in product(*((0, size - 1) for size in self.shape))])
        return bool(np.abs(corners @ (self.affine - other.affine).T).max() <= 0.05 * min(self.spacing))

    def image(self, values: np.ndarray) -> nib.Nifti1Image:
        """Make an image of RAS ``values`` with the file's own axis order and geometry, and nothing else of it."""
        source = self.header
        values = apply_orientation(values, ornt_transform(axcodes2ornt("RAS"), self.orientation))
        header = type(source)()
        header.set_data_dtype(values.dtype)
        for name in _GEOMETRY_FIELDS:
            header[name] = source[name]
        header.set_data_shape(values.shape)
        image_class = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
        return image_class(values, header.get_best_affine(), header)


@dataclass
class NiftiFile:
    """A file's stored values ``(X, Y, Z, volumes)`` in RAS order; true values are ``stored * slope + intercept``."""

    path: Path
    grid: Grid
    stored: np.ndarray
    slope: float
    intercept: float

    def volume(self, channel: int = 0, channels: int = 1) -> np.ndarray:
        """Return one volume of stored values, of a file that should hold ``channels`` of them."""
        if (found := self.stored.shape[3]) != channels:
            raise InputError(
                f"{self.path} holds {found} volumes, not {channels}. "
                "For a 4D file, --channels gives one sequence, or skip, for each volume."
            )
        return self.stored[..., channel]

    def values(self) -> np.ndarray:
        """Return the true values of a 3D file."""
        return self.volume() if (self.slope, self.intercept) == (1, 0) else self.volume() * self.slope + self.intercept

    @cached_property
    def warnings(self) -> list[str]:
        header = self.grid.header
        if not header["qform_code"] and not header["sform_code"]:
            return [f"{self.path.name} has neither a qform nor a sform, so left and right are unknown."]
        with suppress(ValueError):  # a qform that is no rotation; the sform counts anyway
            if header["qform_code"] and header["sform_code"] and _mirrored(header.get_qform(), header.get_sform()):
                return [f"The qform and sform of {self.path.name} disagree on left and right; the sform was used."]
        return []


def _mirrored(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(first[0, :3] @ second[0, :3] < 0 or np.linalg.det(first) * np.linalg.det(second) < 0)


def read_nifti(path: Path) -> NiftiFile:
    try:
        if not path.is_file():
            raise InputError(f"{path} does not exist.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty (0 bytes).")
        return _read(path)
    except InputError:
        raise
    except Exception as error:  # gzip, zlib and nibabel each have their own
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is cut off, damaged or not NIfTI: {cause}") from error


def _read(path: Path) -> NiftiFile:
    with nib.openers.ImageOpener(str(path)) as opened:
        stream: Any = opened.fobj
        is_nifti2 = nib.Nifti2Header.may_contain_header(stream.read(nib.Nifti2Header.sizeof_hdr))
        stream.seek(0)
        image: Any = (nib.Nifti2Image if is_nifti2 else nib.Nifti1Image).from_stream(stream)
        _check_header(image.header, path)
        grid = Grid(image.header.binaryblock)
        extent = np.multiply(grid.shape, grid.spacing)
        if extent.max() > MAX_EXTENT_MM or extent.max() < MIN_EXTENT_MM:
            size = " × ".join(f"{side:g}" for side in extent)
            raise InputError(f"{path} claims to span {size} mm, which is no head. Check its voxel sizes.")
        stored = np.asarray(image.dataobj.get_unscaled())
        stream.read(1)  # gzip checks its checksum only at the end
    stored = apply_orientation(stored.reshape((*grid.file_shape, -1), order="F"), grid.orientation)
    return NiftiFile(path, grid, stored, float(image.dataobj.slope), float(image.dataobj.inter))


def _check_header(header: Any, path: Path) -> None:
    shape = [int(size) for size in header.get_data_shape()]
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"{path} claims the size {shape}, over the limit of {MAX_VOXELS:,} voxels.")
    if len(shape) < 3 or min(shape[:3]) < 2 or min(shape) < 1:
        raise InputError(f"{path} has the size {shape}, so it is no 3D image.")
    if header.get_data_dtype().kind not in "iuf":
        raise InputError(f"{path} holds {header.get_value_label('datatype')} values, not plain intensities.")
    affine = header.get_best_affine()
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{path} has an affine that is not finite or has a voxel size of 0.")
