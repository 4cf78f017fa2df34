"""Which slices are one series, also where an anonymiser has removed or renewed the tags that should say so."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from glioma_common.core.privacy import PLACEHOLDER
from glioma_common.core.series import SeriesHeader, header_values
from glioma_common.formats.dicom.slice_header import Slice
from glioma_common.formats.dicom.stack import SAME_PLACE_MM, whole_steps

_MANY_SLICES = 8


class Group:
    """Slices, and for each field of their headers the value that most of them have."""

    def __init__(self, slices: list[Slice]) -> None:
        self.slices = slices
        self.positions = {each.frame.position for each in slices} - {()}
        votes = map(Counter, zip(*(header_values(each.header) for each in slices), strict=True))
        self.header = SeriesHeader(*(max(counts, key=lambda value: (counts[value], value)) for counts in votes))


def group_slices(slices: Iterable[Slice]) -> list[Group]:
    groups = _grouped(slices, _as_tagged)
    # A new series UID for each slice may come with a new study UID, or a new series number.
    for by_study, by_number, least in ((True, True, 2), (False, True, _MANY_SLICES), (True, False, _MANY_SLICES)):
        groups = _join_single_slices(groups, partial(_without_series_uid, by_study, by_number), least)
    return _join_strays(groups)


def _as_tagged(header: SeriesHeader) -> tuple:
    study = header.study
    # Where an identifier is missing, what else is known has to keep exams and series apart.
    whose = study.patient_id, study.uid or (study.name, study.date, study.patient_id or header.frame_of_reference)
    which = header.uid, header.number, "" if header.uid and header.number else header.description
    return whose, which, header.image_type, round(header.echo_ms), header.shape


def _without_series_uid(by_study: bool, by_number: bool, header: SeriesHeader) -> tuple:
    study = header.study
    study_uid = study.uid if by_study or PLACEHOLDER.fullmatch(study.patient_id) else ""
    which = header.number if by_number else 0, header.description, header.image_type, round(header.echo_ms)
    return study.patient_id, study.name, study.date, study_uid, which, header.shape


def _grouped(slices: Iterable[Slice], key: Callable[[SeriesHeader], tuple]) -> list[Group]:
    """Group the slices that have the same key and lie in parallel planes with the same pixel size."""
    by_key: dict[tuple, list[list[Slice]]] = defaultdict(list)
    for each in slices:
        alike = by_key[key(each.header)]
        if same := next((same for same in alike if _close(_plane(same[0].header), _plane(each.header))), None):
            same.append(each)
        else:
            alike.append([each])
    return [Group(same) for alike in by_key.values() for same in alike]


def _plane(header: SeriesHeader) -> tuple[float, ...]:
    return header.orientation + header.pixel_mm


def _close(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return len(first) == len(second) and all(abs(a - b) < 2e-3 for a, b in zip(first, second, strict=True))


def _join_single_slices(groups: list[Group], key: Callable[[SeriesHeader], tuple], least: int) -> list[Group]:
    single = [group for group in groups if len(group.positions) == 1 and group.header.modality == "MR"]
    joined = _grouped((each for group in single for each in group.slices), key)
    joined = [group for group in joined if len(group.positions) >= least]
    taken = {each.frame for group in joined for each in group.slices}
    left = ([each for each in group.slices if each.frame not in taken] for group in single)
    single_ones = set(single)
    return [*(group for group in groups if group not in single_ones), *joined, *map(Group, filter(None, left))]


def _join_strays(groups: list[Group]) -> list[Group]:
    """Give a series back the slices that a faulty tag has parted from it."""
    related = defaultdict(list)
    for group in groups:
        for tie in _ties(group.header):
            related[tie].append(group)
    done: set[Group] = set()
    whole = []
    for group in sorted(groups, key=lambda group: (-len(group.positions), header_values(group.header))):
        if group in done:
            continue
        done.add(group)
        if len(group.positions) > 1:
            others = [other for tie in _ties(group.header) for other in related[tie]]
            while stray := next((other for other in others if other not in done and _belongs(other, group)), None):
                done.add(stray)
                group = Group(group.slices + stray.slices)
        whole.append(group)
    return whole


def _ties(header: SeriesHeader) -> list[tuple]:
    """A stray slice shares at least one of these with its series."""
    study = header.study
    return [
        ("patient and study", study.patient_id, study.uid),
        ("patient and series", study.patient_id, header.uid, header.number),
        ("patient and day", study.patient_id, study.date, header.frame_of_reference),
        ("study and series", study.uid, header.uid, header.frame_of_reference),
    ]


def _belongs(stray: Group, group: Group) -> bool:
    own, usual = stray.header, group.header
    planes = (own.orientation, usual.orientation), (own.pixel_mm, usual.pixel_mm)
    if any(a and b and not _close(a, b) for a, b in planes) or (all(own.shape) and own.shape != usual.shape):
        return False
    if not stray.positions:  # the series is then refused for this slice's fault, and does not just end early
        return _as_tagged(own) == _as_tagged(usual)
    differences = sum(bool(a and b and a != b) for a, b in zip(_traits(own), _traits(usual), strict=True))
    if own.uid and own.uid == usual.uid:
        is_alike = not differences or 3 * len(stray.positions) <= len(group.positions)
    elif len(stray.positions) == 1:
        is_alike = differences <= 1
    else:
        is_alike = not differences and not (own.uid and usual.uid)
    return is_alike and _continues(np.array(list(group.positions)), np.array(list(stray.positions)))


def _traits(header: SeriesHeader) -> tuple:
    whose = "" if PLACEHOLDER.fullmatch(header.study.patient_id) else header.study.patient_id, header.study.uid
    return *whose, header.number, header.description, header.image_type, round(header.echo_ms)


def _continues(stack: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether the other positions lie in the stack's gaps, or directly at its ends."""
    stack = stack[np.argsort(stack[:, np.ptp(stack, axis=0).argmax()])]
    gaps = np.linalg.norm(np.diff(stack, axis=0), axis=1)
    if not (gaps > SAME_PLACE_MM).any():
        return False
    taken = np.r_[0, np.rint(gaps / gaps[gaps > SAME_PLACE_MM].min()).cumsum()]
    places = whole_steps(others - stack[0], (stack[-1] - stack[0]) / taken[-1])
    if places is None or np.isin(places, taken).any():
        return False
    return bool(np.isin([places - 1, places + 1], taken).any())
