"""What goes wrong with a clinic's files, done to a BraTS case. The tests and ``assess.py`` use these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import nibabel as nib
import numpy as np
from glioma_common.core.case import LABEL, Case
from glioma_common.scoring.dice import dice
from nibabel.affines import from_matvec
from scipy import ndimage

Images = dict[str, nib.Nifti1Image]


@dataclass
class Patient:
    """Four sequences at 1 mm on one grid, and their labels in the scheme ``brats2018``."""

    values: dict[str, np.ndarray]
    affine: np.ndarray
    labels: np.ndarray

    @cached_property
    def tumour(self) -> np.ndarray:
        return self.labels > 0

    @property
    def core(self) -> np.ndarray:
        return np.isin(self.labels, (1, 4))

    @classmethod
    def read(cls, case: Case) -> "Patient":
        files: dict[str, Any] = {role: nib.load(source.path) for role, source in case.files.items()}
        label = files.pop(LABEL)
        values = {sequence: file.get_fdata(dtype=np.float32) for sequence, file in files.items()}
        return cls(values, label.affine, np.asarray(label.dataobj))

    def images(self, **changed: np.ndarray) -> Images:
        return {sequence: nib.Nifti1Image(values, self.affine) for sequence, values in (self.values | changed).items()}

    def each(self, change: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Images:
        random = np.random.default_rng(0)
        return self.images(**{name: change(values, random).astype(np.float32) for name, values in self.values.items()})

    def dice(self, mask: Any) -> float:
        """Return the whole-tumour Dice of a mask on any of the grids that a fault gives."""
        matrix = np.linalg.solve(mask.affine, self.affine)
        found = np.asarray(mask.dataobj) > 0
        if not np.allclose(matrix, np.eye(4)) or found.shape != self.tumour.shape:
            found = ndimage.affine_transform(
                found, matrix, output_shape=self.tumour.shape, order=0, mode="grid-constant"
            )
        return dice(found, self.tumour)

    @property
    def tumour_level(self) -> int:
        return int(np.median(np.nonzero(self.tumour)[2]))


def bias_field(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Multiply by a ramp in any direction, from 0.6 at one side of the brain to 1.4 at the other."""
    ramp, changed = np.argwhere(values) @ random.normal(size=3), values.copy()
    changed[values != 0] *= 0.6 + 0.8 * (ramp - ramp.min()) / np.ptp(ramp)
    return changed


def faint_noise(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return values + 1e-4 * random.standard_normal(values.shape, np.float32)


def ringing(values: np.ndarray, _: np.random.Generator) -> np.ndarray:
    """Shift by 0.3 of a voxel along each axis, with cubic splines."""
    basis = np.array([0.3**3, 1 + 3 * 0.3 + 3 * 0.3**2 - 3 * 0.3**3, 4 - 6 * 0.3**2 + 3 * 0.3**3, 0.7**3]) / 6
    for axis in range(3):
        values = ndimage.correlate1d(ndimage.spline_filter1d(values, axis=axis, output=np.float32), basis, axis)
    return values


def halo(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Surround the brain with 4 mm of noise, at a twentieth of its intensity."""
    shell = ndimage.maximum_filter(values != 0, 9) & (values == 0)
    return values + shell * np.abs(random.standard_normal(values.shape, np.float32)) * values[values != 0].mean() / 20


def noisy(values: np.ndarray, share: float) -> np.ndarray:
    """Add noise to the brain, whose deviation is this share of its mean intensity."""
    inside = values != 0
    return (values + np.random.default_rng(0).normal(0, share * values[inside].mean(), values.shape)) * inside


def in_ellipsoid(values: np.ndarray) -> np.ndarray:
    """Keep only an ellipsoid inside the brain."""
    places = np.argwhere(values)
    centre, radii = (places.max(axis=0) + places.min(axis=0)) / 2, 0.42 * np.ptp(places, axis=0)
    return values * (np.linalg.norm((np.indices(values.shape).T - centre) / radii, axis=-1).T < 1)


def thick_slices(patient: Patient, millimetres: int, known: bool = True) -> Images:
    step, depth = millimetres if known else 1, patient.tumour.shape[2] // millimetres * millimetres
    affine = patient.affine @ from_matvec(np.diag([1, 1, step]), [0, 0, (step - 1) / 2])
    return {
        sequence: nib.Nifti1Image(values[..., :depth].reshape(*values.shape[:2], -1, millimetres).mean(axis=3), affine)
        for sequence, values in patient.values.items()
    }


def moved(sequence: str, shift: tuple[int, int, int]) -> Callable[[Patient, Patient], Images]:
    return lambda patient, _: patient.images(**{sequence: np.roll(patient.values[sequence], shift, (0, 1, 2))})


def given_as(**files: str) -> Callable[[Patient, Patient], Images]:
    return lambda patient, _: patient.images(**{role: patient.values[file] for role, file in files.items()})


def phase(patient: Patient, _: Patient) -> Images:
    x, y, z = np.ogrid[tuple(map(slice, patient.tumour.shape))]
    angles = (x / 14 + ((y - 100) / 45) ** 2 - z / 30 + patient.values["t2"] / patient.values["t2"].max()) % (2 * np.pi)
    return patient.images(t1=((angles - np.pi) * (patient.values["t1"] != 0)).astype(np.float32))


# Each takes the patient and another one. The product is to repair the first kind, and to notice the second.
TO_REPAIR: dict[str, Callable[[Patient, Patient], Images]] = {
    "faint noise as background": lambda patient, _: patient.each(faint_noise),
    "ringing around the brain": lambda patient, _: patient.each(ringing),
    "a halo of noise": lambda patient, _: patient.each(halo),
    "T1c blank above the tumour's middle": lambda patient, _: patient.images(
        t1c=patient.values["t1c"] * (np.arange(patient.tumour.shape[2]) < patient.tumour_level)
    ),
    "T1c cut off at the tumour's middle": lambda patient, _: (
        patient.images() | {"t1c": patient.images()["t1c"].slicer[..., : patient.tumour_level]}
    ),
    "FLAIR moved by 2 mm": moved("flair", (2, 0, 0)),
    "T1c moved by 2 mm": moved("t1c", (0, 2, 0)),
    "FLAIR moved by 5 mm": moved("flair", (0, 4, 3)),
    "T2 moved by 5 mm": moved("t2", (5, 0, 0)),
    "a bias field of ±40%": lambda patient, _: patient.each(bias_field),
    "5 mm slices": lambda patient, _: thick_slices(patient, 5),
}
TO_NOTICE: dict[str, Callable[[Patient, Patient], Images]] = {
    "T1 given as T1c too": given_as(t1c="t1"),
    "T1 given as T1c alone": lambda *both: {k: v for k, v in given_as(t1c="t1")(*both).items() if k != "t1"},
    "T1 and T1c swapped": given_as(t1="t1c", t1c="t1"),
    "T2 given as T1c": given_as(t1c="t2"),
    "channels in the wrong order": given_as(flair="t1", t1="t1c", t1c="t2", t2="flair"),
    "a phase image as T1": phase,
    "another patient's FLAIR": lambda patient, other: patient.images(flair=other.values["flair"]),
    "4 mm slices that count as 1 mm": lambda patient, _: thick_slices(patient, 4, known=False),
}
