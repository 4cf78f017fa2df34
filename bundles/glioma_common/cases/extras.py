"""Sequences beyond the four. They are looked for only where a model knows them, or is to learn them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from glioma_common.cases.names import OTHER_IMAGE, Reading, read_name, tidy, words
from glioma_common.core.sequences import SEQUENCES, Subset, channels_for, in_order, is_sequence
from glioma_common.errors import InputError, nearest

_OUTLINE = words(r"masks?|roi\d*")
_REGISTERED_TO = words(r"(?:(?:co)?reg(?:istered)?(?: to)?|to|in)[\W_]+([^\W_]+)(?: space)?$")
# Columns of a list, and arguments of a Python call.
_TAKEN = {"case", "id", "patient", "subject", "date", "visit", "split", "image", "mask", "mean", "device", "engine"}


@dataclass(frozen=True)
class Extras:
    """The extra sequences: for each one's name, the words that a DICOM series of it has in its description."""

    descriptions: Mapping[str, str] = field(default_factory=dict)

    @property
    def channels(self) -> Subset:
        return channels_for(self.descriptions)

    def read_name(self, name: str, case_name: str = "") -> Reading:
        """Read a file's stem as :func:`read_name` does, but know the extra sequences too. The last one named counts."""
        plain = read_name(name, case_name)
        if not self.descriptions:
            return plain
        own = re.sub(rf"^{re.escape(case_name)}(?=[\W_])", "", name, flags=re.IGNORECASE) if case_name else name
        target = _REGISTERED_TO.search(own)
        if target and (read_name(target[1]).role or target[1].lower() in self.descriptions):
            name, own = name.removesuffix(own) + own[: target.start()], own[: target.start()]
            plain = read_name(name, case_name)
        longest_first = sorted(self.descriptions, key=len, reverse=True)
        found = [(match.end(), extra) for extra in longest_first for match in as_words(extra).finditer(own)]
        if not found or (plain.role and not is_sequence(plain.role)) or _OUTLINE.search(own):
            return plain
        end, role = max(found, key=lambda each: each[0])
        if read_name(own[end:]).role or OTHER_IMAGE.search(own[end:]):  # the patient PET_1's FLAIR, or SWI's phase
            return plain
        rest = own
        for extra in longest_first:
            rest = as_words(extra).sub("_", rest)
        return Reading(role, tidy(name.removesuffix(own) + rest))


NO_EXTRAS = Extras()


def as_words(text: str) -> re.Pattern[str]:
    """Match ``text`` as whole words, in any letter case and with any separators between them."""
    return words(" ".join(map(re.escape, re.findall(r"[^\W_]+|[*+]", text))))


def check_extra_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]+([-_][^\W_]+)*", name) or name.isdigit():
        raise InputError(f"--stages: '{name}' cannot name a sequence. Use letters and digits, such as adc.")
    if name in _TAKEN or not is_sequence(name) or read_name(name).role not in (None, *SEQUENCES):
        raise InputError(f"--stages: '{name}' has another meaning in a list or a file's name. Choose another name.")
    if (reading := read_name(name)).role and not reading.key:
        raise InputError(f"--stages: '{name}' is a name for {reading.role}. Use that, or choose another name.")
    return name


def find_extras(
    sequences: Iterable[str], series_descriptions: object = None, stored: Mapping[str, str] | None = None
) -> Extras:
    """Describe the extra ones among ``sequences``: as the setting says, else as ``stored``, else by their names."""
    names = in_order(set(sequences).difference(SEQUENCES))
    given = {} if series_descriptions is None else _read_descriptions(series_descriptions)
    for name in given.keys() - names:
        known = f"Choose from: {', '.join(names)}." if names else "This model has none. Use --series_roles."
        raise InputError(f"--series_descriptions: '{name}' is not an extra sequence.{nearest(name, names)} {known}")
    return Extras({name: given.get(name) or (stored or {}).get(name, name) for name in names})


def _read_descriptions(value: object) -> dict[str, str]:
    if isinstance(value, Mapping):
        pairs = [(str(name), str(text)) for name, text in value.items()]
    else:
        before, *parts = re.split(r"(?:^|[,;])\s*([\w-]+)\s*=", str(value))
        pairs = [] if before.strip() else list(zip(parts[::2], parts[1::2], strict=True))
    if not pairs or not all(re.search(r"[^\W_]", text) for _, text in pairs):
        raise InputError(f"--series_descriptions must look like 'adc=Apparent Diffusion,swi=SWI', not '{value}'.")
    return {name.lower(): text.strip() for name, text in pairs}
