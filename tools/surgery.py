"""Resections made in a BraTS case's files, to test the cavity. They share no code with those of training."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from faults import Images, Patient

CHANNEL_MM = 7


def resections(patient: Patient) -> Iterator[tuple[str, Images, np.ndarray]]:
    """Yield the name, the images and the cavity of each kind of resection."""
    brain, random = patient.values["t1"] > 0, np.random.default_rng(0)
    core = ndimage.binary_fill_holes(ndimage.binary_closing(patient.core, iterations=2)) & brain
    opened = (core | _channel(core, brain)) & brain
    fluid = _ventricle_texture(patient, random)
    yield "the core replaced by fluid", _filled(patient, core, fluid), core

    rim = ndimage.binary_dilation(opened) & ~opened & brain
    bright = np.percentile(patient.values["t1c"][brain], 99)
    rimmed = Patient(
        patient.values | {"t1c": np.where(rim, bright, patient.values["t1c"])}, patient.affine, patient.labels
    )
    yield "open to the surface, with a thin enhancing rim", _filled(rimmed, opened, fluid), opened

    # The second axis of a BraTS file runs to the back of the head.
    rows = np.arange(brain.shape[1])[:, None]
    front, back = np.percentile(np.nonzero(opened)[1], [20, 70])
    blood = {"flair": 1.3, "t1": 1.35, "t1c": 1.25, "t2": 0.8}  # times the brain's median
    layered = {
        name: np.select(
            [rows < front, rows > back], [0.05 * fluid["t1"], blood[name] * np.median(values[brain])], fluid[name]
        )
        for name, values in patient.values.items()
    }
    yield "open to the surface, with blood and air", _filled(patient, opened, layered), opened


def _channel(core: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Return a square shaft from the core's middle to the nearer side of the head."""
    x, y, z = np.median(np.argwhere(core), axis=0).astype(int)
    shaft, side = np.zeros_like(core), slice(x, None) if x > np.nonzero(brain)[0].mean() else slice(x)
    shaft[side, y - CHANNEL_MM : y + CHANNEL_MM, z - CHANNEL_MM : z + CHANNEL_MM] = True
    return shaft


def _ventricle_texture(patient: Patient, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Fill the grid with voxels drawn from the patient's own ventricles."""
    t1, t2 = patient.values["t1"], patient.values["t2"]
    deep = ndimage.minimum_filter(t1 > 0, 21) & ~patient.tumour
    wetness = t2[deep] / t1[deep]
    wettest = np.flatnonzero(wetness >= np.percentile(wetness, 99))
    drawn = random.choice(wettest, t1.shape)
    return {name: ndimage.uniform_filter(values[deep][drawn], 2) for name, values in patient.values.items()}


def _filled(patient: Patient, cavity: np.ndarray, content: dict[str, np.ndarray]) -> Images:
    changed = {name: np.where(cavity, np.maximum(content[name], 1), values) for name, values in patient.values.items()}
    return patient.images(**{name: values.astype(np.float32) for name, values in changed.items()})
