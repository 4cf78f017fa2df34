"""Exports in which the best-ranked series is not the one to use. A real patient's pixels, written as DICOM."""

import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.cases import find_cases
from glioma_common.core.result import CaseResult
from glioma_common.formats.dicom.pixels import read_series
from glioma_common.report.series import series_rows
from scipy import ndimage

from helpers import ALL_CHECKS, refused, save
from loading import codes_of, loader
from phantom_dicom import mr_series, write_files

T1_TIMINGS = {"RepetitionTime": 500, "EchoTime": 10, "ScanningSequence": "SE"}
AFFINE = np.diag([-2, -2, 4, 1])


@pytest.fixture(scope="module")
def images(real_data):
    def read(patient, ending):
        path = real_data / "validation" / patient / f"{patient}_{ending}.nii.gz"
        return nib.load(path).get_fdata(dtype=np.float32)[40:200:2, 24:224:2, :148:4]

    found = {name: read("BraTS2021_00000", name.replace("t1c", "t1ce")) for name in ("flair", "t1", "t1c", "t2")}
    t1, t1c = (1000 * found[name] / np.median(found[name][found[name] > 0]) for name in ("t1", "t1c"))
    return found | {
        "subtraction": (t1c - t1).clip(0),
        "signed subtraction": t1c - t1,
        "blank": 0 * t1,
        "half": t1c * (np.arange(t1c.shape[2]) < 18),
        "other t1c": read("BraTS2021_00002", "t1ce"),
        "second t1c": ndimage.gaussian_filter(t1c, 0.4) * (t1c > 0),
    }


@pytest.fixture(scope="module")
def load():
    return loader(**ALL_CHECKS)


@pytest.fixture
def export(images, tmp_path):
    """Write series, which are numbered from 1 in the order given, so that the last ranks best."""

    def export(*all_series, **settings):
        for number, (description, image) in enumerate(all_series, start=1):
            write_files(tmp_path / "in", mr_series(images[image], AFFINE, description, number, **T1_TIMINGS))
        return find_cases(tmp_path / "in", **settings)[0]

    return export


