"""A patient's course, from shapes of known size in a head that lies otherwise at each visit."""

import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from glioma_common.core.finding import FindingCode
from glioma_common.results.store import ResultStore
from glioma_common.workflows.changes import follow_patient
from glioma_common.workflows.study import current_cases, write_study
from glioma_common.workflows.upgrade import open_study
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from helpers import cases_of, config_files, rows, run_files, save, voxels
from phantoms import AFFINE, SHAPE, phantom
from rule_network import run_by_rule
from shapes import ball, turn, world

A, B, C = (-25, 10, 5), (22, 20, 0), (5, -40, -5)
THICK, THIN = np.diag([2, 2, 5]), turn(0, 8, 0) @ np.diag([2, 2, 3])
# The date, the grid, how the head is turned, and the widths of enhancing balls.
VISITS = {
    "pre": ("2024-01-10", THICK, (0, 0, 0), {A: 40}),
    "post": ("2024-01-17", THIN, (6, 0, -8), {A: 16}),
    "base": ("2024-03-01", THICK, (-5, 4, 10), {A: 30, B: 18}),
    "less": ("2024-05-01", THIN, (0, -6, -5), {A: 18, B: 12}),
    "more": ("2024-07-01", THICK, (8, 0, 6), {A: 16, B: 24}),
    "new": ("2024-09-01", THIN, (0, 5, -10), {A: 7, B: 7, C: 16}),
}


def pose_of(name):
    """Map the scanner's positions to the head's own."""
    return from_matvec(turn(*VISITS[name][2]), np.array(VISITS[name][2]) / 2)


def measure(dataset, masks, output, **settings):
    folders = {"dataset_dir": dataset, "prediction_dir": masks, "output_dir": output}
    run_files(config_files("graph", "inference"), "measurement", **folders, **settings, output_labels="brats2018")
    return output


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root, head = tmp_path_factory.mktemp("course"), phantom(0, tumour=False)["t1c"] * 1.0
    for name, (_, axes, _, widths) in VISITS.items():
        positions, affine = world(axes, (156, 184, 140))
        own = apply_affine(pose_of(name), positions)
        image = ndimage.map_coordinates(head, np.moveaxis(apply_affine(np.linalg.inv(AFFINE), own), 3, 0), order=1)
        save(root / name / "t1c.nii", (image * (image > 10)).astype(np.int16), affine)
        drawn = np.any([ball(own, width, centre) for centre, width in widths.items()], axis=0)
        save(root / "masks" / f"{name}.nii.gz", 4 * drawn.astype(np.uint8), affine)
    lines = [f"{name},P,{visit[0]},{name}/t1c.nii" for name, visit in VISITS.items()]
    (root / "list.csv").write_text("\n".join(["case,patient,date,t1c", *lines]))
    (root / "dates.csv").write_text("patient,surgery_date,baseline_date\nP,2024-01-15,2024-02-20")
    return measure(root / "list.csv", root / "masks", root / "out", patient_dates=root / "dates.csv")


@pytest.fixture
def cases(study):
    return {stored.case.name: stored for stored in ResultStore(study).cases()}


def categories(course):
    assert all(row.by_volume == row.by_diameters for row in course.timeline)
    return {row.case: row.by_volume for row in course.timeline}


def test_the_timeline_of_shapes_of_known_size(study):
    timeline = {row["case"]: row for row in rows(study / "timeline.csv")}
    expected = ["before_baseline"] * 2 + ["baseline", "partial_response", "progression", "progression"]
    assert list(timeline) == list(VISITS)
    for column in ("by_volume", "by_diameters"):
        assert [row[column] for row in timeline.values()] == expected
    assert [row["days"] for row in timeline.values()] == ["-51", "-44", "0", "61", "122", "184"]
    assert [row["new_lesions"] for row in timeline.values()] == ["", "", "", "0", "0", "1"]
    for name, row in timeline.items():
        widths = np.array(list(VISITS[name][3].values()))
        assert float(row["sum_of_products_mm2"]) == pytest.approx((widths**2).sum(), rel=0.12)
        assert (row["et_ml"], row["date"]) == (cases_of(study)[name]["et_ml"], VISITS[name][0])
    more = timeline["more"]
    for figure, column in (("et", "et_ml"), ("products", "sum_of_products_mm2")):
        for against, name in (("baseline", "base"), ("nadir", "less")):
            change = 100 * (float(more[column]) / float(timeline[name][column]) - 1)
            assert float(more[f"{figure}_vs_{against}_pct"]) == pytest.approx(change, abs=0.01)


