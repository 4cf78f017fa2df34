import zipfile

import numpy as np
import pytest
from glioma_common.cases import find_cases, split_cases
from pydicom import uid

from helpers import refused, save
from phantom_dicom import mr_series, write_files


def series(description, number=1, slices=12, mm=10, pixel=50, **tags):
    return mr_series(np.ones((4, 4, slices)), np.diag([pixel, pixel, mm, 1]), description, number, **tags)


def export(folder, *all_series):
    return write_files(folder, [file for files in all_series for file in files])


def numbers(case):
    return {role: source.content.number for role, source in case.files.items() if "#" not in role}


def timed(repetition, echo, inversion=None, scanning="SE"):
    return {"RepetitionTime": repetition, "EchoTime": echo, "InversionTime": inversion, "ScanningSequence": scanning}


THIN, THICK = {"slices": 40, "mm": 3, "pixel": 1}, {"slices": 24, "mm": 5, "pixel": 1}
ROLES = [
    ("t2_tirm_tra_dark-fluid", {}, "flair"),
    ("AxT2FLAIR", {}, "flair"),
    ("3D_Brain_VIEW_FLAIR", {}, "flair"),
    ("T2 tra", timed(9000, 110, 2500), "flair"),
    ("", timed(11000, 125, 2800, "IR"), "flair"),
    ("eT2W_TSE", {}, "t2"),
    ("Ax PROPELLER", timed(5000, 98), "t2"),
    ("pd+t2_tse_tra", timed(3000, 94), "t2"),
    ("Sag T1 FLAIR", {}, "t1"),
    ("t1_mprage_sag_p2_iso", {}, "t1"),
    ("Ax FSPGR BRAVO", {}, "t1"),
    ("AX T1 PRE", {"ContrastBolusAgent": "Gadovist"}, "t1"),
    ("T1 ohne KM", {}, "t1"),
    ("T1 vor KM", {}, "t1"),
    ("T1 -C", {}, "t1"),
    ("t1_vibe_dixon in phase", {}, "t1"),
    ("t1_vibe_dixon_KM_opp", {}, "Dixon"),
    ("AX T1 POST PERFUSION", {}, "t1c"),
    ("T1 post-op", {}, "t1"),
    ("T1 Gd delayed phase", {}, "t1c"),
    ("T2 R-L phase", {}, "t2"),
    ("", timed(2300, 3, 900, "GR"), "t1"),
    ("Ax FSPGR BRAVO +C", {}, "t1c"),
    ("POST AX T1", {}, "t1c"),
    ("sT1W_3D_TFE GADO", {}, "t1c"),
    ("3DAXT1postcontrast", {}, "t1c"),
    ("t1_mpr_tra_KM", {}, "t1c"),
    ("MPRAGE", {"ContrastBolusAgent": "Dotarem"}, "t1c"),
    ("pd+t2_tse_tra", timed(3000, 12), "proton density"),
    ("t2_fl2d_tra", timed(800, 20, scanning="GR"), "T2*"),
    ("Ax T2* GRE", {}, "susceptibility"),
    ("t2_swi3d_tra", {}, "susceptibility"),
    ("3 Plane Loc T2", {}, "localiser"),
    ("AAHead_Scout_MPR_sag", timed(3, 1.4, scanning="GR"), "localiser"),
    ("resolve_tra", {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"], **timed(4000, 70)}, "diffusion"),
    ("Ax T1 DCE", {}, "perfusion"),
    ("T1 TFE", {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "phase"),
    ("t1_tra_KM_SUB", {}, "subtraction"),
    ("T1 post", {"SOPClassUID": uid.SecondaryCaptureImageStorage}, "screenshot"),
    ("T2 sag", {"BodyPartExamined": "CSPINE"}, "not of the head"),
    ("T2 STIR cor", {}, "another contrast"),
    ("T1 GD sub mm", {}, "t1c"),
    ("T1 GD sub-millimetre", {}, "t1c"),
    ("T1 GD sub 1mm", THIN, "subtraction"),
    ("T2 loc", THIN, "t2"),
    ("T2 loc", THICK, "localiser"),
    ("T2 loc", {**THIN, "slices": 12}, "localiser"),
    ("loc", {**THIN, **timed(8, 4, scanning="GR")}, "localiser"),
    ("AX T1 POST DYN", THICK, "t1c"),
    ("AX T1 POST DYN", {**THICK, "pixel": 1.8}, "perfusion"),
    ("AX T1 DCE DYN", THICK, "perfusion"),
]


@pytest.mark.parametrize("description, tags, wanted", ROLES)
def test_the_role_of_a_series(tmp_path, description, tags, wanted):
    (case,) = find_cases(export(tmp_path, series(description, **tags)))
    (use,) = case.series
    assert use.role == wanted or (use.role is None and wanted in use.reason and wanted in case.problems["case"])


def test_a_dynamic_series_is_used_only_if_it_has_one_time_point_and_there_is_no_other(tmp_path):
    first, second = (series("T1 POST DYN", 2, **THICK, AcquisitionNumber=number) for number in (1, 2))
    (case,) = find_cases(export(tmp_path / "two", first, second))
    assert [(use.role, use.reason) for use in case.series] == [(None, "It is perfusion.")]
    (case,) = find_cases(export(tmp_path / "beside", series("T1 POST", 1), first))
    assert numbers(case) == {"t1c": 1}


def test_a_whole_thin_original_is_preferred_and_a_faulty_one_makes_way(tmp_path):
    reformat = {"ImageType": ["DERIVED", "PRIMARY", "MPR"], "slices": 40, "mm": 3}
    best = series("T2", 4, slices=24, mm=5)
    export(tmp_path, series("T2", 1), series("T2 slab", 2, mm=1), series("T2", 3, **reformat), best[:5], best[6:])
    (case,) = find_cases(tmp_path)
    assert numbers(case) == {"t2": 1}
    assert [(finding.code, "series 4 (T2) has 1 missing slice" in finding.message) for finding in case.findings] == [
        ("series_left_out", True)
    ]
    (case,) = find_cases(export(tmp_path, best[5:6]))
    assert numbers(case) == {"t2": 4} and not case.findings


@pytest.mark.parametrize(
    "first, second",
    [
        ({"AcquisitionTime": "0905"}, {"AcquisitionTime": "092010.5"}),
        ({}, {"ContrastBolusAgent": "Gd"}),
        ({"ContrastBolusAgent": "Gd", "SeriesTime": "0905"}, {"ContrastBolusAgent": "Gd", "SeriesTime": "0920"}),
        ({"SeriesDescription": "T1 pre"}, {"SeriesDescription": "T1 post"}),
    ],
)
def test_t1_and_t1c_by_their_circumstances(tmp_path, first, second):
    (case,) = find_cases(export(tmp_path, series("T1", 9, **first), series("T1", 3, **second)))
    assert numbers(case) == {"t1": 9, "t1c": 3} and case.files["t1c"].is_guess


@pytest.mark.parametrize(
    "descriptions, wanted",
    [
        ("FLAIR, FLAIR", 2),  # a repeat
        ("FLAIR, FLAIR +C", 1),
        ("FLAIR, T1 post, FLAIR", 1),
        ("FLAIR, T1, FLAIR", 1),
        ("FLAIR pré-contraste, FLAIR pós-contraste", 1),
        ("T1 bez KM, FLAIR, T1 z KM, FLAIR", 2),
        ("FLAIR, T1 pre, 3D FLAIR, T1 post", 3),
        ("FLAIR, T1 post, 3D FLAIR", 1),
        ("T1 post, FLAIR +C, 3D FLAIR +C", 3),
    ],
)
def test_the_flair_before_contrast_is_preferred(tmp_path, descriptions, wanted):
    for number, description in enumerate(descriptions.split(", "), start=1):
        export(tmp_path, series(description, number, **{"slices": 24, "mm": 5} if "3D" in description else {}))
    assert numbers(*find_cases(tmp_path))["flair"] == wanted


@pytest.mark.parametrize(
    ("second", "time", "wanted"), [("FLAIR ZK", "0910", 2), ("FLAIR", "0920", 2), ("FLAIR", "0910", 3)]
)
def test_a_flair_just_before_the_t1c_may_be_after_contrast(tmp_path, second, time, wanted):
    exam = [("T1", "0900"), ("FLAIR", "0905"), (second, time), ("T1 ZK", "0930")]
    export(tmp_path, *(series(name, number, SeriesTime=time) for number, (name, time) in enumerate(exam, start=1)))
    assert numbers(find_cases(tmp_path)[0]) == {"t1": 1, "flair": wanted, "t1c": 4}


def test_a_flair_with_a_contrast_tag_gives_way(tmp_path):
    export(tmp_path, series("FLAIR", 1), series("FLAIR", 2, slices=24, mm=5, ContrastBolusAgent="Gd"))
    assert numbers(*find_cases(tmp_path)) == {"flair": 1}


def test_a_philips_reformat_is_used_unless_there_is_an_original(tmp_path):
    reformat = {"ImageType": ["ORIGINAL", "PRIMARY", "PROJECTION IMAGE", "M", "SE"], "slices": 24, "mm": 5}
    export(tmp_path, series("FLAIR tra", 402, **reformat), series("MIP FLAIR", 403, **reformat))
    assert numbers(*find_cases(tmp_path)) == {"flair": 402}
    assert numbers(*find_cases(export(tmp_path, series("FLAIR", 401)))) == {"flair": 401}


@pytest.mark.parametrize(
    "day, first, second, visits",
    [
        ("20000101", "FLAIR, T1, T1 post, T2", "FLAIR, T1, T1 post, T2", 2),
        ("20000101", "T1 post", "T1 post", 2),
        ("20000101", "FLAIR", "T1 post", 2),
        ("19821225", "T1 post, T2", "FLAIR, T1 post, T2", 2),
        ("20240115", "FLAIR, T1 post", "T2, T1 post", 2),
        ("20240115", "FLAIR, T1, T2", "T1, T1 post", 1),
        ("20240115", "FLAIR, T1 post, T2", "T1 post for navigation", 1),
    ],
)
def test_studies_of_one_date_are_one_visit_only_if_they_make_one_exam(tmp_path, day, first, second, visits):
    studies = [uid.generate_uid(), uid.generate_uid()]
    for study, hour, descriptions in zip(studies, ("09", "15"), (first, second), strict=True):
        for number, description in enumerate(descriptions.split(", "), start=1):
            export(tmp_path, series(description, number, StudyDate=day, StudyInstanceUID=study, SeriesTime=hour))
    cases = find_cases(tmp_path)
    assert [case.patient for case in cases] == ["P1"] * visits
    if visits == 2:
        assert [case.name for case in cases] == [f"P1_{day}", f"P1_{day}_2"]
        assert [{use.series.study.uid for use in case.series} for case in cases] == [{study} for study in studies]


def test_a_case_is_a_patients_day(tmp_path):
    second_study = {"StudyInstanceUID": uid.generate_uid(), "PatientName": "MÜLLER^JÜRGEN^A"}
    export(tmp_path, series("T2"), series("FLAIR", 2, **second_study), series("T2", StudyDate="20240601"))
    export(
        tmp_path, series("T2", PatientID="P/2"), series("Head", PatientID="P/2", StudyDate="20230101", Modality="CT")
    )
    cases = find_cases(tmp_path)
    assert [(case.name, case.patient, case.sequences) for case in cases] == [
        ("P1_20240115", "P1", ("flair", "t2")),
        ("P1_20240601", "P1", ("t2",)),
        ("P_2", "P/2", ("t2",)),
    ]
    assert [use.reason for use in cases.other_series] == ["It is CT, not MR."]


@pytest.mark.parametrize("tags", [{"PatientID": "Anonymous"}, {"PatientID": ""}, {"PatientBirthDate": "19800101"}])
def test_patients_who_share_an_id_are_not_merged(tmp_path, tags):
    first = {"PatientID": tags["PatientID"], "PatientName": "Anonymous"} if "PatientID" in tags else {}
    tags |= first
    export(tmp_path, series("T2", **first), series("FLAIR", StudyInstanceUID=uid.generate_uid(), **tags))
    cases = find_cases(tmp_path)
    assert sorted(case.sequences for case in cases) == [("flair",), ("t2",)] and cases[0].name != cases[1].name


def test_converted_cases_keep_their_names_and_their_sources_are_passed_over(tmp_path):
    save(tmp_path / "P1" / "P1_t2.nii", np.ones((4, 4, 4)))
    export(tmp_path / "P1" / "dicom", series("T2"))
    assert [case.name for case in find_cases(tmp_path)] == ["P1"] == [case.name for case in find_cases(tmp_path / "P1")]
    (tmp_path / "P1" / "dicom").rename(tmp_path / "new")
    assert [(case.name, case.patient) for case in find_cases(tmp_path)] == [("P1", "P1"), ("P1_dicom", "P1")]


def test_a_label_map_belongs_to_the_case_that_it_is_named_after_or_lies_beside(tmp_path):
    export(tmp_path / "Müller" / "T2", series("T2"))
    export(tmp_path / "other", series("T2", PatientID="P2"))
    beside = save(tmp_path / "Müller" / "Müller_seg.nii", np.ones((4, 4, 4)))
    named = save(tmp_path / "labels" / "p2_seg.nii", np.ones((4, 4, 4)))
    first, second = find_cases(tmp_path)
    assert (first.files["label"].content, str(first.files["label"].path)) == (beside, "…_seg.nii")
    assert (second.files["label"].content, second.scheme) == (named, "brats2018")


def test_a_list_names_a_series_by_its_folder_or_one_of_its_files(tmp_path):
    export(tmp_path / "a", series("unknown", 5))
    (one, *_) = export(tmp_path / "flat", series("T2", 6)).iterdir()
    export(tmp_path / "flat", series("T2", 7))
    (tmp_path / "list.csv").write_text(f"t1c,flair\na,flat/{one.name}\n")
    (case,) = find_cases(tmp_path / "list.csv")
    assert (case.name, numbers(case)) == ("P1", {"t1c": 5, "flair": 6})
    (tmp_path / "list.csv").write_text("case,t2\nx,flat\n")
    with refused("line 2", "holds 2 series"):
        find_cases(tmp_path / "list.csv")[0].raise_problems()


def test_a_table_of_roles_overrules_the_headers(tmp_path):
    found = series("T2", 1), series("T2", 2), series("FLAIR", 3), series("mystery", 4)
    export(tmp_path / "in", *found)
    roles = zip(found, ("T2", None, "", "T1ce"), strict=True)
    lines = [f"{role};{files[0].SeriesInstanceUID};1.0" for files, role in roles if role is not None]
    (tmp_path / "roles.csv").write_text("\n".join(["Role;Series UID;Part", *lines]), encoding="utf-8-sig")
    assert numbers(*find_cases(tmp_path / "in", series_roles=tmp_path / "roles.csv")) == {"t2": 1, "t1c": 4}
    (tmp_path / "roles.csv").write_text(f"series_uid,role\n{found[0][0].SeriesInstanceUID},dwi\n")
    with refused("roles.csv, line 2", "'dwi' is not a role"):
        find_cases(tmp_path / "in", series_roles=tmp_path / "roles.csv")


@pytest.mark.parametrize("patient_id", ["", "12031957-4711"])
def test_a_patient_with_no_id_to_show_is_still_one_patient(tmp_path, patient_id):
    first, second = find_cases(
        export(tmp_path, *(series("T2", PatientID=patient_id, StudyDate=day) for day in ("20240101", "20240601")))
    )
    assert first.patient == second.patient and first.patient.startswith("study-")


def test_studies_with_a_dummy_date_are_not_merged_and_repeated_ones_are_flagged(tmp_path):
    for day, count, codes in (("19000101", 2, []), ("20000101", 2, []), ("20240115", 1, ["mixed_studies"])):
        one, other = ({"StudyDate": day, "StudyInstanceUID": uid.generate_uid()} for _ in range(2))
        cases = find_cases(
            export(tmp_path / day, series("T1", 1, **one), series("FLAIR", 2, **one), series("FLAIR", 3, **other))
        )
        assert (len(cases), [finding.code for finding in cases[0].findings]) == (count, codes)


def test_a_few_converted_files_do_not_hide_an_exam_or_name_it(tmp_path):
    export(tmp_path / "Mueller_12.03.1957" / "DICOM", series("T2"), series("FLAIR mueller Juergen 1957-03-12", 2))
    save(tmp_path / "Mueller_12.03.1957" / "FLAIR.nii", np.ones((4, 4, 4)))
    (case,) = find_cases(tmp_path)
    assert (case.name, case.sequences, str(case.files["flair"].path)) == (
        "P1",
        ("flair", "t2"),
        "series 2 (FLAIR … … …)",
    )


def test_a_bad_zip_fails_alone(tmp_path):
    (export(tmp_path, series("T2")) / "Müller.zip").write_bytes(b"PK cut off")
    with zipfile.ZipFile(tmp_path / "viewer.zip", "w") as archive:
        archive.writestr("lib/jre.zip", "x")
    good, bad = find_cases(tmp_path)
    assert not good.problems and bad.problems["case"].startswith("….zip is cut off")


def test_one_patient_in_two_exports_is_on_both_sides(tmp_path):
    with refused("visits of one patient"):
        split_cases(export(tmp_path / "a", series("T2")), export(tmp_path / "b", series("T2", StudyDate="20240601")))


def test_an_empty_role_does_not_hush_a_fault(tmp_path):
    faulty = series("T2", 2)
    export(tmp_path / "in", series("FLAIR"), faulty[:4], faulty[5:])
    (tmp_path / "roles.csv").write_text(f"series_uid,role\n{faulty[0].SeriesInstanceUID},\n")
    assert find_cases(tmp_path / "in", series_roles=tmp_path / "roles.csv")[0].findings[0].code == "series_left_out"
