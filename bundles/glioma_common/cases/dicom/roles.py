"""Choosing one series of a visit for each role."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from glioma_common.cases.dicom.contrast import NOT, PROBABLY, chance_of_contrast, settle_contrast
from glioma_common.cases.dicom.extras import described_uses
from glioma_common.cases.dicom.kinds import PHILIPS_REFORMAT, WHOLE_HEAD_MM, has_loose_word, kind_of
from glioma_common.cases.extras import Extras
from glioma_common.cases.names import words
from glioma_common.core.case import LABEL, WHOLE_CASE, Case, SeriesUse, Source, reserve_keys
from glioma_common.core.finding import FindingCode
from glioma_common.core.sequences import display_name, is_sequence
from glioma_common.core.series import Series
from glioma_common.errors import InputError
from glioma_common.formats.dicom.stack import arrange
from glioma_common.wording import counted

MIN_SLICES = 8
_REFORMAT = words("reformat(?:ted)?|rfmt|recon")


def choose_roles(visit: Sequence[Series], overruled: dict[Series, str | None], extras: Extras) -> list[SeriesUse]:
    """Say of each series which role it takes, or why none. The user's roles in ``overruled`` stand."""
    uses = {series: kind_of(series) for series in visit}
    for use in described_uses(visit, extras):
        if use.role or not uses[use.series].role:
            uses[use.series] = use
    images = sorted((series for series in visit if is_sequence(uses[series].role)), key=_preference, reverse=True)
    for series in images:
        if (count := series.slice_count) < MIN_SLICES:
            uses[series] = SeriesUse(series, None, f"It has only {counted(count, 'slice')}.")
    weighted = settle_contrast([series for series in images if uses[series].role == "t1"])
    for series, guess in weighted.items():
        uses[series] = replace(guess, reason=f"{uses[series].reason} {guess.reason}")
    if flairs := [series for series in images if uses[series].role == "flair"]:
        chances = chance_of_contrast(flairs, weighted)
        images.sort(key=lambda series: _preference(series, chances.get(series, NOT)), reverse=True)
    # A faulty series has no role in series.csv either, and is still to be reported.
    overruled = {each: overruled[each] for each in visit if each in overruled and (overruled[each] or not _fault(each))}
    for series in overruled:
        if overruled[series] or uses[series].role:
            uses[series] = SeriesUse(series, overruled[series], "You chose this with --series_roles.", is_chosen=True)
    for role in extras.channels:
        options = [series for series in images if uses[series].role == role and series not in overruled]
        _keep_best(role, next((series for series in visit if overruled.get(series) == role), None), options, uses)
    _prefer_drawn_labels([use for use in uses.values() if use.role == LABEL and use.series not in overruled])
    return list(uses.values())


def _keep_best(role: str, chosen: Series | None, options: list[Series], uses: dict[Series, SeriesUse]) -> None:
    """Give the role to the first readable series. Unless the user has chosen, the next ones are its reserves."""
    keys = iter([] if chosen else reserve_keys(role))
    for series in options:
        if chosen:
            key = None if _fault(series) else next(keys, None)
            uses[series] = SeriesUse(series, None, better_one(chosen, role), uses[series].is_guess, reserve_key=key)
        elif fault := _fault(series):
            uses[series] = SeriesUse(series, None, f"The {display_name(role)} in {fault}", is_faulty=True)
        else:
            chosen = series


def better_one(series: Series, role: str) -> str:
    return f"Series {series.number} is the better {display_name(role)}."


def _fault(series: Series) -> InputError | None:
    try:
        arrange(series)
    except InputError as fault:
        return fault
    return None


def _prefer_drawn_labels(labels: list[SeriesUse]) -> None:
    automatic = [use for use in labels if "AUTOMATIC" in use.series.technique]
    if len(automatic) < len(labels):
        for use in automatic:
            use.role, use.reason = None, "It is an automatic segmentation, and a person's was found."


def _preference(series: Series, contrast: int = NOT) -> tuple:
    """Rank by: the whole head, a plain name, a FLAIR before contrast, an original, thin slices, the later repeat."""
    positions = np.array(sorted({frame.position for frame in series.frames if len(frame.position) == 3}) or [(0, 0, 0)])
    depth = float(np.linalg.norm(np.ptp(positions, axis=0)))
    spacing = depth / max(len(positions) - 1, 1)
    is_derived = "DERIVED" in series.technique  # which some anonymisers say of everything
    is_reformat = (is_derived and {"MPR", "REFORMATTED"} & {*series.technique}) or _REFORMAT.search(series.description)
    originality = PHILIPS_REFORMAT not in series.technique, not is_reformat, not is_derived
    extent, thinness = min(depth + spacing, WHOLE_HEAD_MM) // 10, -round(2 * spacing)
    suitability = extent, not has_loose_word(series), contrast != PROBABLY
    return *suitability, *originality, thinness, -contrast, series.time, series.number


def add_series(case: Case, uses: Sequence[SeriesUse]) -> None:
    """Give ``case`` the series that have a role, and a finding for each that would have had one."""
    case.series += uses
    for use in uses:
        if use.role:
            case.add(use.role, series_source(use.series, use.is_guess, use.is_chosen))
        elif use.reserve_key:
            case.add(use.reserve_key, series_source(use.series, use.is_guess))
        elif use.is_faulty:
            case.warn(FindingCode.SERIES_LEFT_OUT, f"{use.reason} It was left out.", use.series.name)
    if not case.sequences:
        case.problems[WHOLE_CASE] = f"None of its series is a usable FLAIR, T1, T1c or T2. {reasons(uses)}"


def series_source(series: Series, is_guess: bool = False, is_chosen: bool = False) -> Source:
    automatic = FindingCode.AUTOMATIC_LABEL.finding(
        f"{series.name} was drawn by a program, not by a person.", series.name
    )
    findings = (automatic,) if "AUTOMATIC" in series.technique else ()
    return Source(series.name, content=series, is_guess=is_guess, findings=findings, is_chosen=is_chosen)


def reasons(uses: Sequence[SeriesUse]) -> str:
    """Say why the first few series have no role."""
    lines = [use.reason if use.is_faulty else f"In {use.series.name}: {use.reason}" for use in uses if not use.role]
    return " ".join(lines[:10]) + (f" There are {len(lines) - 10} more." if len(lines) > 10 else "")
