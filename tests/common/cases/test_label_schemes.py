import json

import pytest
from glioma_common.cases import find_cases

from helpers import refused, touch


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
