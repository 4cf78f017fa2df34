"""What Windows refuses, as far as other systems can show it."""

import ntpath
from pathlib import PureWindowsPath

import numpy as np
import pytest
import torch
from glioma_common.cases import find_cases
from glioma_common.prepare import stripper
from glioma_common.storage.paths import safe_name

from helpers import touch
from phantom_dicom import mr_series, write_files


@pytest.mark.parametrize(
    "text, wanted",
    [
        *((name, name) for name in ("CONTROL", "CON_1", "com10", "Müller 2.1", "王")),
        *(("CON", "CON_"), ("nul.1", "nul_.1"), ("Com1", "Com1_"), ("aux ", "aux_"), ("LPT¹", "LPT¹_")),
        *(('a:b*c?"<>|/\\\n', "a_b_c________"), ("..", "case"), ("P1. ", "P1")),
    ],
)
def test_a_name_is_made_safe_for_every_file_system(text, wanted):
    assert safe_name(text) == wanted == safe_name(wanted)
    assert not (ntpath.isreserved(wanted) if hasattr(ntpath, "isreserved") else PureWindowsPath(wanted).is_reserved())


def test_long_names_are_shortened_and_stay_distinct():
    first, second = (safe_name("王" * 99 + end) for end in "12")
    assert first != second and len(first.encode()) <= 160 and safe_name(first) == first


def test_cases_from_any_input_get_such_names(tmp_path):
    write_files(tmp_path / "in", mr_series(np.ones((4, 4, 9)), np.diag([50, 50, 15, 1]), "T2", PatientID="CON"))
    touch(tmp_path / "in", "aux/aux_flair.nii")
    (tmp_path / "list.csv").write_text("case,flair\nPRN,in/aux/aux_flair.nii\n12:30,in/aux/aux_flair.nii\n")
    assert {case.name: case.patient for case in find_cases(tmp_path / "in")} == {"CON_": "CON", "aux_": "aux"}
    assert [case.name for case in find_cases(tmp_path / "list.csv")] == ["12_30", "PRN_"]


def test_deepbet_gets_its_weights_as_open_files(monkeypatch):
    load, given = torch.jit.load, []
    monkeypatch.setattr(torch.jit, "load", lambda file, **options: given.append(file.name) or load(file, **options))
    networks = [stripper.load_network.__wrapped__(name) for name in ("model.pt", "bbox_model.pt")]
    assert [PureWindowsPath(name).name for name in given] == ["model.pt", "bbox_model.pt"]
    assert all(list(network.parameters()) for network in networks)
