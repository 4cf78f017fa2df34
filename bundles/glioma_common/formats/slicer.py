"""The formats that 3D Slicer saves: NRRD, its segmentations, and MetaImage."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from glioma_common.core.finding import FindingCode
from glioma_common.core.grid import LPS_TO_RAS
from glioma_common.errors import InputError
from glioma_common.formats.nifti import ImageFile, from_array, naming, require_content, require_moderate_size
from nibabel.affines import from_matvec

SUFFIXES = (".nrrd", ".mha")
_MARGIN = 8  # voxels around a segmentation, which Slicer may crop to a speck


def read_with_itk(location: Path, name: Path) -> ImageFile:
    with naming(name, location.suffix[1:].upper()):
        require_content(location, name)
        try:
            values, affine, fields = _read(location, name)
        except RuntimeError as error:  # the lines before the last are about ITK's source code
            raise ValueError(str(error).strip().splitlines()[-1].replace(str(location), name.name)) from error
        if "Segment0_ID" in fields or "Segment0_Name" in fields:
            return _segmentation(values.reshape(*values.shape[:3], -1), affine, fields, name)
    file = from_array(values, affine, name)
    if location.suffix.lower() == ".nrrd" and "NRRD_space" not in fields:
        file.findings.append(
            FindingCode.UNKNOWN_SIDES.finding(f"{name.name} has no orientation, so left and right are unknown.", name)
        )
    return file


def _read(location: Path, name: Path) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Return the voxels with any components last, their affine, and the header's fields."""
    import itk

    header = (itk.NrrdImageIO if location.suffix.lower() == ".nrrd" else itk.MetaImageIO).New()  # takes seconds, once
    header.SetFileName(str(location))
    header.ReadImageInformation()
    size = [header.GetDimensions(axis) for axis in range(header.GetNumberOfDimensions())]
    require_moderate_size((*size, header.GetNumberOfComponents()), name)
    if len(size) not in (3, 4):
        raise InputError(f"{name} has the size {size}, so it is not a 3D image.")
    # ITK's Python package has images of a few types only. Double precision holds the rest.
    types = {"unsigned_char": itk.UC, "short": itk.SS, "unsigned_short": itk.US, "float": itk.F}
    voxel = types.get(header.GetComponentTypeAsString(header.GetComponentType()), itk.D)
    has_components = header.GetNumberOfComponents() > 1
    kind = (itk.VectorImage if has_components else itk.Image)[voxel, len(size)]
    reader = itk.ImageFileReader[kind].New(FileName=str(location), ImageIO=header)
    reader.Update()
    image = reader.GetOutput()
    values, fields = itk.array_from_image(image).T, header.GetMetaDataDictionary()
    axes = itk.array_from_matrix(image.GetDirection()) * tuple(image.GetSpacing())
    affine = LPS_TO_RAS @ from_matvec(axes[:3, :3], tuple(image.GetOrigin())[:3])
    wanted = (key for key in fields.GetKeys() if key.startswith(("Segment", "NRRD_space")))
    return np.moveaxis(values, 0, -1) if has_components else values, affine, {key: fields[key] for key in wanted}


def _segmentation(layers: np.ndarray, affine: np.ndarray, fields: dict[str, Any], name: Path) -> ImageFile:
    masks, names = [], []
    for number in range(sum(bool(re.fullmatch(r"Segment\d+_Name", key)) for key in fields)):
        own = {key.partition("_")[2]: text for key, text in fields.items() if key.startswith(f"Segment{number}_")}
        layer = layers[..., int(own.get("Layer", number if layers.shape[3] > 1 else 0))]
        masks.append(np.pad(layer == int(own["LabelValue"]) if "LabelValue" in own else layer != 0, _MARGIN))
        coded_type = re.search(r"TerminologyEntry:[^~]*~[^~]*~[^^]*\^[^^]*\^([^~|]*)", own.get("Tags", ""))
        names.append((own["Name"], *(coded_type.groups() if coded_type else ())))
    padded = affine @ from_matvec(np.eye(3), [-_MARGIN] * 3)
    return replace(from_array(np.stack(masks, axis=-1).astype(np.uint8), padded, name), segments=tuple(names))
