import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from glioma_common.cases import find_cases
from glioma_common.core.case import Source
from glioma_common.core.geometry import fill
from glioma_common.core.labels import CAVITY, OEDEMA
from glioma_common.core.segments import parse_segments, part_by_name
from glioma_common.formats import read_source
from glioma_common.prepare.read import read_exam
from monai.transforms import Compose, LoadImaged

from helpers import refused, save
from loading import FLAIR, VOLUMES, codes_of, load, loader, moved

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
    assert data["scan"].file_grid.coincides(clean["scan"].file_grid) and not codes_of(data)
    assert data["scan"].fingerprints == clean["scan"].fingerprints
    other.write_bytes(other.read_bytes()[:-2000])
    with refused(other, "cut off"):
        loader()(*find_cases(tmp_path / "p"))


@pytest.mark.parametrize("ending", [".nrrd", ".MHA"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("volumes, is_vector", [((), False), ((3,), True), ((5,), True), ((2,), False)])
def test_every_type_of_voxel_is_read_exactly(tmp_path, ending, dtype, volumes, is_vector):
    values = np.random.default_rng(0).integers(0, 2**30, (6, 7, 8, *volumes)).astype(dtype)
    in_itks_order = np.moveaxis(values.T, 0, -1) if is_vector else values.T
    sitk.WriteImage(sitk.GetImageFromArray(in_itks_order, is_vector), tmp_path / f"a{ending.lower()}")
    path = (tmp_path / f"a{ending.lower()}").rename(tmp_path / f"Zoë 患者{ending}")
    assert np.array_equal(read_source(Source(path)).stored[::-1, ::-1], values.reshape(6, 7, 8, -1))


@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
def test_a_file_that_is_no_volume_is_refused(tmp_path, ending):
    path = tmp_path / f"a{ending}"
    sitk.WriteImage(sitk.GetImageFromArray(np.ones((9, 9), np.uint8)), path)
    with refused(path, "not a 3D image"):
        read_source(Source(path))
    path.write_text("Only a note.")
    with refused(path, f"not {ending[1:].upper()}"):
        read_source(Source(path))


def test_monais_itk_reader_works_in_a_users_transforms(tmp_path):
    nifti = save(tmp_path / "p_flair.nii", FLAIR, moved(FLAIR)[0].affine)
    read = LoadImaged("image", reader="ITKReader", ensure_channel_first=True)
    loaded = Compose([read, loader(channels="flair")])({"image": converted(nifti, ".nrrd")})
    wanted = loader()({"flair": nifti})
    assert loaded["scan"].file_grid.coincides(wanted["scan"].file_grid)
    torch.testing.assert_close(loaded["image"].as_tensor(), wanted["image"].as_tensor())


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
    "part, names",
    {
        "whole": ["WT", "Whole tumor", "T2/FLAIR abnormality"],
        "oedema": ["Surrounding non-enhancing FLAIR hyperintensity", "Ödem", "FLAIR edema"],
        "core": ["Tumor core", "TC"],
        "necrosis": ["non_enhancing_tumor", "NETC", "not enhancing tumor", "Necrotic or non-enhancing core"],
        "enhancing": ["Enhancing core", "GD-enhancing tumor", "Residual enhancing tumor post resection"],
        "cavity": ["Resection cavity", "RC"],
        "ignore": ["Whole brain"],
        None: ["Tumor pre-resection", "Enhancing rim of cavity", "Enhancing tumor without necrosis", "Tumor", "Glioma"],
    }.items(),
)
def test_names_of_segments(part, names):
    assert {name: part_by_name(name) for name in names} == dict.fromkeys(names, part)


def labels_in(root, **settings):
    (case,) = find_cases(root, **settings)
    return read_exam(case, ["flair", "label"])[0].label_maps["label"]


def named(*names):
    return [{"Name": name, "LabelValue": value} for value, name in enumerate(names, start=1)]


@pytest.mark.parametrize(
    "names, settings, outlined",
    [
        ("Whole tumour", {}, "WT"),
        ("Tumor core", {}, "TC"),
        ("Enhancing tumour,Ventricles", {}, "ET"),
        ("Enhancing tumour", {"labels": "whole"}, "ET"),
        ("Glioma", {"labels": "core"}, "TC"),
        ("Edema,Resection cavity", {"labels": "whole"}, "WT RC"),
        ("Glioma", {"segments": "Glioma=enhancing"}, "ET"),
        ("Edema,Enhancing tumour", {}, "ET"),
        ("Edema,Enhancing tumour", {"segments": "Edema=whole"}, "WT ET"),
        ("Necrosis,Enhancing tumour", {}, "TC ET"),
        ("Necrosis,Edema", {}, "WT TC"),
        ("Necrosis,Edema,Enhancing tumour,Cavity", {}, "WT TC ET RC"),  # of which two are empty
    ],
)
def test_segments_outline_only_the_regions_that_they_fill(tmp_path, names, settings, outlined):
    segmentation(tmp_path / "p", [SEG * (SEG < 3)], named(*names.split(",")))
    assert labels_in(tmp_path, **settings).outlined == tuple(outlined.split())


def test_a_lists_cell_says_what_its_only_segment_is(tmp_path):
    segmentation(tmp_path / "p", [SEG > 0], named("Enhancing tumour"))
    (tmp_path / "list.csv").write_text("flair,label,labels\np/p_flair.nii,p/Segmentation.seg.nrrd,core")
    assert labels_in(tmp_path / "list.csv").outlined == ("TC",)


def test_oedema_alone_is_no_region(tmp_path):
    segmentation(tmp_path / "p", [SEG == 2], named("Edema"))
    with refused("Segmentation.seg.nrrd outlines no region", '--segments "Edema=whole"'):
        labels_in(tmp_path)


def test_a_cavity_segment_is_the_cavity_even_inside_another(tmp_path):
    segments = [{"Name": "Resection cavity", "LabelValue": 1}, {"Name": "WT", "LabelValue": 1, "Layer": 1}]
    segmentation(tmp_path / "p", [SEG == 1, SEG > 0], segments)
    values = labels_in(tmp_path).values
    assert ((values == CAVITY).sum(), (values == OEDEMA).sum()) == ((SEG == 1).sum(), (SEG > 1).sum())


def test_a_cropped_correction_has_all_regions_and_keeps_the_models_cavity(tmp_path):
    segmentation(tmp_path / "p", [SEG == 2], named("oedema"))
    correction = (tmp_path / "p" / "Segmentation.seg.nrrd").rename(tmp_path / "p_seg.seg.nrrd")
    cavity = SEG > 0
    cavity[0, 0, 0] = True  # outside the correction's own grid
    save(tmp_path / "p_cavity.nii.gz", cavity.astype(np.uint8))
    (case,) = find_cases(tmp_path / "p")
    case.add("label", Source(correction, scheme="brats2018"))
    data = loader(with_label=True)(case)
    wanted = np.where(SEG == 2, OEDEMA, CAVITY * cavity)
    assert np.array_equal(fill(data["truth"], data["scan"].grid)[0][::-1, ::-1], wanted)
    assert data["scan"].outlined == ("WT", "TC", "ET", "RC")


def test_a_mistyped_part_is_refused():
    with refused("--segments", "Did you mean 'enhancing'"):
        parse_segments("Tumor=enhacing")
    with refused("--segments must look like"):
        parse_segments(("Tumor", "core"))
