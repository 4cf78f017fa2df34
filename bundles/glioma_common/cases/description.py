"""What an nnU-Net or Decathlon ``dataset.json`` says of its channels and labels."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glioma_common.cases.extras import NO_EXTRAS, Extras
from glioma_common.core.case import WHOLE_CASE, Case
from glioma_common.core.finding import FindingCode
from glioma_common.core.schemes import PARTS, scheme_of
from glioma_common.core.segments import part_by_name
from glioma_common.core.sequences import SEQUENCES, SKIP, Subset, is_sequence, parse_sequences
from glioma_common.errors import InputError
from glioma_common.storage.files import read_json


def parse_channels(channels: object, known: Subset = SEQUENCES) -> Subset | None:
    return None if channels is None else parse_sequences("channels", channels, (*known, SKIP))


@dataclass(frozen=True)
class Description:
    """What a data set says of itself: its channels in order, and its label scheme."""

    channels: tuple[str, ...] | None = None
    scheme: str | None = None
    describes_labels: bool = False
    skipped: tuple[str, ...] = ()  # the names of the channels that are no known sequence
    extras: Extras = NO_EXTRAS
    fault: str = ""  # why its file cannot be read

    def apply_to(self, case: Case) -> Case:
        """Give the case its scheme and findings. If the labels are described in unknown words, it gets no scheme."""
        if self.describes_labels and case.scheme_from != "list":
            case.scheme, case.scheme_from = self.scheme, "description"
        if self.skipped:
            message = f"The channel {', '.join(self.skipped)} was not used, because its name is not a known sequence."
            case.warn(FindingCode.UNUSED_CHANNEL, message)
        if self.fault:
            case.problems[WHOLE_CASE] = self.fault
        return case


def describe(content: Any, given: Description) -> Description:
    """Read the content of an nnU-Net or Decathlon ``dataset.json``. The channels that the user has ``given`` win."""
    if not isinstance(content, dict):
        return given
    labels, names = content.get("labels"), content.get("channel_names", content.get("modality"))
    if isinstance(labels, dict):
        given = replace(given, scheme=_described_scheme(labels), describes_labels=True)
    if given.channels or not isinstance(names, dict) or names.keys() != {str(index) for index in range(len(names))}:
        return given
    roles = [(name, given.extras.read_name(name).role) for name in (str(names[key]) for key in sorted(names, key=int))]
    channels = tuple(str(role) if is_sequence(role) else SKIP for _, role in roles)
    skipped = tuple(name for name, role in roles if not is_sequence(role))
    return replace(given, channels=channels, skipped=skipped) if len(skipped) < len(roles) else given


def description_near(folder: Path, root: Path, given: Description) -> Description:
    """Read the nearest ``dataset.json`` from ``folder`` up to ``root``, or beside a root such as ``imagesTr``."""
    top = root.parent if root.name.lower().startswith("images") else root
    files = (home / "dataset.json" for home in (folder, *folder.parents) if home.is_relative_to(top))
    try:
        return next((describe(read_json(file), given) for file in files if file.is_file()), given)
    except InputError as error:
        return replace(given, fault=str(error))


def _described_scheme(labels: dict[str, Any]) -> str | None:
    parts: dict[int, str] = {}
    for key, value in labels.items():
        name, numbers = (value, key) if key.isdigit() else (key, value)
        if str(name).lower() == "empty":  # nnU-Net's filler for BraTS's unused 3
            continue
        part = part_by_name(str(name))
        if part is None or not re.search(r"\d", str(numbers)):
            return None
        # Regions overlap, and a value belongs to the innermost that lists it.
        for number in map(int, re.findall(r"\d+", str(numbers))):
            parts[number] = max(part, parts.get(number, part), key=list(PARTS).index)
    return scheme_of(parts)
