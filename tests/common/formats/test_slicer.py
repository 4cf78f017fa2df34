import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from glioma_common.cases import find_cases
from glioma_common.core.geometry import fill
from glioma_common.core.segments import label_by_name, parse_segments

from helpers import refused, save
from loading import FLAIR, VOLUMES, load, loader, moved

SEG = VOLUMES["seg"]


def converted(path, ending):
    target = path.with_name(path.name.replace(".nii", ending))
    sitk.WriteImage(sitk.ReadImage(path), target, useCompression=True)
    return target


@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
def test_other_formats_give_what_nifti_gives(tmp_path, ending):
    oblique = moved(FLAIR)[0]
    clean, nifti = load(tmp_path, flair=oblique), save(tmp_path / "p" / "p_flair.nii", FLAIR, oblique.affine)
    other = converted(nifti, ending)
    assert find_cases(tmp_path / "p")[0].files["flair"].path == nifti
    nifti.unlink()
    data = loader()(*find_cases(tmp_path / "p"))
    assert data["scan"].file_grid.coincides(clean["scan"].file_grid) and not data["scan"].findings
    assert data["scan"].fingerprints == clean["scan"].fingerprints
    other.write_bytes(other.read_bytes()[:-2000])
    with refused(other, "cut off"):
        loader()(*find_cases(tmp_path / "p"))


def segmentation(folder, layers, segments):
    """Write a .seg.nrrd as Slicer does: cropped to its segments, with those that overlap in layers."""
    flair, part = sitk.ReadImage(save(folder / f"{folder.name}_flair.nii", FLAIR)), np.s_[2:-2, 3:-3, 1:-1]
    image = sitk.GetImageFromArray(np.stack([layer[part].T for layer in layers], axis=-1).astype(np.uint8).squeeze())
    image.CopyInformation(flair[part])
    for number, fields in enumerate(segments):
        for key, value in {"ID": f"s{number}", "Layer": 0, **fields}.items():
            image.SetMetaData(f"Segment{number}_{key}", str(value))
    sitk.WriteImage(image, folder / "Segmentation.seg.nrrd")


def truth_in(folder, **settings):
    data = loader(with_label=True)(*find_cases(folder, **settings))
    return torch.as_tensor(fill(data["truth"], data["scan"].grid))


def test_segments_go_by_their_names_and_codes_and_not_by_their_values(tmp_path):
    clean = load(tmp_path, flair=FLAIR, label=SEG)
    wanted = torch.as_tensor(fill(clean["truth"], clean["scan"].grid))
    coded = "TerminologyEntry:General~SCT^49755003^Altered~SCT^79654002^Edema~^^~Anatomic codes~^^~^^|"
    segments = [
        {"Name": "Enhancing tumor", "LabelValue": 1},
        {"Name": "Segment_2", "LabelValue": 2, "Tags": coded},
        {"Name": "necrosis", "LabelValue": 1, "Layer": 1},
    ]
    segmentation(tmp_path / "p", [np.isin(SEG, (1, 4)) + 2 * (SEG == 2), SEG == 1], segments)
    assert torch.equal(truth_in(tmp_path / "p"), wanted)

    segmentation(tmp_path / "q", [SEG], [{"Name": f"Segment_{value}", "LabelValue": value} for value in (1, 2, 4)])
    with refused("Segmentation.seg.nrrd", "'Segment_1'", "--segments"):
        truth_in(tmp_path / "q")
    assert torch.equal(
        truth_in(tmp_path / "q", segments="Segment_1=core, segment 2 = Oedema;Segment_4=enhancing"), wanted
    )


def test_a_segmentation_moves_with_the_sequence_that_it_was_drawn_on(tmp_path):
    segmentation(tmp_path / "p", [SEG > 0], [{"Name": "whole tumour", "LabelValue": 1}])
    nib.save(moved(VOLUMES["t1"])[0], tmp_path / "p" / "p_t1.nii")
    found = truth_in(tmp_path / "p")[0].numpy()[::-1, ::-1] > 0
    assert (found & (SEG > 0)).sum() / (found | (SEG > 0)).sum() > 0.9


@pytest.mark.parametrize(
    "name, depth",
    {
        "Surrounding non-enhancing FLAIR hyperintensity": 1,
        "Ödem": 1,
        "WT": 1,
        "non_enhancing_tumor": 2,
        "Tumor core": 2,
        "NETC": 2,
        "Enhancing core": 3,
        "GD-enhancing tumor": 3,
        "Resection cavity": 0,
        "Whole brain": 0,
        "Residual enhancing tumor post resection": 3,
        "not enhancing tumor": 2,
        "Necrotic or non-enhancing core": 2,
        "Tumor pre-resection": None,
        "Enhancing rim of cavity": None,
        "Enhancing tumor without necrosis": None,
        "Tumor": None,
        "Glioma": None,
    }.items(),
)
def test_names_of_segments(name, depth):
    assert label_by_name(name) == depth


def test_a_mistyped_part_is_refused():
    with refused("--segments", "Did you mean 'enhancing'"):
        parse_segments("Tumor=enhacing")
    with refused("--segments must look like"):
        parse_segments(("Tumor", "core"))
