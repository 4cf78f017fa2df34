"""Deciding the scheme of a data set's label maps. Names propose one, and the values in all the maps must fit it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from glioma_common.cases.layouts.published import layout_of
from glioma_common.core.case import LABEL, Case, Source
from glioma_common.core.schemes import SCHEMES, labels_by_value
from glioma_common.core.series import Series
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.formats.nifti import ImageFile
from glioma_common.progress import progress
from glioma_common.results.record import CaseRecord
from glioma_common.storage.paths import stem

logger = logging.getLogger(__name__)

Values = frozenset[float]  # those of a label map, without its background

_SETTLED = ("list", "setting", "values")


def propose_scheme(case: Case, setting: str | None) -> None:
    """Give the case the scheme that is stated for it, or else the one that its files' names imply. No image is read."""
    if case.scheme_from == "list":
        return
    if setting in SCHEMES:
        case.scheme, case.scheme_from = setting, "setting"
        return
    case.binary_kind = setting
    if case.scheme_from != "description" and LABEL in case.files:
        path = case.files[LABEL].locations[0]
        if stem(path) == f"{path.parent.name}_seg" and (written_in := CaseRecord.read(path.parent).mask_scheme):
            case.scheme, case.scheme_from = written_in, "setting"  # that of the run that wrote it
        else:
            case.scheme, case.scheme_from = layout_of(stem(path)).scheme(case)


def settle_schemes(cases: Sequence[Case]) -> None:
    """Read the label maps whose scheme is only proposed, and settle it. A map that stays in doubt fails its case."""
    open_cases = [case for case in cases if LABEL in case.files and _is_open(case)]
    data_sets: dict[tuple, list[tuple[Case, Values]]] = defaultdict(list)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(read_values, (case.files[LABEL] for case in open_cases))
        for case, values in zip(progress(open_cases, "Reading the label maps"), found, strict=True):
            if values is not None:
                data_sets[case.scheme, case.scheme_from].append((case, values))
    for members in data_sets.values():
        examples = {values: case.files[LABEL].path for case, values in reversed(members)}
        for case, values in members:
            try:
                case.scheme, case.scheme_from = _decide(case, values, examples), "values"
            except InputError as error:
                case.problems.setdefault(LABEL, str(error))
    if counts := Counter(case.scheme for case in open_cases if case.scheme_from == "values"):
        logger.info("Label maps are read as: %s.", ", ".join(f"{scheme} ({n})" for scheme, n in counts.items()))


def scheme_for(case: Case, file: ImageFile) -> str:
    """Return the scheme of the case's label map. A case that came with no data set is judged by that map alone."""
    if case.scheme and not _is_open(case):
        return case.scheme
    values = _values_in(file)
    return _decide(case, values, {values: file.path})


def _is_open(case: Case) -> bool:
    is_described = case.scheme_from == "description" and case.scheme and not case.binary_kind
    return case.scheme_from not in _SETTLED and not is_described and not case.files[LABEL].scheme


def read_values(source: Source) -> Values | None:
    with suppress(InputError):  # reading the case reports it
        if not isinstance(source.content, Series) and (file := read_source(source)).segments is None:
            return _values_in(file)
    return None


def _values_in(file: ImageFile) -> Values:
    values = file.values()
    found = np.unique(values[values != 0]).astype(np.float64)
    return frozenset(np.round(found[~np.isnan(found)], 1).tolist())  # scaled integers are whole numbers only nearly


def _fits(values: Values, scheme: str | None) -> bool:
    return scheme is not None and values <= labels_by_value(scheme).keys()


def _decide(case: Case, own: Values, examples: Mapping[Values, Path]) -> str:
    """``examples`` has a file for each set of values among the maps for which the same scheme was proposed."""
    path, scheme, kind = case.files[LABEL].path, case.scheme, case.binary_kind
    is_known = case.scheme_from != "name"
    full = [values for values in examples if len(values) > 1 and any(_fits(values, each) for each in SCHEMES)]
    # Beside full label maps, a lone 2 is their oedema. A lone 1 may be an outline that someone has added.
    is_like_the_full = bool(full) and _fits(own, scheme) and (is_known or bool(own - {1}))
    if len(own) <= 1 and not is_like_the_full:
        if kind or not own:
            return kind or scheme or "brats2018"  # no tumour, in any scheme
        if not (is_known and _fits(own, scheme) and own != {1}):
            otherwise = f" If it is a full label map, give --labels {scheme}." if _fits(own, scheme) else ""
            raise InputError(
                f"{path} has one value only, and it is not clear which region it outlines. Give --labels whole, core "
                f"or enhancing, or say it in a list's labels column.{otherwise}",
                path,
            )
    where = "in a list's labels column" if kind else "with --labels"
    # Lesions that are numbered 1 and 2 fit every scheme.
    is_shown = is_known or not kind or any(_fits(values, scheme) and max(values) > 2 for values in full)
    if scheme is None or not is_shown:
        advice = f"Name it {where}: {', '.join(SCHEMES)}."
        raise InputError(f"It is not clear which label scheme {path} uses. {advice}", path)
    if other := next((values for values in sorted(full, key=sorted) if not _fits(values, scheme)), None):
        fitting = [each for each in SCHEMES if all(_fits(values, each) for values in full)]
        advice = f"Name the data set's scheme {where}. Its values fit {' and '.join(fitting)}."
        raise InputError(
            f"{path} is named like a label map of {scheme}, but {examples[other].name} holds the value "
            f"{max(other - labels_by_value(scheme).keys()):g}, which is not in that scheme. {advice}",
            path,
        )
    return scheme
