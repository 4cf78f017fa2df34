"""A study's results, made in memory, with one of everything that the report shows. For its tests and benchmark."""

import datetime
from dataclasses import replace
from pathlib import Path
from typing import Any

from glioma_common.core.finding import FindingCode
from glioma_common.core.lesion import Change, Lesion, Nodule
from glioma_common.core.result import CaseResult
from glioma_common.core.study import StudyResults
from glioma_common.core.timeline import PatientRow, Response, TimelineRow
from glioma_common.core.verdict import Verdict
from glioma_common.report.picture import SIDE, as_jpeg
from glioma_common.results.case_folder import CaseFolder
from glioma_common.results.verdicts import apply_verdicts
from PIL import Image

AWKWARD = "=1+1 <b> é#50%&"
COMMENT = "Misses the <b>rim</b> & a vessel"
DAYS = {"preop": -2, "postop": 0, "month3": 90, "month15": 455}  # not in the order of their names
MADE_WITH = {"bundle": "brats_graph_segmentation", "version": "0.3.0", "weights": "graph-0123456789ab", "settings": {}}
PROVENANCE = MADE_WITH | {"weights": {"values_sha256": "0123456789abcdef"}, "finished": "2026-03-01T10:00:00+00:00"}
PICTURE = Image.new("RGB", (4 * SIDE, SIDE), "grey")
SERIES: list[dict[str, Any]] = [
    {"series": 1, "part": 1, "description": "Localizer", "slices": 3, "role": None, "reason": "It has too few slices."},
    {"series": 5, "part": 1, "description": "MPRAGE <Gd>", "slices": 176, "role": "t1c", "reason": "It has contrast."},
]


def result(
    name: str, patient: str = "", wt: float = 40.0, et: float = 10.0, confidence: float = 0.9, **fields: Any
) -> CaseResult:
    nodule = Nodule(1, et, 30, 20, measurable=True, thin_rim=False, enclosed_ml=0, centre=[0, 0, 0], ends=[])
    lesion = Lesion(1, wt, et + 2, et, 30, 20, "enhancing", True, "left", [0, 0, 0], [], 55, 41, True, [nodule])
    own = CaseResult(name, patient or name, ("flair", "t1c"), [], lesions=[lesion], made_with=MADE_WITH)
    own.volumes, own.mask_source, own.mask_version = {"WT": wt, "TC": et + 2, "ET": et}, "model", f"mask of {name}"
    own.region_confidence, own.is_calibrated = dict.fromkeys(own.volumes, confidence), True
    return replace(own, **fields)


def followed_patient(patient: str = "P1") -> StudyResults:
    names = [f"{patient}_{visit}" for visit in DAYS]
    sizes = [(80.0, 30.0), (41.0, 2.0), (20.0, 0.6), (64.0, 9.0)]
    categories = [Response.BEFORE_BASELINE, Response.BASELINE, Response.PARTIAL_RESPONSE, Response.PROGRESSION]
    study = StudyResults([], provenance=PROVENANCE)
    for name, day, (wt, et), category in zip(names, DAYS.values(), sizes, categories, strict=True):
        date = datetime.date(2024, 1, 10) + datetime.timedelta(day)
        row = TimelineRow(patient, name, date, day, et, wt, 600, by_volume=category, by_diameters=category)
        row.followed, row.tracks, row.targets = "enhancing", {1: 7}, [1]
        if study.timeline:
            last, (last_wt, last_et) = study.timeline[-1], sizes[len(study.timeline) - 1]
            figures = (100 * (wt / last_wt - 1), 100 * (et / last_et - 1), 0, last_wt, wt, last_et, et)
            study.changes.append(Change(patient, last.case, name, day - (last.days or 0), "flair+t1c", *figures))
        study.results.append(result(name, patient, wt, et, visit=date.isoformat()))
        study.timeline.append(row)
    study.timeline[2].by_diameters, study.timeline[2].message = Response.STABLE, "The nadir leaves out a visit."
    study.timeline[3].et_vs_baseline_pct, study.timeline[3].et_vs_nadir_pct = 350, 1400
    study.patients = [PatientRow(patient, 4, names[1], names[3], 455, 30.0, 2.0, 93.3, "3A", "both")]
    study.patients[0].surgery_date = datetime.date(2024, 1, 9)
    return study


def made_up_study() -> StudyResults:
    study = followed_patient()
    study.results[0].series = SERIES
    study.results += [
        result(AWKWARD, wt=5.0, former_names=[f"{AWKWARD}_old name"]),
        result("p9", wt=100.0, findings=[FindingCode.UNKNOWN_SIDES.finding("The qform and sform disagree.")]),
        result("p10", wt=9.0, confidence=0.4, findings=[FindingCode.DOUBTFUL_MASK.finding("The model doubts it.")]),
        result("refused", wt=7.0),
        result("argued", made_with=MADE_WITH | {"settings": {"min_lesion_ml": 0}}),
        CaseResult("broken", "broken", (), [FindingCode.UNUSABLE_INPUT.finding("broken.nii is not NIfTI.")]),
    ]
    study.results.sort(key=lambda each: each.name)
    said = [
        ("refused", "reject", COMMENT, "mask of refused", "Reader A"),
        ("argued", "accept", "", "mask of argued", "Reader A"),
        ("argued", "reject", "", "mask of argued", "Reader B"),
        ("P1_preop", "correct", "Too large", "an earlier mask", "Reader A"),
        ("P1_preop", "accept", "", "mask of P1_preop", "Reader A"),
        ("P1_preop", "accept", "", "mask of P1_preop", "Reader B"),
    ]
    verdicts = [Verdict(*row[:4], f"2026-03-02T09:0{minute}:00.000Z", row[4]) for minute, row in enumerate(said)]
    apply_verdicts(study.results, verdicts)
    return study


def save_pictures(folder: Path, study: StudyResults, picture: Image.Image = PICTURE) -> None:
    pictures = {"pred": picture, "lesions": picture.crop((0, 0, SIDE, SIDE))}
    jpegs = {name: as_jpeg(each) for name, each in pictures.items()}
    for case in (CaseFolder(folder / each.name) for each in study.results if each.mask_version):
        case.path.mkdir(parents=True)
        for name, jpeg in jpegs.items():
            case.picture(name).write_bytes(jpeg)
    for change in study.changes:
        change.picture = folder / change.to_case / ".pair-picture.jpg"
        change.picture.write_bytes(jpegs["pred"])
