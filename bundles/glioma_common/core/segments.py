"""Which part of a tumour a named segment is."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from glioma_common.core.case import Case
from glioma_common.core.labels import LabelMap
from glioma_common.core.schemes import ONE_REGION, PARTS, regions_outlined
from glioma_common.errors import InputError, one_of

_NECROSIS = r"(?:non|not|un) ?enh(?:ancing|anced)?|ne[ck]ro(?:sis|tic|se)|ncr|netc?"
_FILLERS = re.compile(
    r"\b(?:tumou?r(?:al)?|glioma|lesion|region|part|component|tissue|area|volume|label|mask|seg\w*|estimate|and|or|gd"
    r"|contrast|peritumou?ral|surrounding|residual|hyperintens\w+|abnormality|invaded|rim|t2|left|right|\d+"
    r"|(?:pre|post) ?(?:resection|op\w*))\b"
)
_MEANINGS = {  # each must match the whole name, so that "whole brain" or "enhancing without necrosis" is not misread
    "ignore": r"background|ventricles?|(?:whole )?brain|cerebrum",
    "cavity": r"(?:(?:resection|surgical) )?cavity(?: rc)?|rc",
    "whole": r"(?:whole|wt|flair| )+",
    "oedema": r"(?:(?:non ?enhancing )?flair|snfh|o?edema(?:tous)?|ödem|whole|ed| )+",
    "core": r"(?:core|tc| )+",
    "necrosis": rf"(?:{_NECROSIS}|core|cyst(?:ic)?|tc|cc| )+",
    "enhancing": r"(?:enh(?:ancing|anced|ancement)?|et| )+(?: core)?",  # BraTS once called it the enhancing core
}


def part_by_name(name: str) -> str | None:
    """Return the part that a label's or a segment's name states beyond doubt."""
    words = " ".join(_FILLERS.sub(" ", re.sub(r"[\W_]+", " ", name.casefold())).split())
    return next((part for part, pattern in _MEANINGS.items() if re.fullmatch(pattern, words)), None)


def parse_segments(value: object) -> dict[str, str]:
    """Read the setting ``segments``, such as ``Glioma=whole,Segment_2=enhancing``."""
    if value is None:
        return {}
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = re.findall(r"([^=]+)=\s*(\w+)\s*(?:[,;]|$)", str(value))
        if not pairs or len(pairs) != str(value).count("="):
            raise InputError(f"--segments must look like 'Glioma=whole,Segment_2=enhancing', not '{value}'.")
    spelt = ((str(name), re.sub("(?i)^edema", "oedema", str(part))) for name, part in pairs)
    return {_plain(name): one_of("segments", part, PARTS) for name, part in spelt}


def segment_parts(
    masks: np.ndarray, segments: Sequence[Sequence[str]], case: Case, path: object, is_label_map: bool
) -> list[str]:
    """Tell which part each of ``masks`` ``(X, Y, Z, segments)`` is: as the user says, else by name, else by code."""
    parts = [
        case.segments.get(_plain(names[0])) or next(filter(None, map(part_by_name, names)), None) for names in segments
    ]
    tumour = [index for index, part in enumerate(parts) if part not in ("ignore", "cavity")]
    if is_label_map and len(tumour) == 1:
        # It is a binary map. The setting is for all cases, so a segment's name wins if it states a region.
        if case.scheme_from == "list" and case.scheme in ONE_REGION:
            parts[tumour[0]] = case.scheme
        elif case.binary_kind and parts[tumour[0]] not in ONE_REGION:
            parts[tumour[0]] = case.binary_kind
    if unknown := [names[0] for index, names in enumerate(segments) if not parts[index] and masks[..., index].any()]:
        example = ",".join(f"{name}=whole" for name in unknown)
        raise InputError(
            f"It is not clear which part of the tumour the segment {', '.join(map(repr, unknown))} in {path} is. "
            f'Say it with --segments "{example}". Each segment can be one of: {", ".join(PARTS)}.',
            path,
        )
    return [part or "ignore" for part in parts]


def merge_segments(masks: np.ndarray, segments: Sequence[Sequence[str]], parts: Sequence[str]) -> LabelMap[np.ndarray]:
    """Where segments overlap, the inner part wins."""

    def place(index: int) -> tuple[bool, int]:
        # Necrosis and cavities are often drawn on top of a filled outline of the enhancing rim.
        label, name = PARTS[parts[index]], _plain(segments[index][0])
        is_necrosis = label == PARTS["necrosis"] and bool(re.search("ne[ck]ro|ncr", name))
        return is_necrosis or parts[index] == "cavity", label

    labels = np.zeros(masks.shape[:3], np.uint8)
    for index in sorted((index for index, part in enumerate(parts) if part != "ignore"), key=place):
        labels[masks[..., index] != 0] = PARTS[parts[index]]
    return LabelMap(labels, regions_outlined(parts))


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()
