import json

import numpy as np
import pytest
from glioma_common.cases import find_cases, split_cases
from glioma_common.core.sequences import SEQUENCES, parse_sequences

from helpers import refused, save, touch


def found(root, **settings):
    return {
        case.name: {role: source.path.name for role, source in case.sources([*SEQUENCES, "label"]).items()}
        for case in find_cases(root, **settings)
    }


def test_case_folders_at_any_depth_with_their_schemes(tmp_path, caplog):
    touch(tmp_path, "HGG/a/a_t1ce.nii.gz", "HGG/a/a_seg.nii.gz", "LGG/x/Ü 患者/T2.NII", "b/b-t2f.nii", "b/b-seg.nii")
    touch(tmp_path, "b/._b-t1n.nii", ".trash/c/c_t1.nii", "b/b_adc.nii", "b/notes.txt")
    assert found(tmp_path) == {
        "a": {"t1c": "a_t1ce.nii.gz", "label": "a_seg.nii.gz"},
        "b": {"flair": "b-t2f.nii", "label": "b-seg.nii"},
        "Ü 患者": {"t2": "T2.NII"},
    }
    assert [record.args[0].name for record in caplog.records if record.levelname == "WARNING"] == ["b_adc.nii"]
    assert [case.scheme for case in find_cases(tmp_path)] == ["brats2018", "brats2023", None]
    assert {case.scheme for case in find_cases(tmp_path, labels="Decathlon")} == {"decathlon"}
    assert list(found(tmp_path / "HGG" / "a")) == ["a"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("p1_flair p1_t1 p2_flair p10_t2", {"p1": 2, "p2": 1, "p10": 1}),
        ("flair_001 t1_001 flair_002", {"001": 2, "002": 1}),
        ("s_flair_1 s_t1_1 s_flair_2 s_t1_2", {"s_1": 2, "s_2": 2}),
        ("p1_flair p2_t1", {"p1": 1, "p2": 1}),
        ("smith_flair jones_t1", {"smith": 1, "jones": 1}),
        ("GD_flair GD_t1 GD_t1ce AB_t1", {"GD": 3, "AB": 1}),
        ("CT1_flair CT1_t2 CT2_flair CT2_t2", {"CT1": 2, "CT2": 2}),
        ("p_flair p_t1 p_visit2_flair p_visit2_t1", {"p": 2, "p_visit2": 2}),
    ],
)
def test_flat_folders(tmp_path, files, expected):
    touch(tmp_path, *(f"{name}.nii" for name in files.split()))
    assert {name: len(parts) for name, parts in found(tmp_path).items()} == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("P1/P1_flair P1/P2_t1c", {"P1": "flair", "P2": "t1c"}),
        ("P1/P1_flair P1/P1_t2 P1/P2_t1c P1/P3_seg", {"P1": "flair t2", "P2": "t1c"}),
        ("P1_flair P1_t2 P1_followup_t1c", {"P1": "flair t2", "P1_followup": "t1c"}),
        ("P1/P1_flair P1/P1_2021-06-01_t1c", {"P1": "flair", "P1_2021-06-01": "t1c"}),
        ("Smith/flair Smith/t2 Smith/Jones_t1c", {"Smith": "flair t1c t2 warned"}),
        ("P1/P1_flair P1/P1_T1_something", {"P1": "flair t1 warned"}),
        ("P1/P1_flair_3 P1/P1_t1_5 P1/P1_t2_9", {"P1": "flair t1 t2 warned"}),
        ("P1/flair P1/t2_20200101 P1/t2_20210101", {"P1": "flair", "P1_20200101": "t2", "P1_20210101": "t2"}),
        ("P1/P1_flair P1/t2 P1/seg", {"P1": "flair t2"}),
        ("P1/FLAIR/P1_flair P1/T1c/P1_t1c", {"P1": "flair t1c"}),
        ("P1/P1_flair_post P1/P1_t1_post", {"P1": "flair failed"}),
        (
            "sub-1/ses-1/anat/sub-1_FLAIR sub-1/ses-2020-06-01/anat/sub-1_ses-2020-06-01_T2w",
            {"sub-1_ses-1": "flair", "sub-1_ses-2020-06-01": "t2"},
        ),
        ("sub-P_1/anat/sub-P_1_FLAIR sub-P_2/anat/sub-P_2_T2w", {"sub-P_1": "flair", "sub-P_2": "t2"}),
        ("A/anat/sub-1_FLAIR B/anat/sub-1_T2w", {"A_sub-1": "flair", "B_sub-1": "t2"}),
    ],
)
def test_files_of_other_patients_or_visits_are_never_joined_in_silence(tmp_path, files, expected):
    cases = find_cases(touch(tmp_path, *(f"{name}.nii" for name in files.split())))
    states = {
        case.name: [*case.sequences, *["warned"] * bool(case.findings), *["failed"] * bool(case.problems)]
        for case in cases
    }
    assert {name: " ".join(state) for name, state in states.items()} == expected


