"""``glioma-bundles compare``: the differences between two evaluations."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from statistics import fmean

import numpy as np
from glioma_common.core.case import LABEL
from glioma_common.core.finding import FindingCode
from glioma_common.core.labels import REGION_LABELS, TUMOUR_REGIONS
from glioma_common.core.sequences import is_sequence, subset_name
from glioma_common.errors import InputError
from glioma_common.report.comparison import draw_comparison
from glioma_common.scoring.challenge import METRICS
from glioma_common.scoring.headline import HEADLINE, patient_means
from glioma_common.scoring.paired import COLUMNS, MEAN, paired_table
from glioma_common.scoring.table import FULLEST
from glioma_common.storage.files import read_json, write_text
from glioma_common.storage.tables import as_typed, read_table, write_csv
from glioma_common.wording import counted

UNPAIRED_COLUMNS = ("patient", "case", "reason")
_REPEAT = "Repeat the evaluation, which rewrites it."
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")


class Evaluation:
    """What an evaluation left in ``folder``."""

    def __init__(self, folder: Path) -> None:
        self.scores = _read_scores(folder / "metrics.csv")
        self.cases = {row["case"]: row for _, row in _read(folder / "cases.csv", ("case", "status"))}
        self.subsets: dict[str, set[str]] = defaultdict(set)
        for case, subset in self.scores:
            self.subsets[case].add(subset)
        self.fullest = {case: max(own, key=lambda subset: subset.count("+")) for case, own in self.subsets.items()}
        _refuse_mangled_names(folder / "cases.csv", self.cases, self.subsets)
        provenance = read_json(folder / "provenance.json") if (folder / "provenance.json").is_file() else {}
        self.inputs = provenance.get("inputs", {})
        self.trained_on = {
            row["case"]
            for path in folder.glob("confidence.csv")
            for _, row in _read(path, ("case", "trained_on"))
            if row["trained_on"].lower() == "true"
        }

    def mean_dice(self) -> float:
        """Return the figure that the evaluation itself printed."""
        means = patient_means(
            (self.cases[case].get("patient") or case, subset, region, dice)
            for case, own in self.subsets.items()
            for subset in own
            for region, dice in zip(REGION_LABELS, self.scores[case, subset][:, METRICS.index("dice")], strict=True)
            if not math.isnan(dice)
        )
        return fmean(means)

    def with_finding(self, code: FindingCode) -> set[str]:
        return {case for case, row in self.cases.items() if code in row.get("findings", "").split()}

    def hashes(self, case: str, *, of_label: bool) -> set[str]:
        files = self.inputs.get(case, {}).items()
        return {file["sha256"] for role, file in files if (role == LABEL if of_label else is_sequence(role))}


def compare_evaluations(first: Path, second: Path, output_dir: Path) -> str:
    """Write the table, the picture and the list of unpaired cases, and return the summary."""
    a, b = Evaluation(first), Evaluation(second)
    names = sorted({*a.cases, *b.cases, *a.subsets, *b.subsets})
    patients = {
        name: a.cases.get(name, {}).get("patient") or b.cases.get(name, {}).get("patient") or name for name in names
    }
    unpaired = {name: reason for name in names if (reason := _why_unpaired(name, a, b))}
    pairs = {pair for pair in a.scores.keys() & b.scores.keys() if pair[0] not in unpaired}
    paired = [name for name in names if name not in unpaired]
    if any(a.fullest[name] != b.fullest[name] for name in paired):  # as when only one side knows a sequence
        pairs |= {(name, FULLEST) for name in paired}
        for side in (a, b):
            side.scores |= {(name, FULLEST): side.scores[name, side.fullest[name]] for name in paired}
    listed = "".join(f"\n  {name}: {reason}" for name, reason in unpaired.items())
    if not pairs:
        raise InputError(f"No case of {first} (A) can be paired with one of {second} (B).{listed}")
    rows = paired_table(a.scores, b.scores, pairs, {name: patient.casefold() for name, patient in patients.items()})
    titles = (first.name, second.name) if first.name != second.name else (str(first), str(second))
    lines = [f"A is {titles[0]}, and B is {titles[1]}. n is the number of patients.", *_figures(rows, a, b, pairs)]
    lines += _remarks(a, b, set(paired))
    if unpaired:
        lines.append(f"{len(unpaired)} of {counted(len(names), 'case')} could not be paired, and are left out:{listed}")
    summary = "\n".join(lines)
    write_csv(output_dir / "comparison.csv", COLUMNS, rows)
    left_out = [{"patient": patients[name], "case": name, "reason": reason} for name, reason in unpaired.items()]
    write_csv(output_dir / "unpaired.csv", UNPAIRED_COLUMNS, left_out)
    write_text(output_dir / "comparison.txt", f"{summary}\n")
    draw_comparison(output_dir / "comparison.png", rows, titles)
    return summary


def _why_unpaired(case: str, a: Evaluation, b: Evaluation) -> str | None:
    for letter, side in zip("AB", (a, b), strict=True):
        if not side.subsets[case]:
            status = side.cases.get(case, {}).get("status")
            return (
                f"It has no scores in {letter}, where its status is {status}." if status else f"It is not in {letter}."
            )
    if _differ(case, a, b, of_label=True) and _differ(case, a, b, of_label=False):
        return "A and B have different images and label maps under this name."
    return None


def _differ(case: str, a: Evaluation, b: Evaluation, *, of_label: bool) -> bool:
    first, second = (side.hashes(case, of_label=of_label) for side in (a, b))
    return bool(first and second and first.isdisjoint(second))


def _figures(rows: list[dict], a: Evaluation, b: Evaluation, pairs: set[tuple[str, str]]) -> Iterator[str]:
    if shared := {subset for _, subset in pairs} - {FULLEST}:
        yield f"Over the {len(shared)} subsets that both scored:" if len(shared) > 1 else f"From {min(shared)}:"
        yield from _headlines(rows, MEAN)
    if cases := [case for case, subset in pairs if subset == FULLEST]:
        first, second = (
            subset_name({part for case in cases for part in side.fullest[case].split("+")}) for side in (a, b)
        )
        yield f"Each with all the sequences that it used, A with {first} and B with {second}:"
        yield from _headlines(rows, FULLEST)
    if _scored_regions(a) != _scored_regions(b) or _scored_regions(a).keys() - pairs:
        yield (
            "These figures cover only what both scored. Over everything that each scored by itself, "
            f"A has a mean Dice of {100 * a.mean_dice():.1f}, and B of {100 * b.mean_dice():.1f}."
        )


def _scored_regions(side: Evaluation) -> dict[tuple[str, str], list[bool]]:
    """Return for each case and subset which of the tumour's regions have a score."""
    own = ((case, subset) for case, subsets in side.subsets.items() for subset in subsets)
    return {pair: np.isfinite(side.scores[pair][: len(TUMOUR_REGIONS), 0]).tolist() for pair in own}


