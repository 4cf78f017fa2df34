"""Which patients train and which validate."""

from dataclasses import dataclass
from typing import Any

from glioma_common.cases.find import find_cases
from glioma_common.core.case import Case
from glioma_common.errors import InputError
from glioma_common.storage.files import content_hash


@dataclass(frozen=True)
class Split:
    training: list[Case]
    validation: list[Case]

    @property
    def cases(self) -> list[Case]:
        return self.training + self.validation


def split_cases(
    dataset_dir: object,
    val_dataset_dir: object = None,
    *,
    val_fraction: float = 0.2,
    seed: int = 0,
    **reading: Any,
) -> Split:
    """Take validation cases from ``val_dataset_dir``, else from the datalist's section, else from a seeded draw.

    ``reading`` holds the settings of :func:`find_cases`.
    """
    cases = find_cases(dataset_dir, **reading)
    if not cases:
        return Split([], [])
    training = [case for case in cases if case.section == "training"]
    validation: list[Case] = [case for case in cases if case.section == "validation"]
    if val_dataset_dir is not None:
        validation = find_cases(val_dataset_dir, **reading, key="val_dataset_dir")
    elif not validation:
        if not isinstance(val_fraction, float) or not 0 < val_fraction < 1:
            raise InputError(f"--val_fraction must lie between 0 and 1, not '{val_fraction}'.")
        patients = sorted(
            {case.patient for case in training}, key=lambda patient: content_hash([seed, patient.casefold()])
        )
        if len(patients) < 2:
            raise InputError(
                "Training needs two patients or more, so that one can validate; or give --val_dataset_dir."
            )
        held_out = set(patients[: min(max(1, round(val_fraction * len(patients))), len(patients) - 1)])
        validation = [case for case in training if case.patient in held_out]
        training = [case for case in training if case.patient not in held_out]
    if not training:
        raise InputError(f"--dataset_dir: {dataset_dir} has only validation and test cases.")
    _refuse_shared_patients(training, validation)
    return Split(training, validation)


def _refuse_shared_patients(training: list[Case], validation: list[Case]) -> None:
    # Equal names alone prove nothing, since two folders may both count from 1; equal voxels are caught on reading.
    visits = {case.patient_key: case for case in training}
    for case in validation:
        if case.patient_key in visits and visits[case.patient_key].name.casefold() != case.name.casefold():
            raise InputError(
                f"{visits[case.patient_key].name} (training) and {case.name} (validation) are visits of one patient. "
                "Keep a patient on one side, or say who is who in a CSV's patient column."
            )
