"""Which part of a tumour a named segment is."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from glioma_common.core.labels import BACKGROUND, CAVITY, CORE, ENHANCING, OEDEMA, LabelMap
from glioma_common.core.schemes import PARTS
from glioma_common.errors import InputError, one_of

_PARTS = {**PARTS, "whole": OEDEMA, "edema": OEDEMA}
_NECROSIS = r"(?:non|not|un) ?enh(?:ancing|anced)?|ne[ck]ro(?:sis|tic|se)|ncr|netc?"
_FILLERS = re.compile(
    r"\b(?:tumou?r(?:al)?|glioma|lesion|region|part|component|tissue|area|volume|label|mask|seg\w*|estimate|and|or|gd"
    r"|contrast|peritumou?ral|surrounding|residual|hyperintens\w+|abnormality|invaded|rim|t2|left|right|\d+"
    r"|(?:pre|post) ?(?:resection|op\w*))\b"
)
_MEANINGS = {  # of all that is left of a name, so that "whole brain" or "enhancing without necrosis" is not misread
    r"background|ventricles?|(?:whole )?brain|cerebrum": BACKGROUND,
    r"(?:(?:resection|surgical) )?cavity(?: rc)?|rc": CAVITY,
    r"(?:(?:non ?enhancing )?flair|snfh|o?edema(?:tous)?|ödem|whole|ed|wt| )+": OEDEMA,
    rf"(?:{_NECROSIS}|core|cyst(?:ic)?|tc|cc| )+": CORE,
    r"(?:enh(?:ancing|anced|ancement)?|et| )+(?: core)?": ENHANCING,  # BraTS once called it the enhancing core
}


def label_by_name(name: str) -> int | None:
    """Return the label that a label's or a segment's name states beyond doubt."""
    words = " ".join(_FILLERS.sub(" ", re.sub(r"[\W_]+", " ", name.casefold())).split())
    return next((label for pattern, label in _MEANINGS.items() if re.fullmatch(pattern, words)), None)


def parse_segments(value: object) -> dict[str, int]:
    """Read the setting ``segments``, such as ``Glioma=whole,Segment_2=enhancing``."""
    if value is None:
        return {}
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = re.findall(r"([^=]+)=\s*(\w+)\s*(?:[,;]|$)", str(value))
        if not pairs or len(pairs) != str(value).count("="):
            raise InputError(f"--segments must look like 'Glioma=whole,Segment_2=enhancing', not '{value}'.")
    return {_plain(str(name)): _PARTS[one_of("segments", part, _PARTS)] for name, part in pairs}


def segment_labels(
    masks: np.ndarray, segments: Sequence[Sequence[str]], given: Mapping[str, int], path: object
) -> LabelMap[np.ndarray]:
    """Merge ``masks`` ``(X, Y, Z, segments)`` into labels. A segment is known by its name, or else by its code."""
    layers, unknown = [], []
    for names, mask in zip(segments, np.moveaxis(masks, 3, 0), strict=True):
        label = _label(names, given)
        if label is None and mask.any():
            unknown.append(names[0])
        elif label:
            # Necrosis is often drawn on top of a filled outline of the enhancing rim.
            layers.append((label == CORE and bool(re.search(r"necro|nekro|ncr", _plain(names[0]))), label, mask))
    if unknown:
        example = ",".join(f"{name}=whole" for name in unknown)
        raise InputError(
            f"Nothing says which part of a tumour the segment {', '.join(map(repr, unknown))} in {path} is. Give "
            f'--segments "{example}", with whole, oedema, core, enhancing or ignore for each.',
            path,
        )
    labels = np.zeros(masks.shape[:3], np.uint8)
    for _, label, mask in sorted(layers, key=lambda layer: layer[:2]):
        labels[mask != 0] = label
    return LabelMap(labels)


def describe_segments(segments: Sequence[Sequence[str]], given: Mapping[str, int]) -> str:
    parts = ((names[0], _label(names, given)) for names in segments)
    return ", ".join(f"'{name}' as {list(PARTS)[label] if label else 'no tumour'}" for name, label in parts)


def _label(names: Sequence[str], given: Mapping[str, int]) -> int | None:
    stated = (given.get(_plain(names[0])), *map(label_by_name, names))
    return next((label for label in stated if label is not None), None)


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()
