"""The four MRI sequences and their subsets."""

import re
from collections.abc import Iterable
from itertools import combinations

from glioma_common.errors import InputError, one_of

Subset = tuple[str, ...]

SEQUENCES: Subset = ("flair", "t1", "t1c", "t2")
SUBSETS: tuple[Subset, ...] = tuple(subset for size in range(1, 5) for subset in combinations(SEQUENCES, size))
DISPLAY_NAMES = {"flair": "FLAIR", "t1": "T1", "t1c": "T1c", "t2": "T2"}
_OTHER_SPELLINGS = {"t1ce": "t1c", "t1gd": "t1c", "t1n": "t1", "t1w": "t1", "t2w": "t2", "t2f": "flair"}


def in_order(sequences: Iterable[str]) -> Subset:
    """Return the sequences in channel order, each once."""
    return tuple(sorted(set(sequences), key=SEQUENCES.index))


def subset_name(sequences: Iterable[str]) -> str:
    return "+".join(in_order(sequences))


def subsets_of(sequences: Iterable[str]) -> list[Subset]:
    available = set(sequences)
    return [subset for subset in SUBSETS if available.issuperset(subset)]


def parse_sequences(key: str, value: object, *, also: Subset = ()) -> Subset:
    """Read a setting such as ``flair,t2``, keeping its order. ``None`` is all four; ``also`` are further words."""
    if value is None:
        return SEQUENCES
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    words = re.findall(r"[^\s,+;\[\]]+", text.lower())
    sequences = tuple(one_of(key, _OTHER_SPELLINGS.get(word, word), SEQUENCES + also) for word in words)
    if not sequences or any(sequences.count(sequence) > 1 for sequence in SEQUENCES):
        raise InputError(f"--{key} must name one or more of {', '.join(SEQUENCES)}, each once, not '{text}'.")
    return sequences