@pytest.fixture(scope="module")
def clean(images, load, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    for number, (description, image) in enumerate((("T2", "t2"), ("T1 post", "t1c")), start=1):
        write_files(folder, mr_series(images[image], AFFINE, description, number))
    return load(*find_cases(folder))


def table(case, data):
    result = CaseResult(case.name, case.patient, data["scan"].sequences, data["scan"].findings)
    result.given_as = data["scan"].given_as
    return series_rows(case, result)


def roles(case, data):
    return " ".join(row["role"] or "-" for row in table(case, data))


@pytest.mark.parametrize(
    "description, image, cause",
    [
        ("Soustraction T1 gado", "subtraction", "like a subtraction"),
        ("(801)-(601)", "signed subtraction", "like a subtraction"),
        ("T1 post", "blank", "all zero"),
        ("T1 post", "half", "only a part"),
        ("T1 post", "t2", "a second T2"),
        ("T1 post", "other t1c", "does not match"),
    ],
)
def test_the_next_candidate_is_tried(export, load, clean, description, image, cause):
    case = export(("T2", "t2"), ("T1 post", "t1c"), (description, image))
    assert case.files["t1c"].content.number == 3
    data = load(case)
    assert torch.equal(data["image"], clean["image"]) and codes_of(data) == ["next_candidate"]
    _, used, unused = table(case, data)
    assert (used["role"], unused["role"]) == ("t1c", None) and "better" not in used["reason"]
    assert cause in unused["reason"] and "In its place, series 2 (T1 post) was used as T1c" in unused["reason"]


def test_a_cut_off_file_costs_a_warning_and_not_the_sequence(export, load, clean):
    case = export(("T2", "t2"), ("T1 post", "t1c"), ("T1 post", "second t1c"))
    damaged = case.files["t1c"].locations[0]
    damaged.write_bytes(damaged.read_bytes()[:-100])
    data = load(case)
    assert torch.equal(data["image"], clean["image"]) and codes_of(data) == ["series_left_out"]


def test_a_lone_sequence_has_its_reserves_too_and_fails_with_every_cause(export, load):
    case = export(("T1 post", "t1c"), ("T1 post", "signed subtraction"), ("T1 post", "blank"))
    data = load(case)
    assert roles(case, data) == "t1c - -" and codes_of(data) == ["next_candidate"] * 2
    del case.files["t1c#3"]
    with refused("No usable sequence is left", "series 3 (T1 post) is all zero", "series 2 (T1 post) has almost no"):
        load(case)


def test_a_reserve_is_not_read_without_need_and_is_not_taken_for_the_missing_t1(export, load):
    case = export(("T2", "t2"), ("T2", "t2"), ("T1 post", "second t1c"), ("T1 post", "t1c"))
    case.files["t2#2"].locations[0].unlink()
    data = load(case)
    assert (roles(case, data), codes_of(data)) == ("- t2 - t1c", [])
    assert table(case, data)[2]["reason"] == "Series 4 is the better T1c."


@pytest.mark.parametrize(
    "description", ["T1 pré-contraste", "T1 bez KM", "T1 utan Gd", "T1 o. KM", "T1 S/C", "T1 post fossa"]
)
def test_the_image_decides_between_t1_and_t1c(export, load, description):
    case = export((description, "t1"), ("T1 post", "t1c"))
    data = load(case)
    assert roles(case, data) == "t1 t1c" and set(codes_of(data)) <= {"contrast_by_image"}


@pytest.mark.parametrize(
    "all_series, wanted",
    [
        ([("T1 bez KM", "t1")], "t1"),
        ([("T1 post", "t1c"), ("T1 bez KM", "t1")], "t1c t1"),
        ([("T1 pre", "t1c"), ("T1 post", "t1")], "t1c t1"),
        ([("T1 pre", "t1"), ("T1 post", "t1c"), ("T1 post fossa", "t1")], "t1 t1c -"),
    ],
)
def test_a_misleading_description_costs_no_warning(export, load, all_series, wanted):
    case = export(*all_series)
    data = load(case)
    assert roles(case, data) == wanted and {finding.severity for finding in data["scan"].findings} == {"note"}


def test_the_one_sequence_that_is_asked_for_is_found_by_its_image(export):
    data = loader(**ALL_CHECKS, modalities="t1")(export(("T1 bez KM", "t1"), ("T1 z KM", "t1c")))
    assert data["scan"].given_as == {"t1": "t1c#2"}


def test_the_users_roles_stand(export, load, tmp_path):
    case = export(("T1 post", "t1c"), ("T1 pre", "t1"), ("T2", "t2"), ("T2", "blank"))
    chosen = {case.series[1].series.uid: "t1c", case.series[3].series.uid: "t2"}
    (tmp_path / "roles.csv").write_text("\n".join(["series_uid,role", *map(",".join, chosen.items())]))
    (case,) = find_cases(tmp_path / "in", series_roles=tmp_path / "roles.csv")
    data = load(case)
    assert (roles(case, data), codes_of(data)) == ("- t1c - -", ["empty_sequence", "swapped_sequence"])


def test_a_converters_series_have_reserves_too(images, load, tmp_path):
    for name, image in {"3_AX_T2": "t2", "8_AX_T1_POST": "t1c", "9_AX_T1_POST": "blank"}.items():
        save(tmp_path / "exam" / f"{name}.nii", images[image], AFFINE)
    data = load(*find_cases(tmp_path))
    assert (data["scan"].given_as, codes_of(data)) == ({"t1c": "t1c#2", "t2": "t2"}, ["next_candidate"])
    reserve = tmp_path / "exam" / "8_AX_T1_POST.nii"
    reserve.write_bytes(reserve.read_bytes()[:1000])
    assert codes_of(load(*find_cases(tmp_path))) == ["empty_sequence", "chosen_file"]


def test_a_heads_fat_image_and_a_later_t2_of_the_spine_give_way(real_data, load, tmp_path):
    remind = find_cases(real_data / "raw" / "dicom" / "ReMIND-022")[0]
    files = {role: read_series(remind.files[role].content) for role in ("t1c", "t2")}
    steps = {role: np.rint(2.5 / np.array(file.grid.spacing)).astype(int) for role, file in files.items()}
    water, t2 = (file.values()[tuple(slice(None, None, step) for step in steps[role])] for role, file in files.items())
    head = ndimage.binary_fill_holes(ndimage.binary_closing(water > water.mean() / 2, iterations=2), np.ones((3, 3, 1)))
    fat = water * np.where(ndimage.binary_erosion(head, iterations=3, border_value=1), 0.04, 1)
    x, y, z = np.ogrid[tuple(slice(-1, 1, side * 1j) for side in t2.shape)]
    vertebrae = (np.hypot(x, y - 0.2) < 0.2) * (1.5 + np.sign(np.sin(20 * z)))
    spine = t2.max() * (0.1 * (np.hypot(x, 1.3 * y) < 0.9) + 0.1 * vertebrae + 0.7 * (np.hypot(x, y + 0.1) < 0.08))
    spine *= np.random.default_rng(0).uniform(0.8, 1.2, spine.shape)
    all_series = [
        ("T1 DIXON WATER +C", water, "t1c"),
        ("T1 DIXON FAT +C", fat, "t1c"),
        ("T2", t2, "t2"),
        ("T2 rachis", spine, "t2"),
    ]
    for number, (description, values, grid) in enumerate(all_series, start=1):
        write_files(
            tmp_path, mr_series(values, files[grid].grid.affine @ np.diag([*steps[grid], 1]), description, number)
        )
    (case,) = find_cases(tmp_path)
    assert [case.files[role].content.number for role in ("t1c", "t2")] == [2, 4]
    data = load(case)
    assert roles(case, data) == "t1c - t2 -"
    assert sorted(codes_of(data)) == ["next_candidate", "next_candidate", "skull_stripped"]
