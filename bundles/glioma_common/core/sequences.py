"""The four MRI sequences, any extra ones that a model has learnt, and their subsets."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

from glioma_common.errors import InputError, one_of

Subset = tuple[str, ...]

SEQUENCES: Subset = ("flair", "t1", "t1c", "t2")
SUBSETS: tuple[Subset, ...] = tuple(subset for size in range(1, 5) for subset in combinations(SEQUENCES, size))
SKIP = "skip"  # a channel that is not used
_DISPLAY_NAMES = {"t1c": "T1c"}
_OTHER_SPELLINGS = {"t1ce": "t1c", "t1gd": "t1c", "t1n": "t1", "t1w": "t1", "t2w": "t2", "t2f": "flair"}
_OTHER_ROLES = re.compile(rf"label|brain_mask|prediction|ambiguous|{SKIP}\d*|.*#\d+")  # t1c#2 is a reserve


def is_sequence(role: str | None) -> bool:
    """Tell a sequence's name from the other roles that a file can have."""
    return role is not None and not _OTHER_ROLES.fullmatch(role)


def display_name(sequence: str) -> str:
    return _DISPLAY_NAMES.get(sequence, sequence.upper())


def display_names(sequences: Iterable[str]) -> str:
    return " + ".join(map(display_name, sequences))


def in_order(sequences: Iterable[str], first: Sequence[str] = SEQUENCES) -> Subset:
    """Return the sequences, each once: those of ``first`` in its order, and then the others by name."""
    present = set(sequences)
    return (*(sequence for sequence in first if sequence in present), *sorted(present.difference(first)))


def channels_for(sequences: Iterable[str]) -> Subset:
    """Return the channels of a prepared image: always the four, and then the extra ones among ``sequences``."""
    return in_order([*SEQUENCES, *sequences])


def subset_name(sequences: Iterable[str]) -> str:
    return "+".join(in_order(sequences))


def subsets_of(sequences: Iterable[str]) -> list[Subset]:
    """Return every subset or, of more than four sequences, each alone, all but one, and all."""
    every = in_order(sequences)
    sizes = range(1, 5) if len(every) <= len(SEQUENCES) else (1, len(every) - 1, len(every))
    return [subset for size in sizes for subset in combinations(every, size)]


def in_table_order(subsets: Iterable[Subset]) -> list[Subset]:
    """Return the subsets, each once, with the smallest first."""
    distinct = set(subsets)
    channels = channels_for(sequence for subset in distinct for sequence in subset)
    return sorted(distinct, key=lambda subset: (len(subset), [channels.index(sequence) for sequence in subset]))


def sequence_words(value: object) -> Subset:
    """Split a setting such as ``flair,T1ce``, and spell the four sequences in one way."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return tuple(_OTHER_SPELLINGS.get(word, word) for word in re.findall(r"[^\s,+;\[\]]+", text.lower()))


def parse_sequences(key: str, value: object, known: Subset = SEQUENCES) -> Subset:
    """Read a setting that names some of the ``known`` sequences, keeping its order. ``None`` is all of them."""
    if value is None:
        return known
    sequences = tuple(one_of(key, word, known) for word in sequence_words(value))
    if not sequences or any(sequences.count(sequence) > 1 for sequence in filter(is_sequence, known)):
        names = ", ".join(filter(is_sequence, known))
        raise InputError(f"--{key} must name one or more of {names}, each once, not '{','.join(sequences)}'.")
    return sequences
