"""Public data sets and other pipelines' folders, with the names that their documents give."""

import gzip
import json
import logging

import numpy as np
import pytest
from glioma_common.cases import find_cases, split_cases
from glioma_common.cases.names import read_name
from glioma_common.core.schemes import decode_labels, encode_labels

from helpers import refused, save, touch
from phantoms import write_phantom

ALL = "flair t1 t1c t2"


def found(root, *names):
    """Return each case's files by role, which raises what is wrong with them."""
    cases = find_cases(touch(root, *(f"{name}.nii.gz" for name in names)))
    return {
        case.name: {role: file.path.name.split(".")[0] for role, file in case.sources(case.files).items()}
        for case in cases
    }


def named(prefix, endings):
    return [f"{prefix}{ending}" for ending in endings.split()]


@pytest.mark.parametrize(
    "visits",
    [
        ["P{}/primary", "P{}/recurrence"],
        ["P{}/whatever", "P{}/scan after second surgery"],
        ["AB1{}/first", "AB1{}/second"],
        ["HGG/10{}/a{}", "HGG/10{}/b{}"],
        ["Name{}x/1", "Name{}x/2"],
        ["early/AB{}", "late/AB{}"],
        ["P{}_primary", "P{}_redo"],
        ["P{}_1", "P{}_2"],
        ["P{}a", "P{}b"],
        ["00{}_preop", "00{}_postop1"],
        ["GBM0{}_2019", "GBM0{}_baseline_MRI"],
        ["20240115_AB{}", "20240615_AB{}"],
        ["early/GBM0{}_a", "late/GBM0{}_b"],
        ["preop/GBM0{}_preop", "postop/GBM0{}_postop"],
        [f"RHUH-000{{}}/{visit}" for visit in range(7)],
        [f"GBM0{{}}/{3 * visit}m" for visit in range(7)],
        ["UCSF-PDGM-043{}_nifti", "UCSF-PDGM-043{}_FU007d_nifti"],
        ["Imaging/Patient-00{}/week-000-1", "Imaging/Patient-00{}/week-044"],
        ["images_structural/UPENN-GBM-0000{}_11", "images_structural/UPENN-GBM-0000{}_21"],
    ],
)
def test_visits_are_known_by_their_folders_and_stay_on_one_side(tmp_path, visits, caplog):
    caplog.set_level(logging.INFO, "glioma_common")
    patients = [{tmp_path / visit.format(number, number) for visit in visits} for number in range(5)]
    touch(tmp_path, *(folder / "t1.nii" for folders in patients for folder in folders))
    for seed in range(3):
        assert {case.folder for case in split_cases(tmp_path, seed=seed).validation} in patients
    assert f"Found {5 * len(visits)} cases of 5 patients." in caplog.text


@pytest.mark.parametrize(
    "cases",
    [
        "HGG/p1 HGG/p3 LGG/p2 LGG/p4",
        "MGH/p1 MGH/p2 UCL/p3 UCL/p4",
        "site1/a site1/b site2/c site2/d",
        "TCGA-02-0003 TCGA-02-0006 TCGA-06-0001 TCGA-06-0122",
        "G20_1 G20_2 G20_3 G20_4",
    ],
)
def test_groups_of_patients_are_no_patients(tmp_path, cases):
    assert (
        len({case.patient for case in find_cases(touch(tmp_path, *(f"{case}/t1.nii" for case in cases.split())))}) == 4
    )


def test_one_image_under_two_names_stays_on_one_side(tmp_path):
    for name, seed in zip("abcd", (0, 1, 0, 1), strict=True):
        write_phantom(tmp_path / name, seed, ["t2"])
    packed = tmp_path / "c" / "c_t2.nii.gz"
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()
    sides = {"".join(case.name for case in split_cases(tmp_path, seed=seed).validation) for seed in range(6)}
    assert sides == {"ac", "bd"}


def test_a_run_keeps_the_split_that_it_began_with(tmp_path):
    touch(tmp_path / "in", "P0/a/t1.nii", "P0/b/t1.nii", "P1/c/t1.nii")
    (tmp_path / "split.json").write_text(json.dumps({"training": ["a", "c"], "validation": ["b"]}))
    assert [case.name for case in split_cases(tmp_path / "in", output_dir=tmp_path).validation] == ["b"]


