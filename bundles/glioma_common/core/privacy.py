"""Finding a patient's name and birth date in other text, in whichever script and spelling."""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby, permutations

from anyascii import anyascii

# What anonymisers write in the place of a name or an ID.
PLACEHOLDER = re.compile(r"|anon(ymi[sz]ed|ymous)?|unknown|none|n/?a|removed|patient|id|[0x_ -]+", re.IGNORECASE)
_NO_NAMES = re.compile(r"anon\w*|unknown|none|removed|patient|subject|name|x+|mrs?|ms|dr|md|jr", re.IGNORECASE)
_SHORT = 3  # letters
_WORD_START = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z]))"  # also inside LiWei
_WORD_END = r"(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z]))"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LAST_DUMMY_DATE, _DUMMY_DATE = "19010101", "20000101"


def name_hash(name: str) -> str:
    """Return what stands for a case's former name, which may be a patient ID. A hash is returned as it is.

    The review page computes it too. No case's name has a colon, so the two cannot be confused.
    """
    return name if name.startswith("crc32:") else f"crc32:{zlib.crc32(name.encode(errors='replace'))}"


def name_words(name: str, patient_id: str) -> set[str]:
    """Return the words to hide of a DICOM patient name. A short word is also joined to the others, as in LiWei.

    A pseudonym is not hidden if the patient ID repeats it.
    """
    found = set()
    for spelling in name.split("="):
        words = [word for word in _words(spelling) if not _NO_NAMES.fullmatch(word)]
        found |= {word for word in words if len(word) > 1 or _is_syllable(word)}
        found |= {word[0] for word in words if unicodedata.name(word[0], "").startswith("CJK")}  # the family's name
        if found.intersection(words):
            pairs = (pair for pair in permutations(words[:3], 2) if min(len(anyascii(word)) for word in pair) <= _SHORT)
            found |= {first.title() + second.title() for first, second in pairs}
    if _is_pseudonym(name, patient_id):
        return {word for word in found if redact(patient_id, [word]) == patient_id}
    return found


def _is_pseudonym(name: str, patient_id: str) -> bool:
    """Tell a code such as GBM^017, or one word that is also the ID, from a person's name."""
    if not name.isascii() or sum(bool(re.fullmatch(r"\D+", part)) for part in name.split("^")) > 1:
        return False
    words = [word.lower() for word in _words(name) if len(word) > 1]
    if re.search(r"\d", name):
        return len(words) < 2 or all(word in patient_id.lower() for word in words)
    return len(words) < 2 and _words(name.lower()) == _words(patient_id.lower()) and not re.search(r"\d", patient_id)


def _words(text: str) -> list[str]:
    """Split into words. A regular expression would not count vowel signs, as in Thai and Hindi, as letters."""
    runs = groupby(_composed(text), lambda letter: unicodedata.category(letter)[0] in "LM")
    return ["".join(run) for is_word, run in runs if is_word]


def _composed(text: str) -> str:
    """Join each letter and its marks. Half-width katakana, which is usual in DICOM, needs the full width for that."""
    return unicodedata.normalize("NFC", re.sub("[ｦ-ﾟ]+", lambda run: unicodedata.normalize("NFKC", run[0]), text))


def _is_syllable(letter: str) -> bool:
    return unicodedata.east_asian_width(letter) == "W"


def redact(text: str, identifiers: Iterable[str]) -> str:
    """Blank out the identifiers. A short one counts only as a whole word, since it is part of so many others."""
    text = _composed(text)
    spelt = [anyascii(letter) for letter in text]
    latin, origins = "".join(spelt), [index for index, letters in enumerate(spelt) for _ in letters]
    hidden: set[int] = set()
    for word in identifiers:
        spans = [(origins[found.start()], origins[found.end() - 1] + 1) for found in _pattern(word).finditer(latin)]
        if not word.isascii():  # other scripts may have no spaces between words
            spans += [found.span() for found in re.finditer(re.escape(word), text, re.IGNORECASE)]
        hidden.update(index for span in spans for index in range(*span))
    runs = groupby(enumerate(text), lambda item: item[0] in hidden)
    return "".join("…" if is_hidden else "".join(letter for _, letter in run) for is_hidden, run in runs)


