"""Cases of a BIDS data set: one for each subject's session."""

import re
from collections import defaultdict
from pathlib import Path

from glioma_common.cases.candidates import Candidate, make_case
from glioma_common.cases.extras import Extras
from glioma_common.cases.folders import Names
from glioma_common.cases.layouts.general import Layout
from glioma_common.cases.names import Reading, read_name, states_contrast
from glioma_common.core.case import LABEL, Case
from glioma_common.core.sequences import is_sequence
from glioma_common.storage.files import json_field
from glioma_common.storage.paths import stem

_DERIVED = ("derivatives", "sourcedata")
_OTHER_DATA_TYPES = ("dwi", "perf", "swi", "pet")
_TISSUE_TOOLS = re.compile(r"(?:[fs]mri|qsi|asl|pet)prep|(?:free|fast)surfer|synthseg|cat12|nibabies", re.IGNORECASE)
_TUMOUR = re.compile("tumou?r|lesion|glioma", re.IGNORECASE)
_OWN_SPACES = re.compile(r"orig|individual|scanner|anat|native|t[12]w?\w*|flair", re.IGNORECASE)


class Bids(Layout):
    names = "sub-[^_]+_"
    makes_complete_cases = True

    def matches(self, folder: Path, names: Names) -> Names:
        return {path: name for path, name in names.items() if self.knows(path.name) and self._is_in_place(path)}

    def _is_in_place(self, path: Path) -> bool:
        if path.parent.name.lower() in _OTHER_DATA_TYPES and _extra_role(path, self.given.extras):
            return True
        return path.parent.name.lower() == "anat" or bool(set(path.relative_to(self.root).parts) & set(_DERIVED))

    def cases(self, folders: dict[Path, Names]) -> list[Case]:
        """Sequences come from one ``anat`` folder. ``derivatives`` add what that lacks."""
        paths = sorted(path for names in folders.values() for path in names)
        groups: dict[tuple[str, Path], list[Candidate]] = defaultdict(list)
        derived: dict[tuple[str, Path], list[Candidate]] = defaultdict(list)
        with_tissue_maps = {path.parent for path in paths if re.search(r"_label-(GM|WM|CSF)_", path.name)}
        for path in paths:
            role, parts = _extra_role(path, self.given.extras) or _role_of(path), path.relative_to(self.root).parts
            if role is None or (role == LABEL and _is_of_tissues(path, with_tissue_maps)):
                continue
            depth = next((depth for depth, name in enumerate(parts) if name in _DERIVED), None)
            candidate = Candidate(path, stem(path), Reading(role, ""), is_derivative=depth is not None)
            if depth is None:
                groups[_visit(path), path.parent.parent].append(candidate)
            else:
                derived[_visit(path), self.root.joinpath(*parts[:depth])].append(candidate)
        visits = {name for name, _ in groups}
        for (name, above), group in derived.items():  # a data set that was shared without its raw images
            if name not in visits and any(is_sequence(each.reading.role) for each in group):
                groups[name, above / name] = []
        for (name, folder), group in groups.items():
            spaces = {_space(each.path) for each in group}
            group += [each for above in folder.parents for each in derived.get((name, above), [])]
            spaces = spaces or {_space(each.path) for each in group if is_sequence(each.reading.role)}
            # What was drawn in a template's space does not fit the patient's own images.
            space = None if None in spaces else min(map(str, spaces))
            group[:] = [each for each in group if _space(each.path) == space]
        return [make_case(name, folder, group) for (name, folder), group in groups.items()]


def _role_of(path: Path) -> str | None:
    """The suffix says what a file is. Of the entities, only those that can mean contrast or phase count."""
    *parts, suffix = stem(path).split("_")
    entities = dict(part.split("-", 1) for part in parts if "-" in part)
    role = read_name(suffix).role
    if suffix.lower() in ("mask", "roi"):
        described = " ".join(entities.get(key, "") for key in ("desc", "label"))
        return LABEL if _TUMOUR.search(described) or entities.get("label") == "L" else read_name(stem(path)).role
    if role is None and any("-" not in part for part in parts[1:]):  # named by hand, as in sub-1_T1w_post
        return read_name(stem(path)).role
    if entities.get("part", "mag") != "mag":
        return None
    if role == "t1" and "ce" in entities:
        return "t1" if states_contrast(f"ce {entities['ce']}") is False else "t1c"
    others = [entities.get("acq", ""), entities.get("rec", ""), *(part for part in parts[1:] if "-" not in part)]
    words = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=post|pre)", " ", " ".join(others))
    return "t1c" if role == "t1" and states_contrast(words) else role


def _extra_role(path: Path, extras: Extras) -> str | None:
    """An extra sequence is a suffix, of an image that is no phase."""
    role = extras.read_name(re.sub(r"(?:^|_)[a-z]+-[^_]*", "", stem(path))).role
    return role if role in extras.descriptions and not re.search("_part-(?!mag)", path.name) else None


def _space(path: Path) -> str | None:
    """Return the template that a file was moved to, if any."""
    match = re.search(r"_space-([^_]+)", path.name)
    return match[1] if match and not _OWN_SPACES.fullmatch(match[1]) else None


def _is_of_tissues(path: Path, with_tissue_maps: set[Path]) -> bool:
    """Pipelines call their maps of grey matter, white matter and fluid ``dseg`` too."""
    if _TUMOUR.search(path.name):
        return False
    if path.parent in with_tissue_maps or re.search(r"aseg|aparc|tissue|_atlas-", path.name):
        return True
    subject = next((folder for folder in path.parents if folder.name.startswith("sub-")), path.parent)
    description = subject.parent / "dataset_description.json"
    maker = [json_field(description, key) for key in ("Name", "GeneratedBy", "PipelineDescription")]
    return bool(_TISSUE_TOOLS.search(f"{subject.parent.name} {maker}"))


def _visit(path: Path) -> str:
    """Name the subject and session. Hand-made folders often say more than the files in them."""
    subject, *entities = stem(path).split("_")
    folders = [parent.name for parent in path.parents[:3]]
    subject = next((name for name in folders if name.startswith(subject) and path.name.startswith(f"{name}_")), subject)
    sessions = [name for name in (*entities, *folders) if name.lower().startswith("ses-")]
    return "_".join([subject, *sessions[:1]])
