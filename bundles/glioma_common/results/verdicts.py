"""Which verdicts are of which case, and which of them count."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from glioma_common.core.finding import FindingCode
from glioma_common.core.privacy import name_hash
from glioma_common.core.result import CaseResult
from glioma_common.core.verdict import CORRECT, DISPUTED, Verdict


def apply_verdicts(results: Sequence[CaseResult], verdicts: Iterable[Verdict]) -> None:
    """Give each result all of its ``verdicts``, and what follows from those on its present mask."""
    by_case = verdicts_by_case(results, verdicts)
    for result in results:
        result.verdicts = by_case.get(result.name, [])
        counting = standing(result.verdicts, result.mask_version)
        result.review, result.review_comment = verdict_on(result.verdicts, result.mask_version), _comments(counting)
        result.reviewers = tuple(sorted(row.reviewer for row in counting if row.verdict and row.reviewer))
        words = {verdict_on(result.verdicts, version) for version in {row.mask_version for row in result.verdicts}}
        if result.mask_version and not counting and words - {"", CORRECT if result.mask_source == "corrected" else ""}:
            message = "The mask has changed since it was reviewed, so the earlier verdict no longer counts."
            result.findings.append(FindingCode.REVIEW_OUTDATED.finding(message))


def standing(verdicts: Iterable[Verdict], mask_version: str) -> list[Verdict]:
    """Return each reviewer's last row on one version of one case's mask.

    A verdict with a name takes the place of an earlier one without, which nobody could withdraw.
    """
    latest: dict[str, Verdict] = {}
    for row in verdicts:
        if mask_version and row.mask_version == mask_version:
            if row.verdict:
                latest.pop("", None)
            latest[row.person] = row
    return list(latest.values())


def verdict_on(verdicts: Iterable[Verdict], mask_version: str) -> str:
    """Return what one case's reviewers say of this version of its mask: their verdict, ``DISPUTED``, or nothing."""
    words = {row.verdict for row in standing(verdicts, mask_version)} - {""}
    return DISPUTED if len(words) > 1 else "".join(words)


def verdicts_by_case(results: Sequence[CaseResult], verdicts: Iterable[Verdict]) -> dict[str, list[Verdict]]:
    """Sort the verdicts by the present names of their cases. Those of no case in the study are under ``""``.

    A row that one file has under a former name and another under the present name counts once.
    """
    case_of = case_finder(results)
    by_case: dict[str, dict[Verdict, Verdict]] = defaultdict(dict)
    for row in verdicts:
        name = case_of(row.case, row.mask_version)
        by_case[name].setdefault(replace(row, case=name or row.case), row)
    return {name: list(rows.values()) for name, rows in by_case.items()}


def case_finder(results: Sequence[CaseResult]) -> Callable[[str, str], str]:
    """Return a function from a verdict's case and mask version to that case's present name, or to ``""``."""
    names = {result.name for result in results}
    with_mask, formerly = defaultdict(list), defaultdict(list)
    for result in results:
        for version in {result.mask_version, *result.former_versions} - {""}:
            with_mask[version].append(result.name)
        for digest in result.former_name_hashes:
            formerly[digest].append(result.name)

    def case_of(name: str, mask_version: str) -> str:
        holders = with_mask[mask_version]
        named = [*([name] if name in names else []), *formerly[name_hash(name)]]
        if both := [each for each in named if each in holders]:
            return both[0]
        # A spreadsheet may have made 7 of the name 007. But another case's name never counts for this mask.
        if not named and len(holders) == 1:
            return holders[0]
        return named[0] if named else ""

    return case_of


def _comments(counting: Sequence[Verdict]) -> str:
    said = [row for row in counting if row.verdict or row.comment]
    if len(said) == 1:
        return said[0].comment
    return " | ".join(f"{row.reviewer}: {row.comment}" if row.reviewer else row.comment for row in said if row.comment)
