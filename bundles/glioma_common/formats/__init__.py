"""Image files to arrays, and back."""

from pathlib import Path

from glioma_common.core.case import Source
from glioma_common.core.series import Series
from glioma_common.formats import slicer
from glioma_common.formats.nifti import ImageFile, from_nibabel, read_nifti


def read_source(source: Source) -> ImageFile:
    content = source.path if source.content is None else source.content
    if isinstance(content, Path):
        read = slicer.read_with_itk if content.suffix.lower() in slicer.SUFFIXES else read_nifti
        return read(content, source.path)
    if not isinstance(content, Series):
        return from_nibabel(content, source.path)
    if content.modality == "SEG":
        from glioma_common.formats.dicom.seg import read_seg

        return read_seg(content)
    from glioma_common.formats.dicom.pixels import read_series

    return read_series(content)