def _headlines(rows: list[dict], subset: str) -> Iterator[str]:
    """Yield the mean of the regions, and then each region."""
    own = [row for row in rows if (row["modalities"], row["metric"]) == (subset, "dice")]
    for row in sorted(own, key=lambda row: row["region"] != MEAN):
        name = HEADLINE if row["region"] == MEAN else f"{row['region']:>{len(HEADLINE)}}"
        line = f"{name}: A {100 * row['a']:.1f}, B {100 * row['b']:.1f}, difference {100 * row['difference']:+.1f}"
        if "p" in row:
            line += f" (95% CI {100 * row['low']:+.1f} to {100 * row['high']:+.1f}), p = {row['p']:.2g}"
        yield f"{line}, n = {row['n']}"


def _remarks(a: Evaluation, b: Evaluation, cases: set[str]) -> Iterator[str]:
    for letter, side in zip("AB", (a, b), strict=True):
        if seen := cases & side.trained_on:
            yield f"{letter} was trained on {len(seen)} of these cases, so its scores are too high."
        if chose := cases & side.with_finding(FindingCode.VALIDATED_ON):
            yield f"{letter}'s weights were chosen on {len(chose)} of these cases, so its scores are too high."
    if accepted := cases & a.with_finding(FindingCode.MODEL_LABELLED):
        labelled = counted(len(accepted), "model-labelled case")
        yield f"The figures include {labelled}, so the model that drew those masks scores too high."
    if relabelled := sorted(case for case in cases if _differ(case, a, b, of_label=True)):
        yield f"A and B were scored against different label files for: {', '.join(relabelled)}."


def _refuse_mangled_names(path: Path, cases: Mapping[str, Mapping[str, str]], scored: Collection[str]) -> None:
    """A spreadsheet drops leading zeros and rounds long numbers, which would merge patients."""
    names = (name for row in cases.values() for name in (row["case"], row.get("patient", "")))
    faults = [f"has the name {name}" for name in names if _ROUNDED.fullmatch(name)]
    faults += [f"lacks {name}" for name in scored if name not in cases]
    if faults:
        raise InputError(f"{path} {faults[0]}. Was it saved by a spreadsheet? {_REPEAT}")


def _read(path: Path, columns: tuple[str, ...]) -> list[tuple[int, dict[str, str]]]:
    if not path.is_file():
        raise InputError(f"{path.parent} has no {path.name}. Give the output folder of a finished evaluation.")
    table = read_table(path, lambda row: int(set(columns) <= set(row)), ", ".join(columns))
    return [
        (line, dict.fromkeys(columns, "") | {name: as_typed(cell) for name, cell in cells}) for line, cells in table
    ]


def _read_scores(path: Path) -> dict[tuple[str, str], np.ndarray]:
    found: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(dict)
    for line, row in _read(path, ("case", "modalities", "region", *METRICS)):
        try:
            values = [float(row[metric].replace(",", ".")) for metric in METRICS]
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise InputError(f"{path}, line {line}: a score is not a number. {_REPEAT}")
        found[row["case"], row["modalities"]][row["region"]] = values
    outlined: dict[str, set[str]] = defaultdict(set)
    for (case, _), regions in found.items():
        outlined[case].update(regions)
    if short := [case for (case, _), regions in found.items() if regions.keys() != outlined[case]]:
        raise InputError(f"{path} lacks a region of {short[0]}. {_REPEAT}")
    blank = [math.nan] * len(METRICS)
    return {pair: np.array([own.get(region, blank) for region in REGION_LABELS]) for pair, own in found.items()}
