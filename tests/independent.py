"""Other people's DICOM programs, as second opinions."""

import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel.processing import resample_from_to

from helpers import succeed


def program(name):
    return shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name) or pytest.skip(f"needs {name}")


def read_with_dcmqi(seg, like, scratch):
    """Return the segments' numbers on the grid of the image ``like``."""
    (scratch / "dcmqi").mkdir()
    succeed([program("segimage2itkimage"), "--inputDICOM", seg, "--outputDirectory", scratch / "dcmqi", "-t", "nifti"])
    parts = (
        resample_from_to(nib.load(path), like, order=0, mode="grid-constant")
        for path in (scratch / "dcmqi").glob("*.nii.gz")
    )
    return sum(np.asarray(part.dataobj).astype(int) for part in parts)


def complaints_about(path):
    done = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace")
    return [line for line in done.stderr.splitlines() if line.startswith("Error")]


def convert_with_dcm2niix(folder, target):
    target.mkdir(parents=True)
    succeed([program("dcm2niix"), "-b", "n", "-p", "n", "-f", "%d", "-o", target, folder])
    return sorted(target.glob("*.nii"))