@pytest.mark.parametrize("heading", ["MRN", "subject", "patient_id", "Patient No."])
def test_a_lists_patients_and_its_split(tmp_path, heading):
    rows = [f"{heading},t1,Split", "007,a_t1.nii,train", "007,b_t1.nii,", "8,c_t1.nii,Val", "9,d_t1.nii,TEST"]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    split = split_cases(tmp_path / "list.csv")
    assert [[case.patient for case in side] for side in (split.training, split.validation)] == [["007", "007"], ["8"]]
    (tmp_path / "list.csv").write_text("\n".join(rows).replace("TEST", "tset"))
    with refused("line 5", "'tset'"):
        split_cases(tmp_path / "list.csv")


@pytest.mark.parametrize(
    "case, endings, scheme",
    [
        ("HGG/Brats18_2013_2_1", "_flair _seg", "brats2018"),
        ("BraTS-GLI-00002-000", "-t2f -seg", "brats2023"),
        ("BraTS-SSA-00002-000", "-t2f -seg", "brats2023"),
        ("BraTS-GLI-00005-100", "-t2f -seg", "brats2024"),
        ("BraTS-PED-00002-000", "-t2f -seg", "brats_ped"),
        ("ASNR-MICCAI-BraTS2023-PED-Challenge-TrainingData/BraTS-PED-00002-000", "-t2f -seg", None),
        ("BraTS-NEW-00002-000", "-t2f -seg", None),
        ("patient1", "-flair -seg", None),
    ],
)
def test_a_name_gives_a_scheme_only_where_it_is_known(tmp_path, case, endings, scheme):
    found(tmp_path, *named(f"{case}/{case.rpartition('/')[2]}", endings))
    assert find_cases(tmp_path)[0].scheme == scheme


def test_paediatric_labels():
    label_values = decode_labels(np.arange(5), "brats_ped", "x").values
    assert encode_labels(label_values, "brats2018").tolist() == [0, 4, 1, 1, 2]
    assert encode_labels(label_values, "brats_ped").tolist() == [0, 1, 2, 2, 4]


@pytest.mark.parametrize(
    "role, names",
    {
        "t1c": "T1_Dotarem T1_Clariscan t1_gadobutrol T1CE_to_SRI_brain sT1W_3D_GD rT1c 4_AxT1C 7_MPRAGE_GD T1_nach_KM",
        "flair": "FL_to_SRI_brain wrFLAIR 3_AxT2FLAIR",
        "t1": "rT1 sT1W_3D mT1 5_T1_Eq_1 6_MPRAGE T1_vor_KM T1_avant_gado T1_FOV_24_cm",
        "t2": "eT2W T2_e2",
        None: "T1_ph T2_e2_ph T1_ROI1 T1_real T1_i00002 c1T1 y_T1 RT1",
    }.items(),
)
def test_other_programs_names(role, names):
    assert {name: read_name(name).role for name in names.split()} == dict.fromkeys(names.split(), role)


def test_ucsf_pdgm(tmp_path):
    endings = "T1 T1_bias T1c T1c_bias T2 T2_bias FLAIR FLAIR_bias ADC SWI_bias DTI_eddy_FA tumor_segmentation"
    prefix = "UCSF-PDGM-0433_FU007d_"
    files = named(f"{prefix}nifti/{prefix}", f"{endings} brain_segmentation brain_parenchyma_segmentation")
    (roles,) = found(tmp_path, *files).values()
    assert " ".join(roles[role].removeprefix(prefix) for role in sorted(roles)) == (
        "brain_segmentation FLAIR tumor_segmentation T1 T1c T2"
    )
    (case,) = find_cases(tmp_path)
    assert (case.scheme, case.patient, case.findings) == ("brats2018", "UCSF-PDGM-0433", [])
    assert f"{prefix}T1.nii.gz was used, and not {prefix}T1_bias.nii.gz" in case.files["t1"].findings[0].message