def test_declared_channels_do_not_override_names(tmp_path):
    save(touch(tmp_path, "p/p_flair.nii", "q/q_t1c_0000.nii") / "p" / "p_dwi.nii", np.ones((2, 2, 2, 4)))
    p, q = find_cases(tmp_path, channels="flair,t1,t1c,t2")
    assert [source.path.name for source in p.files.values()] == ["p_flair.nii"]
    with refused("q_t1c_0000.nii", "different sequences"):
        q.sources(SEQUENCES)


@pytest.mark.parametrize(
    ("labels", "scheme"),
    [
        ({"edema": 1, "necrosis": 2, "enhancing": 3}, "decathlon"),
        ({"enhancing": 1, "edema": "two", "necrosis": 4}, None),
    ],
)
def test_a_description_outranks_the_naming_of_label_maps(tmp_path, labels, scheme):
    touch(tmp_path, "p/p_t1.nii", "p/p_seg.nii", "q/q_t1.nii", "q/dataset.json")
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    p, q = find_cases(tmp_path)
    assert p.scheme == scheme
    with refused("dataset.json cannot be read"):
        q.sources(SEQUENCES)


def test_channels_that_count_from_one_are_no_declared_order(tmp_path):
    save(tmp_path / "p.nii", np.ones((2, 2, 2, 2)))
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {"1": "FLAIR", "2": "T1"}}))
    with refused("--channels"):
        found(tmp_path)


def test_a_listed_file_whose_name_says_otherwise_gets_a_warning(tmp_path):
    (tmp_path / "list.csv").write_text("id,name,PatientID,flair\n1,Ann,P1,~$a_t1c.nii\n")
    (case,) = find_cases(tmp_path / "list.csv")
    assert (case.name, case.patient) == ("1", "P1")
    assert "listed as flair, but its name says t1c" in case.findings[0].message


@pytest.mark.parametrize("pattern", ["P{}/nifti/t1.nii", "V00{}/t1.nii", "Study{}/t1.nii"])
def test_different_patients_stay_different(tmp_path, pattern):
    assert len({case.patient for case in find_cases(touch(tmp_path, *map(pattern.format, range(3))))}) == 3


def test_a_case_name_that_holds_a_sequence_word_says_nothing(tmp_path):
    touch(tmp_path, "T2_study/T2_study_t1.nii", "T2_study/T2_study_flair.nii")
    assert found(tmp_path) == {"T2_study": {"t1": "T2_study_t1.nii", "flair": "T2_study_flair.nii"}}


@pytest.mark.parametrize("twin", ["old_t1.nii", "p_t1_Jones.nii"])
def test_two_candidates_that_may_be_of_two_visits_fail_that_case_alone_naming_both(tmp_path, twin):
    bad, good = find_cases(touch(tmp_path, "p/p_t1.nii.gz", "p/p_flair.nii.gz", f"p/{twin}", "q/q_t1.nii"))
    with refused("p_t1.nii.gz", twin):
        bad.sources(SEQUENCES)
    assert bad.sources(["flair"]) and good.sources(SEQUENCES)


def test_bids_sessions_are_cases_of_one_patient(tmp_path):
    for visit in ("sub-01/ses-pre/anat/sub-01_ses-pre", "sub-01/ses-post/anat/sub-01_ses-post", "sub-02/anat/sub-02"):
        touch(tmp_path, f"{visit}_T1w.nii.gz", f"{visit}_ce-gad_T1w.nii.gz", f"{visit}_acq-3d_FLAIR.nii.gz")
    touch(tmp_path, "derivatives/x/sub-02/anat/sub-02_dseg.nii", "derivatives/x/sub-02/anat/sub-02_desc-n4_T1w.nii")
    assert [(case.name, case.patient, case.sequences) for case in find_cases(tmp_path)] == [
        (name, name[:6], ("flair", "t1", "t1c")) for name in ("sub-01_ses-post", "sub-01_ses-pre", "sub-02")
    ]
    assert found(tmp_path)["sub-02"]["t1"] == "sub-02_T1w.nii.gz"
    assert found(tmp_path)["sub-02"]["label"] == "sub-02_dseg.nii"


