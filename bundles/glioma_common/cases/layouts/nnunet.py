"""Cases whose channels have numbers and no names: nnU-Net's ``_0000`` files and 4D files."""

import glob
import re
from pathlib import Path

import nibabel as nib
import numpy as np
from glioma_common.cases.description import Description, description_near
from glioma_common.cases.folders import Names, is_label_folder
from glioma_common.cases.layouts.general import Layout
from glioma_common.cases.names import is_nifti, read_name
from glioma_common.core.case import BRAIN_MASK, LABEL, WHOLE_CASE, Case, Source
from glioma_common.core.sequences import SEQUENCES, SKIP, is_sequence
from glioma_common.formats import read_source
from glioma_common.storage.paths import is_image, stem

_NUMBERED = re.compile(r"(.+)_(0\d{3})")


class NnUnet(Layout):
    """nnU-Net's and the Decathlon's, in which ``dataset.json`` or ``--channels`` says what each channel is."""

    def matches(self, folder: Path, names: Names) -> Names:
        if folder.name.lower().startswith("labels") or is_label_folder(folder.name):
            return {}
        # Beside named sequences, a 4D file is some other scan.
        named = [path for path, each in self.read_names(folder, names).items() if each.role not in (LABEL, BRAIN_MASK)]
        are_numbered = all(_NUMBERED.fullmatch(stem(path)) for path in named)
        return names if not named or (are_numbered and description_near(folder, self.root, self.given).channels) else {}

    def cases(self, folders: dict[Path, Names]) -> list[Case]:
        described = ((folder, description_near(folder, self.root, self.given)) for folder in folders)
        return [case for folder, each in described for case in _numbered_cases(folder, list(folders[folder]), each)]


def order_needed(path: Path) -> str:
    return (
        f"{path} has numbered channels, and it is not clear which sequence each one is. "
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


def _numbered_cases(folder: Path, paths: list[Path], description: Description) -> list[Case]:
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
                beyond = f"{path} is channel {index}, but only {len(channels or ())} are declared. Check --channels."
                case.problems[WHOLE_CASE] = beyond if channels else order_needed(path)
            case.add(role if role and is_sequence(role) else f"{SKIP}{index}", Source(path))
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
            case.problems[WHOLE_CASE] = f"The name and the number of {path} give different sequences. Check --channels."
    return list(cases.values())


def _count_volumes(path: Path) -> int | None:
    try:
        if not is_nifti(path):
            return read_source(Source(path)).stored.shape[3]
        return int(np.prod(nib.load(path).shape[3:]))  # type: ignore[attr-defined]
    except Exception:  # reading the case reports the damage
        return None
