from datetime import date

import pytest
from glioma_common.cases import find_cases, split_cases
from glioma_common.formats.hashes import training_hash

from helpers import refused, touch

HEADER = "patient,surgery_date,baseline_date"
VISITS = ("P1/2024-01-10", "P1/2024-02-01", "P1/2024-03-01", "P2/2024-01-10", "P2/later")


def table(folder, *lines):
    (folder / "dates.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder / "dates.csv"


def dated(folder, *lines, visits=VISITS):
    touch(folder / "in", *(f"{visit}/t1.nii" for visit in visits))
    cases = find_cases(folder / "in", patient_dates=table(folder, *lines))
    return sorted(cases, key=lambda case: (case.patient, case.visit))


def test_only_an_earlier_date_is_before_surgery(tmp_path, caplog):
    cases = dated(tmp_path, HEADER, "p1,2024-02-01,", "P2,,2024-01-10", "P3,2024-02-01,")
    assert [case.is_before_surgery for case in cases] == [True, False, False, False, False]
    assert (cases[2].surgery_date, cases[2].baseline_date) == (date(2024, 2, 1), None)
    assert (cases[3].surgery_date, cases[3].baseline_date) == (None, date(2024, 1, 10))
    assert (
        "no case belongs to the patient 'P3' (line 4)" in caplog.text
        and "cannot be compared with --patient_dates: P2_later. Put" in caplog.text
    )


def test_an_anonymisers_date_is_not_before_surgery(tmp_path):
    cases = dated(tmp_path, HEADER, "P1,2024-02-01,", visits=("P1/19000101", "P1/20240101"))
    assert [case.is_before_surgery for case in cases] == [False, True]


@pytest.mark.parametrize(
    "lines",
    [
        ["\ufeffOur patients;;", "", "Patient ID;Date of surgery;Baseline", "P1;01.02.2024;n/a", ";;"],
        ["MRN\tOP date (dd/mm/yyyy)", "P1\t01/02/2024", "P2\t13/02/2024"],
        [HEADER, "P1,2/1/24,3/15/24"],
        [HEADER, "P1,1-Feb-24", "P1,1 February 2024,"],
        [HEADER, 'P1,"Thursday, February 1st, 2024",'],
        [HEADER, "P1,2024-02-01T08:30:00,"],
        [HEADER, "P1,2024/2/1 0:00,"],
        [HEADER, "P1,20240201,"],
    ],
)
def test_the_table_as_people_save_it(tmp_path, lines):
    assert dated(tmp_path, *lines)[0].surgery_date == date(2024, 2, 1)


def test_a_spreadsheet_may_drop_an_ids_zeros(tmp_path):
    (case, other) = dated(tmp_path, HEADER, "7,2024-02-01,", visits=("0007/2024-01-10", "0070/2024-01-10"))
    assert (case.patient, case.is_before_surgery, other.surgery_date) == ("0007", True, None)


def test_a_name_is_the_same_however_it_is_encoded(tmp_path):
    case, _ = dated(tmp_path, HEADER, "mu\u0308ller\u00a02,2024-02-01,", visits=["Müller 2/20240110", "Müller 2/b"])
    assert case.is_before_surgery


@pytest.mark.parametrize(
    "rows, cause",
    [
        (["P1,01/02/2024,"], "line 2: the surgery_date '01/02/2024' could be 2024-01-02 or 2024-02-01"),
        (["P1,13/02/2024,02/13/2024", "P2,,03/04/2024"], "line 3: the baseline_date '03/04/2024' could be"),
        (["P1,13.02.2024,03/04/2024"], "'03/04/2024' could be"),
        (["P1,45323,"], "'45323' is a spreadsheet's count of days"),
        (["P1,Feb 2024,"], "'Feb 2024' is not a full date"),
        (["P1,2024-13-02,"], "is not a full date"),
        (["P1,30.02.2024,"], "is not a full date"),
        (["P1,before 2024-02-01,"], "is not a full date"),
        (["P1,2024-02-01 2024-06-01,"], "is not a full date"),
        (["P1,2024-02-01,", "P1,2024-06-01,"], "line 3: the surgery_date of P1 is 2024-06-01, but line 2 has"),
    ],
)
def test_an_unclear_date_is_refused(tmp_path, rows, cause):
    with refused("dates.csv", cause):
        dated(tmp_path, HEADER, *rows)


def test_a_mistyped_heading_is_named(tmp_path, caplog):
    dated(tmp_path, "patient,surgey_date,baseline_date", "P1,2024-02-01,")
    assert "'surgey_date' was not used. Did you mean 'surgery_date'?" in caplog.text
    with refused("dates.csv has no header row", "surgery_date"):
        dated(tmp_path, "patient,surgey_date", "P1,2024-02-01")


def test_one_table_serves_training_and_validation(tmp_path, caplog):
    touch(tmp_path, "train/P1_2024-01-10/t1.nii", "val/P2_2024-01-10/t1.nii")
    dates = table(tmp_path, HEADER, "P1,2024-02-01,", "P2,2024-01-01,")
    cases = split_cases(tmp_path / "train", tmp_path / "val", patient_dates=dates).cases
    assert [case.is_before_surgery for case in cases] == [True, False] and "no case" not in caplog.text
    without = split_cases(tmp_path / "train", tmp_path / "val").cases
    is_same = [training_hash(one) == training_hash(other) for one, other in zip(cases, without, strict=True)]
    assert is_same == [True, False]  # a visit after surgery may have a cavity that nobody outlined