@pytest.mark.parametrize(
    ("labels", "scheme"),
    [
        ({"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": [3]}, "decathlon"),
        ({"background": 0, "necrosis": 1, "edema": 2, "enhancing": 3}, "brats2023"),
        ({"background": 0, "NETC": 1, "SNFH": 2, "ET": 3, "RC": 4}, "brats2024"),
        ({"background": 0, "a": 1, "b": 2, "c": 3}, None),
    ],
)
def test_nnunet_folders(tmp_path, labels, scheme):
    touch(tmp_path, "imagesTr/a_0000.nii.gz", "imagesTr/a_0001.nii.gz", "imagesTr/a_0002.nii.gz", "labelsTr/a.nii.gz")
    touch(tmp_path, "imagesTs/b_0000.nii.gz")
    content = {"channel_names": {"0": "T1ce", "1": "ADC", "2": "Flair"}, "labels": labels}
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    assert found(tmp_path) == {
        "a": {"t1c": "a_0000.nii.gz", "flair": "a_0002.nii.gz", "label": "a.nii.gz"},
        "b": {"t1c": "b_0000.nii.gz"},
    }
    assert [(case.scheme, case.section) for case in find_cases(tmp_path)] == [(scheme, "training"), (scheme, "test")]
    assert found(tmp_path / "imagesTr") == {"a": found(tmp_path)["a"]}


def test_decathlon_folders(tmp_path):
    save(tmp_path / "imagesTr" / "BRATS_001.nii.gz", np.ones((2, 2, 2, 4)))
    touch(tmp_path, "labelsTr/BRATS_001.nii.gz")
    content = {
        "modality": {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"},
        "labels": {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"},
        "training": [{"image": "./imagesTr/BRATS_001.nii.gz", "label": "./labelsTr/BRATS_001.nii.gz"}],
    }
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    for root in (tmp_path, tmp_path / "dataset.json"):
        (case,) = find_cases(root)
        assert (case.name, case.scheme) == ("BRATS_001", "decathlon")
        assert [case.files[sequence].channel for sequence in SEQUENCES] == [0, 1, 2, 3]
        assert case.files["label"].path.parent.name == "labelsTr"


def test_channels_with_no_declared_order_are_refused(tmp_path):
    touch(tmp_path, "a_0000.nii", "a_0001.nii")
    save(tmp_path / "b.nii", np.ones((2, 2, 2, 2)))
    cases = find_cases(tmp_path)
    assert len(cases) == 2
    for case in cases:
        with refused("--channels"):
            case.sources(SEQUENCES)
    assert found(tmp_path, channels=("t2", "flair")) == {
        "a": {"t2": "a_0000.nii", "flair": "a_0001.nii"},
        "b": {"t2": "b.nii", "flair": "b.nii"},
    }


CSV = "case,flair,t1c,label\n007,x/a.nii,x/b.nii,x/c_seg.nii\nZoë,y/a.nii,,\n"


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", "),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\n\n,,,\n"),
        "FLAIR study, 2024;;\n\n" + CSV,
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace("case,flair,t1c,label", "Case ID,FLAIR path,T1ce,Seg"),
        CSV.replace("/", "\\").replace(",,", ",N/A,"),
    ],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert found(tmp_path / "list.csv") == {
        "007": {"flair": "a.nii", "t1c": "b.nii", "label": "c_seg.nii"},
        "Zoë": {"flair": "a.nii"},
    }
    assert find_cases(tmp_path / "list.csv")[0].files["flair"].path == tmp_path / "x" / "a.nii"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.encode("cp1252"), "UTF-8"),
        (CSV.encode("utf-16"), "UTF-8"),
        (CSV.partition("\n")[2].encode(), "no header"),
        (CSV.replace("x/a", '"x/a').encode(), "quotation mark"),
        (CSV.replace("x/a", "x,a").encode(), "line 2"),
        (CSV.replace("Zoë,y", "007,x").encode(), "'007'"),
    ],
)
def test_a_csv_that_cannot_be_read_says_why(tmp_path, content, cause):
    (tmp_path / "list.csv").write_bytes(content)
    with refused(cause):
        find_cases(tmp_path / "list.csv")