@lru_cache(maxsize=2**14)
def _pattern(word: str) -> re.Pattern[str]:
    """Match the word in text that was put into Latin letters."""
    if date := re.fullmatch(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)", word):
        return re.compile(_any_date(*date.groups()), re.IGNORECASE)
    if date := re.fullmatch(r"([0-3]?\d)\D?([0-3]?\d)\D?((?:19|20)?\d\d)", word) if len(word) > 7 else None:
        first, second, year = date.groups()
        return re.compile(_any_date(year, *sorted((first.zfill(2), second.zfill(2)))), re.IGNORECASE)
    latin = re.sub(r"[\W_]", "", anyascii(word))
    if len(latin) < 2:
        return re.compile("(?!)")
    # Chinese gives a capital to each syllable, and there may be a space before it.
    is_name = word.isalpha() or not word.isascii()
    parts = re.split(r"(?<=[a-z])(?=[A-Z])", latin) if is_name else re.split(r"[\W_]+", word)
    letters = r"[\W_]?".join(map(_any_spelling, parts))
    start, end = _WORD_START if len(parts[0]) <= _SHORT else "", _WORD_END if len(parts[-1]) <= _SHORT else ""
    return re.compile(f"{start}(?i:{letters}){end}")


def _any_spelling(word: str) -> str:
    """Match Müller, Muller and Mueller alike, and the usual ways to write Åse, Юрий or Михаил in Latin letters."""
    variants = {"a": "a[ae]?", "o": "oe?", "u": "ue?"}
    if len(word) <= _SHORT:
        return "".join(variants.get(letter, letter) for letter in word.lower())
    variants |= dict.fromkeys("ijy", "[ijy]{1,2}") | dict.fromkeys("vw", "[vw]") | {"h": "[kc]?h"}
    variants |= dict.fromkeys(("ou", "oy"), "o[uy]")  # Greek's ου
    simple = re.sub(r"(?<=[aou])e|(?<=a)a|(?<=[ijy])[ijy]|[kc](?=h)", "", word.lower())
    sounds = re.findall("o[uy]|.", simple if len(simple) > _SHORT else word.lower())
    return "'?".join(variants.get(sound, sound) for sound in sounds)


def _any_date(year: str, month: str, day: str) -> str:
    """Match the parts in any usual order, with or without the century and zeros, and the month as any word."""
    # Without its century, an anonymiser's date would be found in serial numbers such as 000101.
    is_dummy = len(year) == 4 and (year + month + day <= _LAST_DUMMY_DATE or year + month + day == _DUMMY_DATE)
    y = year if is_dummy else f"(?:{year[:-2] or '19|20'})?{year[-2:]}"
    m, d = (f"0?{int(number)}" for number in (month, day))
    gap = r"(?:[\W_]{1,2}|[a-z]{2,5} ?)"
    word = r"[\W_]*(?:[a-z]{1,12}[\W_]+){0,3}[a-z]{1,12}[\W_]*"
    ordinal = "[a-z]{0,2}"
    named = rf"(?:{_MONTHS[min(int(month), 12) - 1]})[a-z]*[\W_]*"
    together = [y + month + day, day + month + y, month + day + y]
    apart = [gap.join(order) for order in ((y, m, d), (d, m, y), (m, d, y))]
    apart += [
        f"(?:(?<![a-z]){d}|{day}){word}{y}",
        year + word + d,
        y + r"[\W_]*" + named + d,
        named + d + ordinal + r"[\W_]*" + y,
    ]
    return rf"(?<!\d)(?:{'|'.join(apart)})(?!\d)|{'|'.join(together)}"
