"""One phantom, read as the configs read a case."""

from itertools import permutations, product

import nibabel as nib
import numpy as np
from glioma_common.core.case import Case, Source
from glioma_common.prepare import NormalizeSequencesd
from monai.bundle import ConfigParser
from scipy.spatial.transform import Rotation

from helpers import PHANTOM, config_files
from phantoms import AFFINE, phantom

VOLUMES = phantom(0)
FLAIR, T1 = VOLUMES["flair"], VOLUMES["t1"]
ORIENTATIONS = [np.c_[order, signs] for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]


def loader(with_label=False, **settings):
    parser = ConfigParser()
    parser.read_config(config_files("graph", "inference"))
    parser.update({"load#with_label": with_label, **PHANTOM, **settings})
    return parser.get_parsed_content("load")


def load(folder, settings=None, scheme="brats2018", **images):
    """Write the images, which may be arrays on the phantoms' grid, and read them as one case."""
    case = Case("case", folder, scheme=scheme)
    for role, image in images.items():
        nib.save(nib.Nifti1Image(image, AFFINE) if isinstance(image, np.ndarray) else image, folder / f"{role}.nii.gz")
        case.add(role, Source(folder / f"{role}.nii.gz"))
    return NormalizeSequencesd()(loader("label" in images, **settings or {})(case))


def codes_of(data):
    return [finding.code for finding in data["scan"].findings if finding.code != "checks_skipped"]


def warnings_of(data):
    return " ".join(map(str, data["scan"].findings))


def moved(values, degrees=6, shift=(5, -5, 4)):
    motion = nib.affines.from_matvec(
        Rotation.from_rotvec(np.radians(degrees) * np.array([0.6, 0, 0.8])).as_matrix(), shift
    )
    return nib.Nifti1Image(values, motion @ AFFINE), motion
