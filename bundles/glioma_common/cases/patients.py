"""Whose visit a case is, where no list or tag says so. In doubt, cases are one patient's, which no split then parts."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from glioma_common.cases.folders import is_plain_folder
from glioma_common.core.case import Case

MOST_VISITS = 12  # a folder that holds more cases of unknown kind is a site's, and no patient's

_DATE = r"(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|[0-3]\d[-_.][0-3]\d[-_.](?:19|20)\d\d"
_COUNTED = r"(?:v|mri?|scan|study|exam)[\W_]?\d\d?"  # a visit's name within a patient, and else a patient's
_VISIT = re.compile(
    r"(?:^|[\W_]+)(?:ses-[\w-]+|(?:visit|session|ses|time ?point|tp|week|month|day|follow[\W_]?up|fu)"
    rf"[\W_]?\d+(?:d|-\d)?|{_COUNTED}|baseline|follow[\W_]?up|primary|recurren(?:ce|t)\d?"
    r"|relapse|progression|(?:pre|post)(?:[\W_]?(?:op|operative|treatment|rt))?"
    rf"|{_DATE})$|(?<=^brats-...-\d{{5}})-\d{{3}}$|(?<=^upenn-gbm-\d{{5}})_\d\d$",
    re.IGNORECASE,
)
_NUMBERED = r"(?:p|pt|pat|patient|subj?|subject|case|id|mrn)[\W_]?\d+"
_PATIENT = re.compile(rf"{_NUMBERED}|sub-[^_]+|(?:brats|upenn|ucsf)\S*[-_]\d{{3,5}}", re.IGNORECASE)
_GROUP = re.compile(
    r"(?:hgg|lgg|gbm|(?:low|high)[\W_]?grade|gliomas?|glioblastomas?|controls?|train(?:ing)?|val(?:idation)?|test(?:ing)?"
    r"|(?:19|20)\d\d|y\d|year\W?\d+|(?:site|cent(?:re|er)|hospital|clinic|scanner|batch|fold|cohort|group|grade).*"
    r"|.*(?:data(?:[\W_]?set)?|challenge).*)",
    re.IGNORECASE,
)


def without_visit(name: str) -> str:
    """Cut an ending such as ``_ses-2`` or ``-visit1``; nothing is left of a name that is only a visit's."""
    return _VISIT.sub("", re.sub(r"(?<=.)[-_]nifti$", "", name, flags=re.IGNORECASE))


def infer_patients(cases: Sequence[Case]) -> None:
    """Go down each case's folders to the first that is a patient's, whatever the visits' folders in it are called."""
    chains = _chains(cases)
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for chain in chains:
        for depth in range(len(chain)):
            children[chain[:depth]].add(chain[depth])
    levels = {}  # how many children a folder has, how many they have, and how many names those go by
    for above in children:
        below = [name for parent in children[above] for name in children.get((*above, parent), ())]
        levels[above] = len(children[above]), len(below), len(set(below))

    def is_patients(chain: tuple[str, ...], depth: int) -> bool:
        (parent, child), (parents, visits, names) = chain[depth : depth + 2], levels[chain[:depth]]
        if not without_visit(parent):
            return False
        if depth == 0 and parents == 1 and (_PATIENT.match(child) or re.fullmatch(_COUNTED, child, re.IGNORECASE)):
            return False  # the folder of the whole data set, whatever it is called
        if not without_visit(child) or _PATIENT.fullmatch(parent):
            return True
        if _PATIENT.match(child) or re.match("brats", child, re.IGNORECASE) or parents == 1:
            return False
        if names < visits:  # the names recur, and there are more patients than kinds of visit
            return parents >= names or not re.search(r"\d", child)
        return 1 < len(children[chain[: depth + 1]]) <= MOST_VISITS

    for case, chain in zip(cases, chains, strict=True):
        own = next((chain[depth] for depth in range(len(chain) - 1) if is_patients(chain, depth)), chain[-1])
        case.patient = _bare(own) or case.name


def _chains(cases: Sequence[Case]) -> list[tuple[str, ...]]:
    """Return each case's folders and name, from where the cases part, without those that only group or hold things."""
    folders = [Path(os.path.normpath(case.folder)).parts for case in cases]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    chains = []
    for case, parts in zip(cases, folders, strict=True):
        # Where all cases are in one folder, that may be the one patient's.
        *above, own = parts[max(shared - 1, 0) :]
        names = [name for name in above if not is_plain_folder(name) and not _GROUP.fullmatch(name)]
        names += [own] if not is_plain_folder(own) and (own == case.name or not _GROUP.fullmatch(own)) else []
        names += [case.name] if case.name != own and not case.name.endswith(f"_{own}") else []
        chains.append(tuple(names or [case.name]))
    return chains


def _bare(name: str) -> str:
    """``P7_anything`` is a visit of P7."""
    numbered = re.fullmatch(rf"({_NUMBERED})[\W_]+[^\W\d_].*", name, re.IGNORECASE)
    return without_visit(numbered[1] if numbered else name)
