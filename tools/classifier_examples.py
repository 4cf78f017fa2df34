"""What the classifier of sequences learns from: patients' slices, degraded as in a clinic, and made-up images."""

import numpy as np
from glioma_common.checks.classifier import NO_BRAIN, OTHER, brain_slices
from numpy.random import Generator
from scipy import ndimage

Patient = dict[str, np.ndarray]  # each sequence's preview


def example(kind: str, patients: list[Patient], heights: np.ndarray, random: Generator) -> np.ndarray:
    """Return slices ``(slices, X, Y)`` of one of the classifier's classes."""
    having = [patient for patient in patients if kind in patient] or patients
    patient = having[random.integers(len(having))]
    any_sequence = patient[random.choice(list(patient))]
    if kind == NO_BRAIN:
        slices = _plain_object(brain_slices(any_sequence, heights) != 0, random)
    elif kind == OTHER:
        slices = _other_image(patient, any_sequence, heights, random)
    else:
        slices = _degraded(_thick_slices(patient[kind], heights, random), random)
    if random.random() < 0.15:  # a slab, or a sagittal stack that ends short
        axis = random.integers(1, 3)
        slices = slices.take(range(int(slices.shape[axis] * random.uniform(0.5, 0.9))), axis)
    return np.ascontiguousarray(slices[:, :: random.choice([-1, 1]), :: random.choice([-1, 1])])


def _thick_slices(values: np.ndarray, heights: np.ndarray, random: Generator) -> np.ndarray:
    if random.random() < 0.15:  # the upper or lower part only
        heights = 0.5 + (heights - 0.5) * 0.5 + random.choice([-0.3, 0.3])
    offsets = [0] if random.random() < 0.6 else np.linspace(-1, 1, 3) * random.uniform(0.008, 0.02)
    stack = brain_slices(values, np.concatenate([heights + offset for offset in offsets]).clip(0, 0.99))
    slices = stack.reshape(len(offsets), len(heights), *stack.shape[1:]).mean(axis=0)
    if len(offsets) == 1 and random.random() < 0.2:  # a sagittal or coronal stack
        slices = ndimage.uniform_filter1d(slices, random.integers(2, 4), random.integers(1, 3)) * (slices != 0)
    return slices


def _degraded(slices: np.ndarray, random: Generator) -> np.ndarray:
    inside = slices != 0
    if not inside.any():
        return slices
    slices = (slices - min(slices.min(), 0)) / np.abs(slices[inside]).mean()
    slices = (slices * inside) ** random.uniform(0.75, 1.35) * np.exp(
        _field(slices.shape, 3, random) * random.uniform(0, 0.25)
    )
    if random.random() < 0.4:  # what a stripper's margin takes in: fluid, bone and a little marrow
        rim = ndimage.binary_dilation(inside, np.ones((1, 3, 3)), random.integers(1, 3)) & ~inside
        leftovers = random.uniform(0.1, 0.6) * np.exp(_field(slices.shape, 16, random) * random.uniform(0.3, 0.9))
        slices, inside = np.where(rim, leftovers, slices), inside | rim
    if random.random() < 0.3:
        slices = ndimage.gaussian_filter(slices, (0, *[random.uniform(0.3, 0.7)] * 2))
    elif random.random() < 0.3:  # straight from the scanner, and never resampled
        slices = slices + random.uniform(0.3, 1) * (slices - ndimage.uniform_filter(slices, (1, 3, 3)))
    return (slices + random.normal(0, 0.1 * random.random() ** 2, slices.shape)) * inside


def _other_image(patient: Patient, values: np.ndarray, heights: np.ndarray, random: Generator) -> np.ndarray:
    slices = brain_slices(values, heights)
    inside, choice = slices != 0, random.integers(4)
    slices = slices / max(slices.std(), 1e-6)
    if choice == 0 and {"t1", "t1c"} <= patient.keys():  # a subtraction
        plain, enhanced = (patient[name] / np.median(patient[name][patient[name] != 0]) for name in ("t1", "t1c"))
        return brain_slices((enhanced - plain + 1e-6) * (plain * enhanced != 0), heights)
    if choice == 1:  # a filtered phase
        detail = slices - ndimage.uniform_filter(slices, (1, *[random.choice([3, 5])] * 2))
        return detail * random.choice([-1, 1]) * inside
    phase = _field(slices.shape, random.integers(2, 6), random) * random.uniform(3, 12) + slices * random.uniform(0, 1)
    return ((phase + random.normal(0, random.uniform(0, 0.3), slices.shape)) % (2 * np.pi) - np.pi) * inside


def _plain_object(brain: np.ndarray, random: Generator) -> np.ndarray:
    """Draw discs on a plain or noisy ground, in a brain's outline, an ellipse or a box."""
    outline = random.choice(["brain", "ellipse", "box"], p=[0.25, 0.6, 0.15])
    shape = brain.shape if outline == "brain" else (len(brain), *random.integers(12, 95) + random.integers(0, 15, 2))
    places = np.stack(np.meshgrid(*(np.linspace(-1, 1, side) for side in shape[1:]), indexing="ij"), axis=-1)
    radii = np.linalg.norm(places, ord=np.inf if outline == "box" else 2, axis=-1)
    inside = brain if outline == "brain" else radii <= random.uniform(0.8, 1.02, (len(brain), 1, 1))
    values = 1 + random.uniform(0, 0.3) * random.integers(2) * _field(shape, random.integers(3, 30), random)
    for _ in range(random.integers(4)):
        distance = np.linalg.norm(places - random.uniform(-0.5, 0.5, 2), axis=-1) / random.uniform(0.1, 0.6)
        for radius in (1, 0.7, 0.4)[: random.integers(1, 4)]:
            values += random.uniform(-0.6, 1.2) * (distance < radius * random.uniform(0.3, 1, (len(brain), 1, 1)))
    if random.random() < 0.3:
        values = ndimage.gaussian_filter(values, (0, 1, 1))
    return (values + random.normal(0, 0.002 + 0.5 * random.random() ** 3, shape)) * inside


def _field(shape: tuple[int, ...], knots: int | np.integer, random: Generator) -> np.ndarray:
    """Return smooth noise, of which each slice has its own."""
    bumps = (np.linspace(0, knots - 1, side)[:, None] - np.arange(knots) for side in shape[1:])
    across, along = (np.exp(-(distance**2)) for distance in bumps)
    return across @ random.normal(size=(shape[0], knots, knots)) @ along.T
