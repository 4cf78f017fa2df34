"""Image files to arrays, and back."""

from glioma_common.core.case import Source
from glioma_common.formats.nifti import ImageFile, from_nibabel, read_nifti


def read_source(source: Source) -> ImageFile:
    return read_nifti(source.path) if source.image is None else from_nibabel(source.image, source.path)
