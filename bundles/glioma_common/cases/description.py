"""What an nnU-Net or Decathlon ``dataset.json`` says of its channels and labels."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glioma_common.cases.names import read_name
from glioma_common.cases.schemes import scheme_by_name
from glioma_common.core.case import Case
from glioma_common.core.labels import scheme_of
from glioma_common.core.segments import depth_by_name
from glioma_common.core.sequences import SEQUENCES, parse_sequences
from glioma_common.storage.files import read_json

SKIP = "skip"  # a channel that is none of the four sequences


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
        """Give the case its scheme: labels that are described in unknown words are not guessed from their name."""
        case.scheme = self.scheme if self.describes_labels else scheme_by_name(case)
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
        if depth is None or not re.search(r"\d", str(numbers)):
            return None
        # Regions overlap, and a value belongs to the innermost that lists it.
        for number in map(int, re.findall(r"\d+", str(numbers))):
            depths[number] = max(depth, depths.get(number, 0))
    return scheme_of(depths)
