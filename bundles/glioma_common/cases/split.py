"""Which patients train and which validate."""

import logging
import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from glioma_common.cases.dicom.chosen import SeriesChoices
from glioma_common.cases.find import find_cases
from glioma_common.cases.patient_dates import add_patient_dates
from glioma_common.cases.reviewed import reviewed_cases
from glioma_common.cases.schemes import settle_schemes
from glioma_common.core.case import Case
from glioma_common.errors import InputError, at_least
from glioma_common.progress import progress
from glioma_common.results.matching import Arrival
from glioma_common.results.record import is_study
from glioma_common.storage.files import content_hash, read_json
from glioma_common.storage.paths import as_path
from glioma_common.wording import counted

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """``validation`` chooses among the weights that ``training`` gives. ``test`` is a fold, which does neither."""

    training: list[Case]
    validation: list[Case]
    test: list[Case] = field(default_factory=list)

    @property
    def cases(self) -> list[Case]:
        return self.training + self.validation + self.test


def split_cases(
    dataset_dir: object,
    val_dataset_dir: object = None,
    *,
    val_fraction: float = 0.2,
    folds: object = None,
    fold: object = None,
    seed: int = 0,
    output_dir: object = None,
    review_dir: object = None,
    patient_dates: object = None,
    **reading: Any,
) -> Split:
    """Take validation cases from ``val_dataset_dir``, else from the datalist's section, else from a seeded draw.

    With ``folds``, the patients of both sections are dealt into that many, and ``fold`` is left out of the run.
    A run in ``output_dir`` keeps the draw that it began with. With ``review_dir``, the cases are those that were
    accepted or corrected there. ``reading`` holds the settings of :func:`find_cases`.
    """
    reading["series_roles"] = SeriesChoices(reading.get("series_roles"), review_dir)
    cases: list[Case] = find_cases(dataset_dir, **reading)
    if not cases:
        return Split([], [])
    if val_dataset_dir is not None and (folds is not None or fold is not None):
        raise InputError("--folds takes all of its patients from --dataset_dir. Leave --val_dataset_dir out.")
    apart: list[Case] = find_cases(val_dataset_dir, **reading, key="val_dataset_dir")
    _keep_earlier_names([*cases, *apart], output_dir)
    add_patient_dates([*cases, *apart], patient_dates)
    if review_dir is not None:
        cases = reviewed_cases(cases, review_dir)
    if apart and is_study(as_path("val_dataset_dir", val_dataset_dir)):
        apart = reviewed_cases(apart, val_dataset_dir)
    settle_schemes(cases)
    training = [case for case in cases if case.section == "training"]
    test = [case for case in cases if case.section == "test" and case.is_patient_stated]
    _refuse_shared_patients(training, test, "test")
    validation: list[Case] = [case for case in cases if case.section == "validation"]
    if unknown := [case.problems["split"] for case in cases if "split" in case.problems]:
        raise InputError(unknown[0])
    if folds is not None or fold is not None:
        return _leave_fold_out(training + validation, folds, fold, val_fraction, seed, output_dir)
    if val_dataset_dir is not None:
        settle_schemes(apart)
        validation = [case for case in apart if case.section != "test"] or apart
    elif training and not validation:
        held_out = _held_out_earlier(training, output_dir)
        return _divide(training, held_out or _draw(_shuffled_patients(training, seed), val_fraction))
    if not training:
        raise InputError(f"--dataset_dir: {dataset_dir} has only validation and test cases, and none to train on.")
    _refuse_shared_patients(training, validation)
    return Split(training, validation)


def _earlier_sides(output_dir: object) -> dict[str, list[str]]:
    path = output_dir and as_path("output_dir", output_dir) / "split.json"
    return read_json(path) if isinstance(path, Path) and path.is_file() else {"training": [], "validation": []}


def _keep_earlier_names(cases: list[Case], output_dir: object) -> None:
    """A run that 0.2.0 began knows a visit by its folder's name alone, unless that clashed."""
    sides = _earlier_sides(output_dir)
    lost = {*sides["training"], *sides["validation"]} - {case.name for case in cases}
    for case in cases:
        if case.short_name in lost:
            case.name = case.short_name


