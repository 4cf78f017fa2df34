"""Cases whose channels have numbers and no names: nnU-Net's ``_0000`` files and 4D files."""

import glob
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from glioma_common.cases.names import is_image, is_nifti, read_name, scheme_by_name, stem
from glioma_common.core.case import BRAIN_MASK, LABEL, WHOLE_CASE, Case, Source
from glioma_common.core.labels import SCHEMES
from glioma_common.core.segments import depth_by_name
from glioma_common.core.sequences import SEQUENCES, parse_sequences
from glioma_common.formats import read_source
from glioma_common.storage.files import read_json

SKIP = "skip"  # a channel that is none of the four sequences
_NUMBERED = re.compile(r"(.+)_(0\d{3})")


def parse_channels(channels: object) -> tuple[str, ...] | None:
    return None if channels is None else parse_sequences("channels", channels, also=(SKIP,))


@dataclass(frozen=True)
class Description:
    """What a data set says of itself: its channels in order, and its label scheme."""

    channels: tuple[str, ...] | None = None
    scheme: str | None = None
    describes_labels: bool = False
    skipped: tuple[str, ...] = ()  # the names of the channels that are none of the four sequences

    def apply_to(self, case: Case) -> None:
        """Give the case its scheme: labels that are described, but fit no scheme, are not guessed from their name."""
        if self.describes_labels:
            case.scheme = self.scheme
        elif LABEL in case.files:
            case.scheme = scheme_by_name(case.files[LABEL].path)
        if self.skipped:
            case.warn(
                "unused_channel", f"The channel {', '.join(self.skipped)} was not used; --channels can say what it is."
            )

    def with_channels(self, channels: tuple[str, ...] | None) -> "Description":
        return replace(self, channels=channels, skipped=()) if channels else self


def describe(content: Any) -> Description:
    """Read the content of an nnU-Net or Decathlon ``dataset.json``."""
    if not isinstance(content, dict):
        return Description()
    labels, names = content.get("labels"), content.get("channel_names", content.get("modality"))
    described = Description(None, _described_scheme(labels), True) if isinstance(labels, dict) else Description()
    if not isinstance(names, dict) or names.keys() != {str(index) for index in range(len(names))}:
        return described
    roles = [(name, read_name(name).role) for name in (str(names[key]) for key in sorted(names, key=int))]
    channels = tuple(str(role) if role in SEQUENCES else SKIP for _, role in roles)
    skipped = tuple(name for name, role in roles if role not in SEQUENCES)
    return replace(described, channels=channels, skipped=skipped) if len(skipped) < len(roles) else described


def description_near(folder: Path, root: Path) -> Description:
    """Read the nearest ``dataset.json`` from ``folder`` up to ``root``, or beside a root such as ``imagesTr``."""
    top = root.parent if root.name.lower().startswith("images") else root
    files = (home / "dataset.json" for home in (folder, *folder.parents) if home.is_relative_to(top))
    return next((describe(read_json(file)) for file in files if file.is_file()), Description())


def _described_scheme(labels: dict[str, Any]) -> str | None:
    depths: dict[int, int] = {0: 0}
    for key, value in labels.items():
        name, numbers = (value, key) if key.isdigit() else (key, value)
        if str(name).lower() == "empty":  # nnU-Net's filler for BraTS's unused 3
            continue
        depth = depth_by_name(str(name))
        if depth is None:
            return None
        # Regions overlap, and a value belongs to the innermost that lists it.
        for number in map(int, re.findall(r"\d+", str(numbers))):
            depths[number] = max(depth, depths.get(number, 0))
    return next((name for name, scheme in SCHEMES.items() if scheme == depths), None)


def is_numbered(path: Path) -> bool:
    return bool(_NUMBERED.fullmatch(stem(path)))


def order_needed(path: Path) -> str:
    return (
        f"{path} has numbered channels, and nothing says which sequence each is. "
        "Give their order with --channels, for example --channels flair,t1,t1c,t2."
    )


def add_stacked(case: Case, path: Path, channels: tuple[str, ...] | None) -> None:
    """Add each channel of a 4D file to ``case``."""
    if channels is None:
        case.problems[WHOLE_CASE] = order_needed(path)
        case.add(SKIP, Source(path))
        return
    for index, role in enumerate(channels):
        if role != SKIP:
            case.add(role, Source(path, index, len(channels)))


def numbered_cases(folder: Path, paths: list[Path], description: Description) -> list[Case]:
    """Make cases of the numbered and 4D files in ``paths``. Their label maps are beside them or in ``labelsTr``."""
    channels = description.channels
    cases: dict[str, Case] = {}
    numbered = {path: match for path in paths if (match := _NUMBERED.fullmatch(stem(path)))}
    has_channel_numbers = any(match[2] == "0000" for match in numbered.values()) or channels is not None
    companions = {path: read_name(stem(path)) for path in paths}
    companions = {path: reading for path, reading in companions.items() if reading.role in (LABEL, BRAIN_MASK)}
    for path in (path for path in paths if path not in companions):
        volumes = _count_volumes(path)
        if path in numbered and has_channel_numbers and (volumes or 1) == 1:
            name, index = numbered[path][1], int(numbered[path][2])
            case = cases.setdefault(name, Case(name, folder / name))
            role = channels[index] if channels and index < len(channels) else None
            if role is None:
                beyond = f"{path} is channel {index}, beyond the {len(channels or ())} that are declared (--channels)."
                case.problems[WHOLE_CASE] = beyond if channels else order_needed(path)
            case.add(role if role in SEQUENCES else f"{SKIP}{index}", Source(path))
        elif (volumes or 0) > 1 or (channels and (volumes is None or len(channels) == 1)):
            add_stacked(cases.setdefault(stem(path), Case(stem(path), folder / stem(path))), path, channels)

    if folder.name.lower().startswith("images"):
        for path in sorted(folder.parent.glob(f"[lL]abels{glob.escape(folder.name[6:])}/*")):
            if is_image(path) and stem(path) in cases:
                cases[stem(path)].add(LABEL, Source(path))
    for path, reading in companions.items():
        owner = cases.get(reading.rest) or (next(iter(cases.values())) if len(cases) == 1 else None)
        if owner:
            owner.add(str(reading.role), Source(path))
    for case in cases.values():
        case.section = "test" if folder.name.lower() == "imagests" else "training"
        description.apply_to(case)
        # A word in the name of a lone channel is about that channel, not about the case.
        if len(case.sequences) == 1 and read_name(case.name).role in set(SEQUENCES) - set(case.sequences):
            path = case.files[case.sequences[0]].path
            case.problems[WHOLE_CASE] = f"The name of {path} says another sequence than its number does (--channels)."
    return list(cases.values())


def _count_volumes(path: Path) -> int | None:
    try:
        if not is_nifti(path):
            return read_source(Source(path)).stored.shape[3]
        return int(np.prod(nib.load(path).shape[3:]))  # type: ignore[attr-defined]
    except Exception:  # reading the case reports the damage
        return None
