import json

import numpy as np
import pytest
from glioma_common.cases import find_cases, schemes, split_cases
from glioma_common.cases.entries import as_case
from glioma_common.cases.schemes import settle_schemes
from glioma_common.core.labels import CAVITY, CORE, ENHANCING, OEDEMA
from glioma_common.errors import InputError
from glioma_common.formats.hashes import case_hashes
from glioma_common.prepare.read import read_exam
from glioma_common.results.record import RECORD_NAME, CaseRecord
from glioma_common.scoring.ready_made import ReadyMadeMasks

from helpers import refused, save, touch

FULL = "WT TC ET"


def listed(tmp_path, header, *lines, **settings):
    (tmp_path / "list.csv").write_text("\n".join([header, *lines]))
    return find_cases(tmp_path / "list.csv", **settings)


@pytest.mark.parametrize(
    ("cell", "scheme"),
    [
        ("whole", "whole"),
        (" Whole Tumour ", "whole"),
        ("WT", "whole"),
        ("tumor_core", "core"),
        ("tc", "core"),
        ("Enhancing only", "enhancing"),
        ("ET", "enhancing"),
        ("BraTS 2021", "brats2018"),
        ("BraTS-2024", "brats2024"),
        ("brats_ped", "brats_ped"),
        ("", "decathlon"),
        ("n/a", "decathlon"),
    ],
)
def test_a_lists_labels_column_outranks_the_setting(tmp_path, cell, scheme):
    touch(tmp_path, "whole/a_flair.nii")
    (case,) = listed(tmp_path, "case,flair,label,Labels", f"a,whole/a_flair.nii,a_seg.nii,{cell}", labels="decathlon")
    assert case.scheme == scheme
    assert case.sources(["label"])["label"].path.name == "a_seg.nii"


def test_a_labels_column_may_hold_the_files(tmp_path):
    (case,) = listed(tmp_path, "case,flair,labels", "a,a_flair.nii,a_seg.nii.gz")
    assert (case.files["label"].path.name, case.scheme) == ("a_seg.nii.gz", "brats2018")


def test_an_unknown_word_in_the_labels_column_fails_only_where_labels_are_needed(tmp_path):
    (case,) = listed(tmp_path, "case,flair,label,labels", "a,a_flair.nii,a_seg.nii,enhansing", labels="whole")
    assert list(case.sources(["flair"])) == ["flair"]
    with refused("list.csv, line 2", "enhansing", "Did you mean 'enhancing'"):
        case.sources(["label"])