def test_ucsf_alptdg_has_two_visits_in_a_folder_and_no_guessed_scheme(tmp_path):
    files = [f"100001/100001_time{n}_{end}" for n in (1, 2) for end in ("t1", "t1ce", "t1ce-t1", "seg")]
    assert [roles["t1c"] for roles in found(tmp_path, *files).values()] == named("100001_time", "1_t1ce 2_t1ce")
    assert [(case.patient, case.scheme) for case in find_cases(tmp_path)] == [("100001", None)] * 2


def test_a_data_sets_habits_hold_in_a_list_too(tmp_path):
    rows = [f"BraTS-GLI-00005-{n}-t2f.nii,BraTS-GLI-00005-{n}-seg.nii," for n in (100, 101)]
    rows.append(",".join(named("UCSF-PDGM-0004_", "FLAIR.nii tumor_segmentation.nii brain_segmentation.nii")))
    (tmp_path / "list.csv").write_text("\n".join(["flair,label,brain_mask", *rows]))
    assert [(case.patient, case.scheme, case.findings) for case in find_cases(tmp_path / "list.csv")] == [
        *[("BraTS-GLI-00005", "brats2024", [])] * 2,
        ("UCSF-PDGM-0004", "brats2018", []),
    ]


def test_upenn_gbm(tmp_path):
    files = ["images_segm/UPENN-GBM-00001_11_segm"]
    for name in ("UPENN-GBM-00001_11", "UPENN-GBM-00002_11"):
        files += named(f"images_structural/{name}/{name}_", "FLAIR T1 T1GD T2")
        files += named(f"images_structural_unstripped/{name}/{name}_", "FLAIR_unstripped T1GD_unstripped")
        files += [f"automated_segm/{name}_automated_approx_segm", f"images_DTI/{name}/{name}_DTI_FA"]
    found(tmp_path, *files)
    first, second = find_cases(tmp_path)
    assert (first.name, first.scheme, first.files["t1c"].path.name) == (
        "UPENN-GBM-00001_11",
        "brats2018",
        "UPENN-GBM-00001_11_T1GD.nii.gz",
    )
    assert first.files["label"].path.parent.name == "images_segm"
    assert [finding.code for finding in second.files["label"].findings] == ["automatic_label"]


def test_lumiere(tmp_path):
    tools = named("DeepBraTumIA-segmentation/atlas/", "skull_strip/ct1_skull_strip segmentation/seg_mask")
    tools += named("HD-GLIO-AUTO-segmentation/registered/", "CT1_r2s_bet_reg segmentation")
    visits = ("Patient-001/week-000-1", "Patient-001/week-044", "Patient-002/week-044")
    cases = found(
        tmp_path, *(f"Imaging/{visit}/{name}" for visit in visits for name in ["CT1", "T1", "T2", "FLAIR", *tools])
    )
    assert list(cases.values()) == [{"t1c": "CT1", "t1": "T1", "t2": "T2", "flair": "FLAIR"}] * 3


def test_captk(tmp_path):
    steps = ("raw", "rai", "rai_n4", "to_SRI", "to_SRI_brain")
    names = [f"p/{sequence}_{step}" for sequence in ("FL", "T1", "T1CE", "T2") for step in steps]
    (roles,) = found(tmp_path, *names, "p/brainMask_SRI", "p/brainTumorMask_SRI").values()
    assert [roles[role] for role in ALL.split()] == named(
        "", "FL_to_SRI_brain T1_to_SRI_brain T1CE_to_SRI_brain T2_to_SRI_brain"
    )
    assert (roles["brain_mask"], roles["label"]) == ("brainMask_SRI", "brainTumorMask_SRI")


@pytest.mark.parametrize(
    "files, chosen",
    [
        ("T1 rT1 wrT1", "rT1"),
        ("p_T1 rp_T1", "rp_T1"),
        ("t1 t1_bet", "t1_bet"),
        ("T2_e1 T2_e2 T2_e2_ph", "T2_e2"),
        ("T1 T1_Eq_1", "T1_Eq_1"),
        ("p_t1 p_t1_repeat", "p_t1_repeat"),
        ("3_flair 9_t2 10_t2", "10_t2"),
        ("3_AX_FLAIR 7_SAG_T1_mpr_ns 9_AX_T1_fl2d", "9_AX_T1_fl2d"),
    ],
)
def test_the_choice_between_candidates(tmp_path, files, chosen):
    assert chosen in found(tmp_path, *named("p/", files))["p"].values()


