"""Cases of a BIDS data set: one for each subject's session."""

import re
from collections import defaultdict
from pathlib import Path

from glioma_common.cases.named import Group, make_case
from glioma_common.cases.names import read_name, stem
from glioma_common.core.case import BRAIN_MASK, LABEL, Case

_DERIVED = ("derivatives", "sourcedata")


def is_bids(path: Path, root: Path) -> bool:
    in_place = path.parent.name.lower() == "anat" or bool(set(path.relative_to(root).parts) & set(_DERIVED))
    return in_place and bool(re.match(r"sub-[^_]+_", path.name, re.IGNORECASE))


def bids_cases(paths: list[Path], root: Path) -> list[Case]:
    """Sequences come from one ``anat`` folder. Of ``derivatives``, only label maps and brain masks count."""
    groups: dict[tuple[str, Path], Group] = defaultdict(dict)
    derived: dict[tuple[str, Path], Group] = defaultdict(dict)
    for path in paths:
        reading, folders = read_name(stem(path)), path.relative_to(root).parts
        depth = next((depth for depth, name in enumerate(folders) if name in _DERIVED), None)
        if depth is None and reading.role is not None:
            groups[_visit(path), path.parent.parent][path] = reading
        elif depth is not None and reading.role in (LABEL, BRAIN_MASK):
            derived[_visit(path), root.joinpath(*folders[:depth])][path] = reading
    for (name, folder), group in groups.items():
        for data_set in folder.parents:
            group |= derived.get((name, data_set), {})
    return [make_case(name, folder, group) for (name, folder), group in groups.items()]


def _visit(path: Path) -> str:
    """Name the subject and session. Hand-made folders often say more than the files in them."""
    subject, *entities = stem(path).split("_")
    folders = [parent.name for parent in path.parents[:3]]
    subject = next((name for name in folders if name.startswith(subject) and path.name.startswith(f"{name}_")), subject)
    sessions = [name for name in (*entities, *folders) if name.lower().startswith("ses-")]
    return "_".join([subject, *sessions[:1]])