def _held_out_earlier(cases: list[Case], output_dir: object) -> set[str] | None:
    sides = _earlier_sides(output_dir)
    same_cases = {*sides["training"], *sides["validation"]} == {case.name for case in cases}
    return set(sides["validation"]) if same_cases else None


def _divide(cases: list[Case], held_out: set[str]) -> Split:
    return Split(*([case for case in cases if (case.name in held_out) == side] for side in (False, True)))


def _draw(groups: list[set[str]], fraction: object) -> set[str]:
    """Return the names in the first share of the groups: at least one group, and never all."""
    if not isinstance(fraction, float) or not 0 < fraction < 1:
        raise InputError(f"--val_fraction must lie between 0 and 1, not '{fraction}'.")
    return set().union(*groups[: min(max(1, round(fraction * len(groups))), len(groups) - 1)])


def _leave_fold_out(
    cases: list[Case], folds: object, fold: object, fraction: object, seed: int, output_dir: object
) -> Split:
    """Validate on a share of the other folds, so that nothing in the run depends on the patients of this one."""
    if folds is None or fold is None:
        raise InputError("Give --folds, such as 5, together with the --fold to leave out, from 0 to 4.")
    count, own = at_least("folds", folds, 2), at_least("fold", fold, 0)
    if own >= count:
        raise InputError(f"--fold counts from 0, so with {count} folds it ends at {count - 1}, not at {own}.")
    if validated := _held_out_earlier(cases, output_dir):  # a run that began by validating on its fold
        return _divide(cases, validated)
    groups = _shuffled_patients(cases, seed)
    if len(groups) < count:
        raise InputError(f"--folds is {count}, but the input has only {counted(len(groups), 'patient')}.")
    in_fold = set().union(*groups[own::count])
    if len(groups) - math.ceil(len(groups) / count) < 2:
        message = "With only %d patients, the fold is also used for validation. Its scores will be too high."
        logger.warning(message, len(groups))
        return _divide(cases, in_fold)
    # From the next fold on, so that the runs do not all validate on the same patients.
    others = [group for step in range(1, count) for group in groups[(own + step) % count :: count]]
    outer = _divide(cases, in_fold)
    inner = _divide(outer.training, _draw(others, fraction))
    return Split(inner.training, inner.validation, test=outer.validation)


def _shuffled_patients(cases: list[Case], seed: int) -> list[set[str]]:
    """Group the cases' names so that each patient and each image is in one group, in an order that hashes give."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and inference never needs it

    def person(case: Case) -> str:
        return case.possible_patient.casefold() or case.patient_key  # in doubt, cases stay together

    people = DisjointSet(map(person, cases))
    holders: dict[str, str] = {}
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda case: Arrival(case).voxels(case.sequences), cases)
        for case, images in zip(progress(cases, "Looking for copies"), found, strict=True):
            for image in images:
                people.merge(holders.setdefault(image, person(case)), person(case))
    groups = sorted(people.subsets(), key=lambda group: content_hash([seed, min(group)]))
    if len(groups) < 2:
        raise InputError(
            "Training needs two patients or more, since one is kept for validation. Add one, or give "
            "--val_dataset_dir. If these cases are of several patients, list them in a CSV with a patient column."
        )
    names = defaultdict(set)
    for case in cases:
        names[people[person(case)]].add(case.name)
    return [names[people[min(group)]] for group in groups]


def _refuse_shared_patients(training: list[Case], validation: list[Case], side: str = "validation") -> None:
    # Equal names alone prove nothing, since two folders may both count from 1. Equal images are found later.
    visits = {case.patient_key: case for case in training}
    for case in validation:
        if case.patient_key in visits and (
            case.is_patient_stated or visits[case.patient_key].name.casefold() != case.name.casefold()
        ):
            raise InputError(
                f"{visits[case.patient_key].name} (training) and {case.name} ({side}) are visits of one patient. "
                "Keep a patient's visits together. If these are two patients, list them in a CSV with a patient column."
            )