def test_each_nodule_keeps_its_track_and_each_change_has_the_cases_own_volumes(study):
    tracks = {A: "1", B: "2", C: "3"}
    nodules = rows(study / "nodules.csv")
    assert len(nodules) == sum(len(visit[3]) for visit in VISITS.values())
    for row in nodules:
        centre = apply_affine(pose_of(row["case"]), [float(row[f"{axis}_mm"]) for axis in "xyz"])
        (place,) = (place for place in tracks if np.linalg.norm(centre - place) < 3)
        assert (row["track"], row["target"]) == (tracks[place], "True")
        assert row["measurable"] == str(VISITS[row["case"]][3][place] > 10)
    changes = rows(study / "changes.csv")
    assert [change["new_lesions"] for change in changes] == ["0", "1", "0", "0", "1"]
    for change in changes:
        for end in ("from", "to"):
            assert change[f"{end}_wt_ml"] == cases_of(study)[change[f"{end}_case"]]["wt_ml"]


def test_the_patients_endpoints(study):
    (patient,) = rows(study / "patients.csv")
    columns = ("visits", "baseline_case", "first_progression_case", "days_to_progression", "resection_class")
    assert [patient[column] for column in columns] == ["6", "base", "more", "122", "3A"]
    figures = [float(patient[column]) for column in ("preop_et_ml", "residual_et_ml", "resection_pct")]
    assert figures == pytest.approx([33.5, 2.14, 93.6], rel=0.06) and not patient["message"]


def test_the_placement_of_a_pair_is_the_heads_movement(cases):
    points = np.array([A, B, C])
    true = np.linalg.solve(pose_of("base"), pose_of("less"))
    found = np.array(follow_patient(list(cases.values())).changes[2].placement)
    assert apply_affine(found, points) == pytest.approx(apply_affine(true, points), abs=1.5)


@pytest.mark.parametrize("review", ["reject", "disputed", "correct", ""])
def test_a_mask_in_doubt_is_no_nadir_and_no_baseline(cases, review):
    def doubt(result):
        result.review = review
        result.findings += [] if review else [FindingCode.DOUBTFUL_MASK.finding("It is doubtful.")]

    doubt(cases["less"].result)
    course = follow_patient(list(cases.values()))
    assert [categories(course)[name] for name in ("less", "more", "new")] == ["not_comparable", "stable", "progression"]
    assert "chosen without less" in course.timeline[4].message and "less" in course.patient.message
    assert course.timeline[4].tracks == {1: 2, 2: 1} and course.patient.first_progression_case == "new"
    assert (course.changes[2].et_change_pct is None) == bool(review)
    doubt(cases["base"].result)
    doubt(cases["post"].result)
    course = follow_patient(list(cases.values()))
    assert set(list(categories(course).values())[1:]) == {"not_comparable"}
    assert (course.patient.first_progression_case, course.patient.resection_class) == ("", "")


def test_a_row_is_reviewed_once_all_masks_behind_it_are(cases):
    cases["less"].result.findings.append(FindingCode.DOUBTFUL_MASK.finding("It is doubtful."))
    cases["less"].result.mask_source = "corrected"
    cases["base"].result.review = cases["new"].result.review = "accept"
    course = follow_patient(list(cases.values()))
    assert [row.reviewed for row in course.timeline] == [False, False, True, True, False, False]
    assert categories(course)["less"] == "partial_response"


@pytest.mark.parametrize(
    ("surgery", "start", "baseline", "second"),
    [
        (date(2024, 1, 15), None, "post", "baseline"),
        (None, None, "pre", "partial_response"),
        (None, date(2024, 3, 1), "base", "before_baseline"),
        (None, date(2025, 1, 1), "", "before_baseline"),
        (date(2024, 1, 15), date(2024, 1, 1), "pre", "not_comparable"),
    ],
)
def test_which_visit_is_the_baseline(cases, surgery, start, baseline, second):
    visits = list(cases.values())  # in the order of their names
    for stored in visits:
        stored.case.surgery_date, stored.case.baseline_date = surgery, start
    course = follow_patient(visits)
    assert (course.patient.baseline_case, course.timeline[1].by_volume) == (baseline, second)