def test_thin_slices_win_and_a_mask_called_bet_does_not(tmp_path):
    save(tmp_path / "p" / "4_T1.nii", np.ones((2, 2, 2), np.int16), np.eye(4))
    save(tmp_path / "p" / "9_T1.nii", np.ones((2, 2, 2), np.int16), np.diag([1, 1, 5, 1]))
    save(tmp_path / "p" / "2_AX_T2.nii", np.ones((2, 2, 2), np.int16))
    save(tmp_path / "q" / "t2.nii", np.ones((2, 2, 2), np.int16))
    save(tmp_path / "q" / "t2_bet.nii", np.ones((2, 2, 2), np.uint8))
    assert found(tmp_path) == {"p": {"t1": "4_T1", "t2": "2_AX_T2"}, "q": {"t2": "t2"}}


@pytest.mark.parametrize("ending", ["_bet_mask", "_mask"])
def test_hd_bet(tmp_path, ending):
    image = ending.removesuffix("_mask")
    files = [f"p/p_{sequence}{end}" for sequence in ("t1", "flair") for end in (image, ending)]
    assert found(tmp_path, *files) == {
        "p": {"t1": f"p_t1{image}", "flair": f"p_flair{image}", "brain_mask": f"p_t1{ending}"}
    }


def test_a_folder_for_each_series_and_one_exams_own_folder(tmp_path):
    assert found(tmp_path / "a", "p7/4_COR_FLAIR/image", "p7/9_AX_T1_POST/image", "p7/2_DWI/image") == {
        "p7": {"flair": "image", "t1c": "image"}
    }
    names = "5_AX_FLAIR_tir 13_AX_T1_POST_se 7_AX_T1_se 6_AX_T2_tse"
    for root in (touch(tmp_path / "b" / "exam", *(f"{name}.nii" for name in names.split())), tmp_path / "b"):
        (case,) = find_cases(root)
        assert (case.name, " ".join(case.sequences), case.findings) == ("exam", ALL, [])


def test_raw_beside_processed_is_one_case(tmp_path):
    cases = found(tmp_path, *named("p/raw/", "t1 t2 flair"), *named("p/processed/", "t1_brain t2_brain p_seg"))
    assert cases == {"p": {"t1": "t1_brain", "t2": "t2_brain", "flair": "flair", "label": "p_seg"}}


def test_label_maps_apart_from_their_images(tmp_path, caplog):
    files = [
        "images/a/a_t1",
        "images/b/b_t1",
        "images/c/c_t1",
        "labels/a_seg",
        "labels/b",
        "labels/x_seg",
        "nnunet/c_seg",
    ]
    assert [roles.get("label") for roles in found(tmp_path, *files).values()] == ["a_seg", "b", None]
    assert "2 label maps could not be attached" in caplog.text and "x_seg" in caplog.text


def test_bids_goes_by_suffixes_and_sidecars(tmp_path):
    raw = named(
        "sub-1/anat/sub-1_", "acq-flair_run-1_T2w acq-flair_run-2_T2w acq-t2_FLAIR acq-a_T1w acq-b_T1w part-phase_T1w"
    )
    prepared = named(
        "derivatives/fmriprep/sub-1/anat/sub-1_", "dseg desc-preproc_T1w desc-brain_mask space-MNI152_desc-brain_mask"
    )
    touch(tmp_path, "sub-1/anat/sub-1_acq-a_T1w.json")
    (tmp_path / "sub-1/anat/sub-1_acq-a_T1w.json").write_text('{"ContrastBolusIngredient": "GADOLINIUM"}')
    roles = {role: name.removeprefix("sub-1_") for role, name in found(tmp_path, *raw, *prepared)["sub-1"].items()}
    assert roles == {
        "t2": "acq-flair_run-2_T2w",
        "flair": "acq-t2_FLAIR",
        "t1c": "acq-a_T1w",
        "t1": "acq-b_T1w",
        "brain_mask": "desc-brain_mask",
    }
    assert "label" not in found(tmp_path / "derivatives" / "fmriprep")["sub-1"]
    assert "label" in found(tmp_path, "derivatives/manual/sub-1/anat/sub-1_desc-tumor_dseg")["sub-1"]


