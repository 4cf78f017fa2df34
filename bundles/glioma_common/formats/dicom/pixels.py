"""A series' voxels."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
import pydicom
from glioma_common.core.series import DicomFile, Frame, Series, redact
from glioma_common.errors import InputError
from glioma_common.formats.dicom.files import Opener, cause_of
from glioma_common.formats.dicom.stack import arrange
from glioma_common.formats.nifti import ImageFile, from_array, require_moderate_size
from pydicom.uid import ImplicitVRLittleEndian


def read_series(series: Series) -> ImageFile:
    """Read a series with its slopes applied. Exact copies of a slice count once."""
    stack = arrange(series)
    require_moderate_size((*series.shape, len(series.frames)), series.name)
    places = {frame: number for number, frames in enumerate(stack.slices) for frame in frames}
    values, filled = np.empty(stack.grid.shape, np.float32, order="F"), set()
    for frame, pixels in _decode(series):
        number, scaled = places[frame], (pixels.T * frame.slope + frame.intercept).astype(np.float32)
        if number in filled and not np.array_equal(values[..., number], scaled):
            raise InputError(f"{series.name} has two different images of slice {number + 1}.", series.name)
        values[..., number] = scaled
        filled.add(number)
    return replace(from_array(values, stack.grid.affine, series.name), frame_of_reference=series.frame_of_reference)


def _decode(series: Series) -> Iterator[tuple[Frame, np.ndarray]]:
    by_file: dict[DicomFile, list[Frame]] = defaultdict(list)
    for frame in series.frames:
        by_file[frame.file].append(frame)
    with closing(Opener()) as open_file:
        for file, frames in by_file.items():
            which = "a file"
            try:
                with open_file(file) as stream:
                    dataset = pydicom.dcmread(stream, force=True)
                which = f"image {dataset.get('InstanceNumber')}"
                dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)  # DICOM's default
                pixels = dataset.pixel_array.reshape(-1, *series.shape[::-1])
                yield from [(frame, pixels[frame.index]) for frame in frames]
            except Exception as error:  # each decoder has its own
                cause = redact(cause_of(error), series.study.identifiers)
                message = f"In {series.name}, {which} is cut off, damaged or cannot be decoded: {cause}"
                raise InputError(message, series.name) from error