def test_a_datalists_entry_outranks_its_description(tmp_path):
    entries = [{"image": [f"{name}_flair.nii"], "label": f"{name}_seg.nii"} for name in "ab"]
    entries[0]["labels"] = "core"
    labels = {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"}
    (tmp_path / "list.json").write_text(json.dumps({"labels": labels, "training": entries}))
    assert [case.scheme for case in find_cases(tmp_path / "list.json")] == ["core", "decathlon"]


def label_map(*values):
    """Each value fills one voxel."""
    voxels = np.zeros((8, 8, 8), np.uint8)
    voxels[4, 4, : len(values)] = values
    return voxels


def data_set(root, **maps):
    for name, values in maps.items():
        save(root / name / f"{name}_flair.nii", np.random.default_rng(list(name.encode())).random((8, 8, 8)))
        save(root / name / f"{name}_seg.nii.gz", label_map(*values))
    return root


def read(case, role="label"):
    """Return the labels that are there, with the outlined regions. Or else the fault."""
    try:
        labels = read_exam(case, ["flair", role])[0].label_maps[role]
    except InputError as error:
        return str(error)
    return sorted(labels.values[labels.values > 0].tolist()), " ".join(labels.outlined)


def settled(root, **settings):
    cases = find_cases(root, **settings)
    settle_schemes(cases)
    return {case.name: read(case) for case in cases}


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_4_is_not_guessed_to_enhance_beside_a_map_with_a_3(tmp_path, names):
    cavity, other = names
    data_set(tmp_path, **{cavity: (2, 4), other: (1, 2, 3, 4)}, healthy=())
    found = settled(tmp_path)
    for word in (
        f"{cavity}_seg.nii.gz is named like",
        f"{other}_seg.nii.gz holds the value 3",
        "--labels",
        "brats2024",
    ):
        assert word in found[cavity]
    assert found["healthy"] == ([], FULL)
    assert settled(tmp_path, labels="brats2024")[cavity] == ([OEDEMA, CAVITY], f"{FULL} RC")


def test_a_damaged_map_or_another_data_sets_says_nothing_of_the_scheme(tmp_path):
    data_set(tmp_path, a=(2, 4), b=(2, 17), c=(), **{"BraTS-GLI-00005-100": (3, 4)})
    (tmp_path / "c" / "c_seg.nii.gz").write_bytes(b"damaged")
    found = settled(tmp_path)
    assert found["a"] == ([OEDEMA, ENHANCING], FULL) and found["BraTS-GLI-00005-100"][0] == [ENHANCING, CAVITY]
    assert "holds the value 17" in found["b"] and "damaged" in found["c"]


def test_finding_cases_reads_no_label_map(tmp_path, monkeypatch):
    data_set(tmp_path, a=(2, 4), b=(2, 3))
    monkeypatch.delattr(schemes, "read_source")
    assert [list(read_exam(case, ["flair"])[0].sequences) for case in find_cases(tmp_path)] == [["flair"]] * 2


@pytest.mark.parametrize(
    "maps",
    [
        {"a": (1,)},
        {"a": (255,)},
        {"a": (2,), "b": (2,)},
        {"a": (1,), "b": (1, 2, 4)},
        {"BraTS2021_00001": (1,), "BraTS2021_00002": (1,)},
    ],
)
def test_a_binary_map_of_no_stated_kind_is_refused(tmp_path, maps):
    name = next(iter(maps))
    assert "--labels whole, core or enhancing" in settled(data_set(tmp_path, **maps))[name]
    assert settled(tmp_path, labels="ET")[name] == ([ENHANCING], "ET")


def test_an_entry_with_no_data_set_is_judged_alone(tmp_path):
    data_set(tmp_path, a=(1,), b=(1, 4))
    a, b = (
        {key: tmp_path / name / f"{name}_{key}.nii{ending}" for key, ending in (("flair", ""), ("seg", ".gz"))}
        for name in "ab"
    )
    assert "one value only" in read(as_case(a))
    assert read(as_case(a | {"labels": "whole"})) == ([OEDEMA], "WT")
    assert read(as_case(b)) == ([CORE, ENHANCING], FULL)


@pytest.mark.parametrize(
    "maps, labels, label",
    [
        ({"a": (2,), "b": (1, 2, 4)}, None, OEDEMA),
        ({"a": (2,), "b": (1, 2, 4)}, "enhancing", OEDEMA),
        ({"a": (1,)}, "brats2018", CORE),
        ({"BraTS2021_00001": (2,)}, None, OEDEMA),
        ({"BraTS2021_00001": (1,), "BraTS2021_00002": (1, 2, 4)}, None, CORE),
        ({"BraTS2021_00001": (1,), "BraTS2021_00002": (1, 2, 4)}, "whole", CORE),
    ],
)
def test_a_full_map_may_happen_to_hold_one_value(tmp_path, maps, labels, label):
    assert settled(data_set(tmp_path, **maps), labels=labels)[next(iter(maps))] == ([label], FULL)


def test_the_products_own_mask_is_in_the_scheme_of_its_record(tmp_path):
    CaseRecord(scheme="decathlon").write(data_set(tmp_path, a=(1,)) / "a" / RECORD_NAME)
    (tmp_path / "list.csv").write_text("flair,label\na/a_flair.nii,a/a_seg.nii.gz")
    assert settled(tmp_path / "list.csv", labels="whole") == {"a": ([OEDEMA], FULL)}


def test_one_kind_of_outline_beside_full_maps(tmp_path):
    data_set(tmp_path / "train", a=(1,), b=(1, 2, 4), c=())
    data_set(tmp_path / "val", d=(2, 4), e=(2,))
    split = split_cases(tmp_path / "train", tmp_path / "val", labels="enhancing")
    assert {case.name: read(case)[1] for case in split.cases} == {"a": "ET", "b": FULL, "c": "ET", "d": FULL, "e": FULL}


def test_numbered_lesions_are_not_taken_for_a_scheme(tmp_path):
    assert "not clear which label scheme" in settled(data_set(tmp_path, a=(1,), b=(1, 2)), labels="enhancing")["b"]


@pytest.mark.parametrize(
    "labels, wanted",
    [
        ({"background": 0, "enhancing tumor": 1}, ([ENHANCING], "ET")),
        ({"background": 0, "whole tumor": [1, 2], "tumor core": [2]}, ([OEDEMA], "WT TC")),
        ({"background": 0, "ET": 1, "necrosis": 2, "edema": 3, "cavity": 4}, ([ENHANCING], f"{FULL} RC")),
    ],
)
def test_a_description_outlines_the_regions_that_it_names(tmp_path, labels, wanted):
    (data_set(tmp_path, a=(1,)) / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert settled(tmp_path)["a"] == wanted


def test_a_cavity_beside_a_label_map_fills_its_background_and_is_hashed(tmp_path, caplog):
    data_set(tmp_path, p_T2=(2, 4))
    hashes = [case_hashes(*find_cases(tmp_path))]
    for size in (3, 4):
        save(tmp_path / "p_T2" / "p_T2_cavity.nii.gz", label_map(*[1] * size))
        hashes.append(case_hashes(*find_cases(tmp_path)))
    assert settled(tmp_path) == {"p_T2": ([OEDEMA, ENHANCING, CAVITY, CAVITY], f"{FULL} RC")}
    assert len({each["label"] for each in hashes}) == 3 and hashes[-1].keys() == {"flair", "label"}
    assert "Not used" not in caplog.text
    assert settled(tmp_path, labels="brats2024")["p_T2"][0] == [OEDEMA, CAVITY]  # its own cavity counts


def test_a_cavity_is_no_sequence_and_no_label_map(tmp_path, caplog):
    touch(tmp_path, "a/a_flair.nii", "a/a_t1_cavity.nii.gz", "a/a_seg_cavity.nii.gz")
    assert list(find_cases(tmp_path)[0].files) == ["flair"]
    assert "a_t1_cavity.nii.gz" in caplog.text


@pytest.mark.parametrize("mask", ["a.nii.gz", "a/a_seg.nii.gz", "a/prediction.nii"])
def test_a_cavity_beside_a_given_mask(tmp_path, mask, caplog):
    (case,) = find_cases(data_set(tmp_path / "in", a=()))
    cavity = save(tmp_path / "masks" / mask, label_map(4)).with_name("a_cavity.nii.gz")
    save(cavity, label_map(1, 1))
    ReadyMadeMasks(tmp_path / "masks", [case], "brats2018")
    assert read(case, "prediction") == ([ENHANCING, CAVITY], f"{FULL} RC") and "Not used" not in caplog.text
    save(cavity, label_map(1, 2))
    assert "a_cavity.nii.gz holds several values" in read(case, "prediction")
    save(cavity, label_map(1, 1), np.eye(4))
    assert "a_cavity.nii.gz lies on another grid" in read(case, "prediction")
