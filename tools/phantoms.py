"""Made-up brains with a tumour, for the demo and the tests: ``python tools/phantoms.py FOLDER``.

The checks see that they are no real brains, so commands on them need ``--skip_checks sequences``.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

# Brain, oedema, core and enhancing rim.
CONTRASTS = {
    "flair": (100, 190, 150, 170),
    "t1": (100, 75, 40, 60),
    "t1c": (100, 80, 40, 220),
    "t2": (100, 170, 240, 200),
}
SHAPE, SPACING = (44, 52, 40), 4.0
AFFINE = nib.affines.from_matvec(np.diag([-SPACING, -SPACING, SPACING]), [86, 102, -78])  # LPS, as BraTS is


def phantom(seed: int, tumour: bool = True) -> dict[str, np.ndarray]:
    """Return the four sequences, and ``seg`` in the scheme ``brats2018``."""
    random = np.random.default_rng(seed)
    position = (np.indices(SHAPE).T - (np.array(SHAPE) - 1) / 2).T * SPACING

    def distance(centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
        return np.linalg.norm((position.T - centre) / radii, axis=-1).T

    brain = distance(np.zeros(3), random.uniform(0.93, 1, 3) * (66, 82, 60)) < 1
    from_tumour = distance(random.uniform(-24, 24, 3), random.uniform(26, 34, 3))
    tissue = np.select([from_tumour < 0.42, from_tumour < 0.72, from_tumour < 1], [2, 3, 1]) * brain
    # Without a tumour it is a dark ventricle, or else standardising would blow the noise up to a tumour's contrast.
    contrasts = CONTRASTS if tumour else dict.fromkeys(CONTRASTS, (100, 20, 20, 20))
    anatomy = ndimage.gaussian_filter(random.normal(size=SHAPE), 1.5)
    anatomy *= 8 / anatomy.std()
    volumes = {
        sequence: ((np.take(levels, tissue) + anatomy + random.normal(0, 3, SHAPE)).clip(1) * brain).astype(np.int16)
        for sequence, levels in contrasts.items()
    }
    return {**volumes, "seg": np.take([0, 2, 1, 4], tissue * tumour).astype(np.uint8)}


def write_phantom(folder: Path, seed: int, parts: Sequence[str] = (*CONTRASTS, "seg"), tumour: bool = True) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    volumes = phantom(seed, tumour)
    for part in parts:
        nib.save(nib.Nifti1Image(volumes[part], AFFINE), folder / f"{folder.name}_{part}.nii.gz")
    return folder


def write_cohort(folder: Path) -> None:
    for seed in range(8):
        write_phantom(folder / "train" / f"phantom{seed}", seed)
    write_phantom(folder / "test" / "complete", 100)
    write_phantom(folder / "test" / "no_contrast", 101, ("flair", "t1", "t2", "seg"))
    write_phantom(folder / "test" / "flair_only", 102, ("flair", "seg"))


if __name__ == "__main__":
    write_cohort(Path(sys.argv[1]))