def test_a_late_visit_is_no_residual_tumour(cases):
    for stored in cases.values():
        stored.case.surgery_date = date(2024, 1, 17)
    patient = follow_patient(list(cases.values())).patient
    assert (patient.residual_et_ml, patient.resection_class) == (None, "")
    assert "day of surgery" in patient.message and "30 days" in patient.message


@pytest.mark.parametrize(
    ("names", "expected", "resection"),
    [
        ("preop postop followup", "before_baseline baseline progression", "3A"),
        ("Pre-Op followup1 followup2", "before_baseline baseline progression", ""),
        ("preop postop_3m postop_6m", "before_baseline baseline progression", ""),
        ("visit1 visit2 visit3", "baseline partial_response progression", ""),
    ],
)
@pytest.mark.parametrize("surgery", [None, date(2024, 1, 15)])
def test_without_dates_the_names_tell_which_visits_are_after_surgery(cases, names, expected, resection, surgery):
    visits = [cases[name] for name in ("pre", "post", "base")]
    for stored, name in zip(visits, names.split(), strict=True):
        stored.case.visit, stored.case.date, stored.case.date_text = name, None, ""
        stored.case.surgery_date, stored.case.baseline_date = surgery, None
    course = follow_patient(visits)
    is_unplaced = surgery and "visit" in names
    assert list(categories(course).values()) == (["not_comparable"] * 3 if is_unplaced else expected.split())
    assert course.patient.resection_class == resection


def test_a_name_places_a_visit_on_the_day_of_surgery(cases):
    for stored in cases.values():
        stored.case.surgery_date = date(2024, 1, 17)
    cases["post"].case.visit = "postop"
    patient = follow_patient(list(cases.values())).patient
    assert (patient.postop_case, patient.resection_class, patient.message) == ("post", "3A", "")
    assert patient.surgery_date == date(2024, 1, 17)


def test_a_new_cavity_is_no_response(cases):
    for stored in cases.values():
        stored.case.surgery_date = stored.case.baseline_date = None
    cases["post"].result.cavity_ml = 20
    second = follow_patient(list(cases.values())).timeline[1]
    assert second.by_volume == second.by_diameters == "not_comparable" and "cavity" in second.message


def test_growth_before_surgery_does_not_make_a_resection_a_biopsy(cases):
    for stored in cases.values():
        stored.case.surgery_date = date(2024, 2, 28)
    patient = follow_patient(list(cases.values())).patient
    assert (patient.resection_pct, patient.resection_class) == (None, "") and "42 days before" in patient.message


def test_a_ring_that_is_read_otherwise_is_no_nadir_of_the_diameters(cases):
    for name, reading in (("base", {"enclosed_ml": 5}), ("less", {"rim_ml": 13}), ("more", {"enclosed_ml": 1})):
        for lesion in cases[name].result.lesions:
            if lesion.centre[0] < 0:
                lesion.nodules[0] = replace(lesion.nodules[0], **reading)
    less, more = follow_patient(list(cases.values())).timeline[3:5]
    assert (less.by_diameters, less.sum_of_products_mm2, more.by_diameters) == ("not_comparable", None, "stable")


def test_renamed_cases_are_not_opened_again_and_a_new_mask_is_not_registered_again(study, tmp_path, monkeypatch):
    store = ResultStore(shutil.copytree(study, tmp_path / "out"))
    (store.path / "less").rename(store.path / "renamed")
    monkeypatch.setattr("glioma_common.workflows.visits.pairs.align_visits", None)
    with monkeypatch.context() as patched:
        patched.setattr("glioma_common.workflows.visits.pairs.open_mask", None)
        open_study(store)
        cases = current_cases(store)
        assert categories(follow_patient(cases))["renamed"] == "partial_response"
    files = set(store.path.glob("*/.pair-*"))
    next(stored for stored in cases if stored.case.name == "new").result.mask_version = "another"
    assert categories(follow_patient(cases))["new"] == "progression"
    assert len(files ^ set(store.path.glob("*/.pair-*"))) == 4  # its links and its picture were replaced


def test_visits_without_images_give_what_their_masks_allow(study, tmp_path):
    store = ResultStore(shutil.copytree(study, tmp_path / "out", ignore=shutil.ignore_patterns(".view.js", ".pair-*")))
    course = follow_patient(store.cases())
    assert [categories(course)[name] for name in ("less", "more")] == ["partial_response", "progression"]
    assert all(row.new_lesions is None and not row.tracks for row in course.timeline)
    assert "new ones were not looked for" in course.timeline[-1].message and course.patient.resection_class == "3A"
    assert all(change.et_change_pct and change.new_lesions is None for change in course.changes)


