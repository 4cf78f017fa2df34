"""Image files to arrays, and back. Importing the package imports no reader, so DICOM headers need no PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from glioma_common.core.series import Series

if TYPE_CHECKING:
    from glioma_common.core.case import Source
    from glioma_common.formats.nifti import ImageFile


def read_source(source: "Source", series: Sequence[Series] = ()) -> "ImageFile":
    """Read a file or a series. A DICOM SEG is placed on that one of ``series`` to which it refers."""
    from glioma_common.formats import nifti, slicer
    from glioma_common.formats.dicom import pixels, seg_reader

    content = source.path if source.content is None else source.content
    if isinstance(content, Path):
        read = slicer.read_with_itk if content.suffix.lower() in slicer.SUFFIXES else nifti.read_nifti
        return read(content, source.path)
    if not isinstance(content, Series):
        return nifti.from_nibabel(content, source.path)
    return seg_reader.read_seg(content, series) if content.modality == "SEG" else pixels.read_series(content)
