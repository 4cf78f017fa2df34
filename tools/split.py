"""Draw training, validation and test patients from CASES, and list them in three CSV files in LISTS.

Run it with .venv's Python.
"""

import argparse
import csv
from pathlib import Path

from glioma_common.cases import find_cases
from glioma_common.core.sequences import SEQUENCES
from glioma_common.errors import InputError
from glioma_common.storage.files import content_hash

PARTS = ("train", "validation", "test")


def write_lists(folder: Path, lists: Path, counts: list[int], seed: int = 0) -> None:
    cases = find_cases(folder)
    patients = sorted({case.patient for case in cases}, key=lambda patient: content_hash([seed, patient.casefold()]))
    if min(counts) < 1 or sum(counts) != len(patients):
        raise InputError(f"{folder} has {len(patients)} patients. Give three counts above 0 that add up to that.")
    for case in cases:
        if case.series:
            raise InputError(f"{case.name} is DICOM, which this tool does not list.")
        if case.problems or "label" not in case.files:
            raise InputError(f"{case.name}: {' '.join(case.problems.values()) or 'It has no label map.'}")
    lists.mkdir(parents=True)
    for part, count in zip(PARTS, counts, strict=True):
        drawn, patients = patients[:count], patients[count:]
        with (lists / f"{part}.csv").open("w", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, ["case", "patient", *SEQUENCES, "label", "brain_mask"])
            writer.writeheader()
            for case in (case for case in cases if case.patient in drawn):
                paths = {role: source.path for role, source in case.files.items()}
                writer.writerow({"case": case.name, "patient": case.patient, **paths})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, metavar="CASES", help="a BraTS folder")
    parser.add_argument("lists", type=Path, metavar="LISTS", help="a new folder")
    parser.add_argument("--counts", nargs=3, type=int, required=True, metavar=tuple(map(str.upper, PARTS)))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        write_lists(arguments.cases, arguments.lists, arguments.counts, arguments.seed)
    except (InputError, FileExistsError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