def test_a_tumour_that_does_not_enhance_is_followed_whole_until_it_does(tmp_path):
    volumes, positions = phantom(0), apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))
    visits = {"20240101": (70, 0), "20240112": (50, 0), "20240401": (30, 0), "20240701": (40, 0), "20241001": (28, 18)}
    for number, (visit, (whole, enhancing)) in enumerate(visits.items()):
        drawn = np.select([ball(positions, enhancing or 1e-3), ball(positions, whole)], [4, 2])
        save(tmp_path / "masks" / "P" / visit / "seg.nii.gz", drawn.astype(np.uint8))
        for part in ("flair", "t1c"):
            save(tmp_path / "masks" / "P" / visit / f"{part}.nii.gz", volumes[part] * (number + 1))
    (tmp_path / "dates.csv").write_text("patient,surgery_date\nP,2024-01-10")
    output = measure(tmp_path / "masks", tmp_path / "masks", tmp_path / "out", patient_dates=tmp_path / "dates.csv")
    timeline, (patient,) = rows(output / "timeline.csv"), rows(output / "patients.csv")
    for column in ("by_volume", "by_diameters"):
        assert [row[column] for row in timeline[1:]] == ["baseline", "partial_response", "progression", "progression"]
    assert {row["followed"] for row in timeline} == {"whole"} and "enhancement has appeared" in timeline[4]["message"]
    assert float(timeline[1]["sum_of_products_mm2"]) == pytest.approx(50 * 50, rel=0.12)
    assert float(patient["resection_pct"]) == pytest.approx(63.6, abs=2) and not patient["resection_class"]

    cases = ResultStore(output).cases()
    del cases[1].result.volumes["ET"]  # as with no T1c at the baseline
    assert "enhancement has appeared" in follow_patient(cases).timeline[4].message
    cases[0].result.volumes["ET"], cases[0].result.review = 20, "reject"
    assert {row.by_volume for row in follow_patient(cases).timeline[2:]} == {"not_comparable"}


def test_only_other_sequences_are_segmented_again_and_that_mask_is_kept(graph_run, tmp_path):
    volumes = phantom(3)
    protocols = {"visit1": ("flair", "t1c", "t1"), "visit2": ("flair", "t1c"), "visit3": ("flair", "t1c", "t2")}
    for number, (visit, parts) in enumerate(protocols.items()):
        for part in parts:
            save(tmp_path / "in/P1" / visit / f"{part}.nii.gz", volumes[part] * (number + 1))
    output = tmp_path / "out"
    run_by_rule("inference", graph_run, dataset_dir=tmp_path / "in", output_dir=output)
    first, second = changes = rows(output / "changes.csv")
    (saved,) = output.glob("*/*_seg_from_*")
    assert saved.name == "P1_visit3_seg_from_flair+t1c.nii.gz" and saved.name in second["message"]
    assert float(second["to_wt_ml"]) == pytest.approx(0.064 * np.count_nonzero(voxels(saved)))
    assert first["to_wt_ml"] == second["from_wt_ml"] == cases_of(output)["P1_visit2"]["wt_ml"] and not first["message"]
    assert second["to_et_ml"] == cases_of(output)["P1_visit3"]["et_ml"]
    assert [row["by_volume"] for row in rows(output / "timeline.csv")] == ["baseline", "stable", "stable"]

    again = measure(tmp_path / "in", output, tmp_path / "measured")  # that mask is not taken for the case's own
    assert [row["wt_ml"] for row in cases_of(again).values()] == [row["wt_ml"] for row in cases_of(output).values()]

    (output / "P1_visit3").rename(output / "third")
    write_study(ResultStore(output))  # which has no model
    assert rows(output / "changes.csv")[1]["wt_change_pct"] == changes[1]["wt_change_pct"] != ""
    saved = save(output / "third" / "third_seg_from_flair+t1c.nii.gz", 4 * (volumes["seg"] == 4).astype(np.uint8))
    assert write_study(ResultStore(output)).changes[1].to_wt_ml == pytest.approx(0.064 * (volumes["seg"] == 4).sum())
    saved.unlink()
    change = write_study(ResultStore(output)).changes[1]
    assert (change.wt_change_pct, change.et_change_pct) == (None, pytest.approx(0, abs=1))
    assert "must be segmented again" in change.message
