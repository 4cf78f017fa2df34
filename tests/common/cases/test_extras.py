"""Finding sequences beyond the four."""

import json

import numpy as np
import pytest
from glioma_common.cases import find_cases
from glioma_common.cases.extras import find_extras

from helpers import refused, touch
from phantom_dicom import mr_series, write_files

EXTRAS = find_extras(["adc", "swi", "t2_star"])


def found(root, extras=EXTRAS, **settings):
    return {
        case.name: {role: source.path.name for role, source in case.files.items()}
        for case in find_cases(root, extras=extras, **settings)
    }


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("p1_ADC", "adc"),
        ("p1_dwi_adc", "adc"),
        ("p1_T2star", "t2_star"),
        ("p1_t2-star_brain", "t2_star"),
        ("p1_t2", "t2"),
        ("p1_adc_seg", "label"),
        ("p1_adc_mask", None),
        ("p1_swi_ph", None),
        ("p1_eadc", None),
        ("p1_swi_minip", None),
        ("p1_adc_to_T1", "adc"),
        ("p1_ADC_reg_flair", "adc"),
        ("p1_flair_to_adc", "flair"),
        ("p1_t1_in_swi_space", "t1"),
    ],
)
def test_names(name, role):
    assert EXTRAS.read_name(name, "p1").role == role


@pytest.mark.parametrize(
    "files",
    [
        ("p1/p1_adc.nii.gz", "p1/p1_flair.nii.gz", "p2/p2_adc.nii.gz"),
        ("p1_adc.nii.gz", "p1_flair.nii.gz", "p2_adc.nii.gz"),
        ("p1/ADC/image.nii", "p1/FLAIR/image.nii", "p2/ADC/image.nii"),
        ("sub-p1/dwi/sub-p1_ADC.nii", "sub-p1/anat/sub-p1_FLAIR.nii", "sub-p2/anat/sub-p2_ADC.nii"),
    ],
)
def test_layouts(tmp_path, files):
    cases = find_cases(touch(tmp_path, *files), extras=EXTRAS)
    assert [(case.name[-2:], case.sequences) for case in cases] == [("p1", ("flair", "adc")), ("p2", ("adc",))]
    assert [case.sequences for case in find_cases(tmp_path)] == [("flair",)]


def test_a_patient_who_is_named_like_a_sequence_keeps_the_files_roles(tmp_path):
    touch(tmp_path, "SWI/SWI_t2.nii", "SWI/SWI_adc.nii")
    assert found(tmp_path) == {"SWI": {"t2": "SWI_t2.nii", "adc": "SWI_adc.nii"}}


def test_numbered_channels(tmp_path):
    touch(tmp_path, "imagesTr/a_0000.nii.gz", "imagesTr/a_0001.nii.gz")
    assert found(tmp_path, channels="swi,t1") == {"a": {"swi": "a_0000.nii.gz", "t1": "a_0001.nii.gz"}}
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": {"0": "T2", "1": "ADC"}}))
    assert found(tmp_path) == {"a": {"t2": "a_0000.nii.gz", "adc": "a_0001.nii.gz"}}


def exam(folder, *descriptions):
    for number, description in enumerate(descriptions, start=1):
        write_files(folder, mr_series(np.ones((4, 4, 12)), np.diag([50, 50, 10, 1]), description, number))
    return folder


def series_numbers(case):
    return {role: source.content.number for role, source in case.files.items()}


def test_series_are_found_by_the_name_or_by_the_users_words(tmp_path):
    exam(tmp_path, "Ax T2", "Apparent Diffusion Coefficient (mm2/s)", "Ax SWI", "Ax SWI mIP", "SWI Pha")
    assert series_numbers(find_cases(tmp_path, extras=EXTRAS)[0]) == {"t2": 1, "swi": 3}
    described = find_extras(["adc", "swi"], "ADC = apparent diffusion coefficient (mm2/s), swi=SWI mIP")
    assert series_numbers(find_cases(tmp_path, extras=described)[0]) == {"t2": 1, "adc": 2, "swi": 4}
    assert find_extras(["adc"], stored=described.descriptions).descriptions == {"adc": described.descriptions["adc"]}


@pytest.mark.parametrize(
    ("names", "setting", "descriptions", "expected"),
    [
        (["dwi", "adc"], None, ["DWI_TRACEW", "DWI_ADC", "DWI_FA"], {"dwi": 1, "adc": 2}),
        (["dwi"], None, ["DWI_ADC", "DWI_ColFA"], {}),
        (
            ["adc"],
            "adc=Apparent Diffusion",
            ["Exponential Apparent Diffusion", "Apparent Diffusion (mm2/s)"],
            {"adc": 2},
        ),
        (["adc", "t2_star"], None, ["dADC", "Ax T2* GRE", "eADC"], {"adc": 1, "t2_star": 2}),
    ],
)
def test_a_computed_map_is_not_taken_for_the_series_that_it_is_named_after(
    tmp_path, names, setting, descriptions, expected
):
    (case,) = find_cases(exam(tmp_path, *descriptions), extras=find_extras(names, setting))
    assert series_numbers(case) == expected


def test_two_different_series_that_fit_are_left_out_and_named(tmp_path):
    (case,) = find_cases(exam(tmp_path, "Ax T2", "DWI_ADC", "DTI_ADC"), extras=EXTRAS)
    assert case.sequences == ("t2",) and "(series 2, 3) could be the ADC" in case.findings[0].message


@pytest.mark.parametrize(("setting", "words"), [("Apparent", "must look like"), ("acd=x", "Choose from: adc")])
def test_a_mistyped_description_is_refused(setting, words):
    with refused("--series_descriptions", words):
        find_extras(["adc"], setting)