def test_a_listed_name_cannot_leave_the_output_folder(tmp_path):
    (tmp_path / "list.csv").write_text("case,t1\n../../up,a.nii\n..,b.nii\n")
    assert [case.name for case in find_cases(tmp_path / "list.csv")] == ["_.._up", "case"]


def test_a_datalist_goes_by_names_not_by_position(tmp_path):
    zoo_order = [f"a/a_{name}.nii" for name in ("t1ce", "t1", "t2", "flair")]
    content = {"training": [{"image": zoo_order, "label": "a/a_seg.nii"}], "validation": [{"t2": "b/x.nii"}]}
    (tmp_path / "list.json").write_text(json.dumps(content))
    assert found(tmp_path / "list.json")["a"]["t1c"] == "a_t1ce.nii"
    assert len(split_cases(tmp_path / "list.json").validation) == 1
    with refused("is named as", "--channels"):
        found(tmp_path / "list.json", channels="flair,t1,t1c,t2")


@pytest.mark.parametrize(
    "pattern",
    [
        "p{p}/visit{v}/t1.nii",
        "p{p}_ses-{v}/t1.nii",
        "p{p}/2020-01-0{v}/t1.nii",
        "BraTS-GLI-0000{p}-00{v}/t1.nii",
        "y{v}/p{p}/t1.nii",
        "p{p}/p{p}_2020_03_0{v}/t1.nii",
        "p{p}/MR{v}/nifti/t1.nii",
        "p{p}/0{v}-02-2020/t1.nii",
    ],
)
def test_visits_have_their_own_names_and_never_straddle_the_split(tmp_path, pattern):
    touch(tmp_path, *(pattern.format(p=p, v=v) for p in range(5) for v in (1, 2)))
    assert len(found(tmp_path)) == 10
    chosen = set()
    for seed in range(8):
        validation = [case.files["t1"].path for case in split_cases(tmp_path, seed=seed).validation]
        assert validation in [[tmp_path / pattern.format(p=p, v=v) for v in (1, 2)] for p in range(5)]
        chosen.add(validation[0])
    assert len(chosen) > 1


def test_a_validation_folder_with_a_training_patients_visit_is_refused(tmp_path):
    touch(tmp_path, "train/p1_visit1/t1.nii", "val/p1_visit2/t1.nii")
    with refused("visits of one patient"):
        split_cases(tmp_path / "train", tmp_path / "val")


def test_mistakes_suggest_the_nearest_name(tmp_path):
    (tmp_path / "patients").mkdir()
    with refused("Did you mean 'patients'"):
        find_cases(tmp_path / "pateints")
    with refused("no cases"):
        find_cases(tmp_path / "patients")
    with refused("Did you mean 'flair'"):
        parse_sequences("modalities", "flare,t2")
    assert parse_sequences("modalities", "T1ce, FLAIR") == ("t1c", "flair")


def test_a_file_listed_for_two_patients_gets_a_warning(tmp_path):
    rows = ["A,p1,a.nii,b.nii,atlas.nii", "B,p2,c.nii,./b.nii,atlas.nii", "C,p3,d.nii,,atlas.nii", "D,p3,d.nii,e.nii,"]
    (tmp_path / "list.csv").write_text("\n".join(["case,patient,flair,t2,brain_mask", *rows]))
    assert [list(map(str, case.findings)) for case in find_cases(tmp_path / "list.csv")] == [
        [f"{tmp_path / 'b.nii'} is also listed for B, who is another patient."],
        [f"{tmp_path / 'b.nii'} is also listed for A, who is another patient."],
        [],
        [],
    ]


@pytest.mark.parametrize(("names", "warned"), [("AX_flair SS_t2", True), ("AX_flair AX_t2", False)])
def test_initials_that_are_protocol_words_are_not_joined_in_silence(tmp_path, names, warned):
    for name in names.split():
        (tmp_path / f"{name}.nii").touch()
    (case,) = find_cases(tmp_path)
    assert any(finding.code == "names_differ" for finding in case.findings) == warned