NNUNET_1 = {
    "modality": {"0": "T1", "1": "FLAIR"},
    "labels": {"0": "background", "1": "edema", "2": "non-enhancing", "3": "enhancing"},
    "training": [{"image": "./imagesTr/a.nii.gz", "label": "./labelsTr/a.nii.gz"}],
}
NNUNET_2 = {"channel_names": {"0": "T1", "1": "FLAIR"}, "labels": {"background": 0, "ET": 1, "edema": 2}}
LISTED = {
    "dataset": {"a": {"images": ["imagesTr/a_0000.nii.gz", "imagesTr/a_0001.nii.gz"], "label": "labelsTr/a.nii.gz"}}
}


@pytest.mark.parametrize(
    "content, label_values", [(NNUNET_1, [0, 1, 2]), (NNUNET_2, [0, 3, 1]), (NNUNET_2 | LISTED, [0, 3, 1])]
)
def test_each_version_of_dataset_json(tmp_path, content, label_values):
    touch(tmp_path, "imagesTr/a_0000.nii.gz", "imagesTr/a_0001.nii.gz", "labelsTr/a.nii.gz")
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    for root in (tmp_path, tmp_path / "dataset.json"):
        (case,) = find_cases(root)
        assert (case.name, case.files["flair"].path.name, case.problems) == ("a", "a_0001.nii.gz", {})
        assert decode_labels(np.arange(3), case.scheme, "x").values.tolist() == label_values


def test_patients_with_one_sequence_each_are_no_exam(tmp_path):
    assert len(found(tmp_path, *named("", "001_flair_brain 002_flair_brain 003_t1ce_brain"))) == 3


def test_one_t1_protocol_twice_is_left_to_the_image_and_t1_flair_is_a_t1(tmp_path):
    found(tmp_path, *named("a/", "5_t1_mprage_sag 12_t1_mprage_sag 4_t2_tse_tra"))
    assert found(tmp_path, "b/3_AX_T1_FLAIR", "b/4_AX_T2_FLAIR")["b"] == {
        "t1": "3_AX_T1_FLAIR",
        "flair": "4_AX_T2_FLAIR",
    }
    files = find_cases(tmp_path)[0].files
    assert (files["t1c"].path.name, files["t1c"].is_guess, files["t1"].is_guess) == (
        "12_t1_mprage_sag.nii.gz",
        True,
        True,
    )


def test_a_folder_for_each_sequence(tmp_path):
    cases = found(tmp_path / "a", *(f"{kind}/{name}" for kind in ("T1", "FLAIR", "labels") for name in ("p1", "p2")))
    assert cases == {name: dict.fromkeys(("t1", "flair", "label"), name) for name in ("p1", "p2")}
    cases = found(tmp_path / "b", "p7/4_COR_FLAIR/image", "p7/9_AX_T1_POST/image", "p7/9_AX_T1_POST/brain_mask")
    assert cases == {"p7": {"flair": "image", "t1c": "image", "brain_mask": "brain_mask"}}


def test_another_sites_label_map_is_not_attached(tmp_path):
    cases = found(tmp_path, "siteA/images/p1_t1", "siteA/images/p2_t1", "siteB/images/p3_t1", "siteB/labels/p1")
    assert cases == {name: {"t1": f"{name}_t1"} for name in ("p1", "p2", "p3")}


def test_bids_derivatives_add_what_is_lacking(tmp_path):
    assert found(tmp_path, "derivatives/pp/sub-1/anat/sub-1_ce-gad_T1w")["sub-1"].keys() == {"t1c"}
    assert found(tmp_path, "sub-1/anat/sub-1_FLAIR")["sub-1"].keys() == {"t1c", "flair"}


def test_a_patient_in_the_training_and_the_test_rows_is_refused(tmp_path):
    rows = ["patient_name,t1,Train/Test", "Ann,a_t1.nii,train", "Bo,c_t1.nii,val", "ann,b_t1.nii,external test"]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    with refused("a (training) and b (test) are visits of one patient"):
        split_cases(tmp_path / "list.csv")
