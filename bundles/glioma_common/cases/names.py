"""What a file's name says that it is."""

import re
from dataclasses import dataclass
from pathlib import Path

from glioma_common.core.case import BRAIN_MASK, LABEL

AMBIGUOUS = "ambiguous"


def words(pattern: str) -> re.Pattern[str]:
    """Compile a pattern of whole words, in which a space stands for any separators or none."""
    return re.compile(rf"(?<![^\W_])(?:{pattern.replace(' ', r'[^a-z0-9]*')})(?![^\W_])", re.IGNORECASE)


_WEIGHTED = "(?: w(?:i|eighted)?)?"
_AGENT = (
    r"(?:contrast(?:e| enhanced)?|con|gd|gad|gado[a-z]*|gadavist|dotarem|multihance|prohance|magnevist"
    r"|clariscan|omniscan|optimark|artirem|dotagraf|elucirem|vueway|cyclolux|primovist|eovist"
    r"|km|(?<!\d\d.)(?<!\d\d)cm|mdc|ce|增强|造影)\d?"
)
_BRAIN_MASK = words(r"(?:brain|bet) mask|mask brain")
_LABEL = words("(?:(?:tumou?r|lesion) )?(?:d?seg|segm|segmentations?|labels?)|(?:brain )?(?:tumou?r|lesion) mask|truth")
OTHER_IMAGE = words(
    r"masks?|roi\d*|t[12] (?:star|map|rho)w?|t2\*|t2 (?:gre|ffe)|hemo|adc|dwi|swi|phase|subtraction|sub$"
    r"|mip|minip|pred(?:iction)?|pve|synthseg|(?<=_)(?:ph|phmag|real|imaginary|i\d{5})$"  # dcm2niix's endings
    r"|^(?:i?y|biasfield)(?=_)"  # SPM's fields
)
_CAPTK_FLAIR = "fl(?=_(?:to_sri|raw|rai))|^fl$"
_SEQUENCES = {  # the longer spellings come first, and use up their words
    "flair": words(
        rf"(?:t2{_WEIGHTED} )?(?:(?:[23]d)?flair(?:[23]d)?|tirm|dark fluid|da fl)|t2(?:{_WEIGHTED} )?f|{_CAPTK_FLAIR}"
    ),
    "t1c": words(f"t1{_WEIGHTED} (?:c|{_AGENT}|post {_AGENT})|(?:c|ce|gd)t1w?|t1w?post"),
    "t1": words(f"(?:[23]d)?t1{_WEIGHTED}(?:n|pre)?"),
    "t2": words(f"(?:[23]d)?t2{_WEIGHTED}"),
}
_NO_CONTRAST = words(
    "(?:pre|before|non?|without|wo|w o|sans|ohne|sin|senza|sem|zonder|vor|voor|avant|antes|prima)"
    f"(?: de| del)? (?:{_AGENT}|c)"
    "|ce (?:none?|no|pre)|unenhanced|non enhanced"
    r"|(?:c|gd)-|(?<=\s-)c$"
)
_CONTRAST = words(f"(?:(?:post|after|with|mit|nach|con|com|avec) )?{_AGENT}(?: {_AGENT})?|enh(?:anced)?|post c")
_TRAILING_C = words("c$")
_PLUS_C = re.compile(r"\+\s*c(?![^\W_])|(?<![^\W_])c\s*\+", re.IGNORECASE)
_POST = words(r"post\d?(?! (?:op|treat|surg|rt|radi|resect|ther|proc|biop|chemo))")
_PROTOCOL = words(
    "ax|axial|tra|sag|sagittal|cor|coronal|[23]d|iso|mprage|mpr|spgr|fspgr|bravo|tse|fse|se|space|cube|fs|native"
    "|brain|bet|ss|stripped|skull stripped|masked|reg|registered|coreg|n4|norm|resampled|img|image|mri?"
    r"|skull strip|unstripped|bias(?: corr(?:ected)?)?|raw|rai|(?:to )?sri(?:24)?|nifti|repeat|run \d+"
    r"|(?<=_)(?:e\d|eq 1|tilt 1|crop 1)"
)
_RUN_TOGETHER = re.compile(r"(?:(?<=Ax)|(?<=Sag)|(?<=Cor)|(?<=AX)|(?<=SAG)|(?<=COR))(?:T[12]W?|FLAIR)")
_T1_PROTOCOL = words("mp rage|f?spgr|bravo")
_SCANNER = words("ax|axial|tra|sag|sagittal|cor|coronal|[23]d|mprage|mpr|f?spgr|bravo|[tf]?se|tfe|space|cube|tirm?")
_COPY = re.compile(r"\(\d\)$")
# SPM's resliced, warped and corrected images, and Philips's kinds of reconstruction.
_PREFIX = re.compile(r"(?<![^\W_])(?:[wrm]{1,3}|[sed])(?=(?i:t[12](?!\d)|flair))")
_PRE = words("pre(?! (?:op|treat|surg))")
_NATIVE = words("nativ|native|plain")
_BIDS_IDENTITY = re.compile(r"(?:^|_)(?:sub|ses)-[a-z0-9]+(?:-\d+)*(?=_)", re.IGNORECASE)
_BIDS_SPACE = re.compile(r"_space-[a-z0-9]+(?=_)", re.IGNORECASE)


@dataclass(frozen=True)
class Reading:
    """A name's role (``None`` if it has none), and the words that are left to tell cases apart."""

    role: str | None
    rest: str

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(re.findall(r"[^\W_]+", _PROTOCOL.sub(" ", _COPY.sub("", f"_{self.rest}")).casefold()))


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def has_scanner_words(name: str) -> bool:
    return bool(_SCANNER.search(_RUN_TOGETHER.sub(r"_\g<0>", name)))


def read_name(name: str, case_name: str = "") -> Reading:
    """Read a file's stem. Words of a leading ``case_name`` say nothing: patient CT1's files are not all T1c."""
    if case_name and re.match(rf"{re.escape(case_name)}[\W_]", name, re.IGNORECASE):
        reading = read_name(name[len(case_name) :])
        if reading.role is not None:
            return Reading(reading.role, tidy(f"{name[: len(case_name)]}_{reading.rest}"))
    identity = "".join(_BIDS_IDENTITY.findall(name))
    bare = _BIDS_SPACE.sub("", _BIDS_IDENTITY.sub("", name))
    role, rest = _find_role(bare)
    if role is None and _PREFIX.search(bare):
        role, rest = _find_role(_PREFIX.sub("", bare))
    if role is None and (parted := _T1_PROTOCOL.sub("T1_mprage", _RUN_TOGETHER.sub(r"_\g<0>_", bare))) != bare:
        role, rest = _find_role(parted)
    return Reading(role, tidy(f"{identity}_{rest}"))


def _find_role(name: str) -> tuple[str | None, str]:
    rest, plain = _NO_CONTRAST.subn("_", name)
    rest, plus_c = _PLUS_C.subn("_", rest)
    found = set()
    for sequence, pattern in _SEQUENCES.items():
        rest, count = pattern.subn("\0", rest)
        if count:
            found.add(sequence)
    for role, pattern in ((BRAIN_MASK, _BRAIN_MASK), (LABEL, _LABEL)):
        if pattern.search(rest):
            return role, pattern.sub("_", rest)
    if not found or OTHER_IMAGE.search(name):
        return None, name
    before, _, after = rest.partition("\0")
    before, contrast_before = _CONTRAST.subn("_", before)
    after, contrast_after = _CONTRAST.subn("_", after)
    if found >= {"flair", "t2"}:  # t2_tse_flair
        found.remove("t2")
    if found <= {"t1", "t1c"}:
        after, post = _POST.subn("_", _TRAILING_C.sub("post", after))
        after, pre = _PRE.subn("_", after)
        contrast = "t1c" in found or plus_c or contrast_before or contrast_after or post
        found = {"t1c" if contrast else "t1"}
        # post_T1 may be after surgery or after contrast.
        if (contrast and (plain or pre)) or (not contrast and not plain and _POST.search(before)):
            return AMBIGUOUS, f"{before}_{after}"
    return found.pop() if len(found) == 1 else AMBIGUOUS, f"{before}_{after}"


def states_contrast(description: str) -> bool | None:
    """Tell whether the description of a T1-weighted series says with contrast, or without, or neither."""
    rest, without = _NO_CONTRAST.subn("_", description)
    signs = (_PLUS_C, _CONTRAST, _POST, _TRAILING_C, _SEQUENCES["t1c"])
    given = any(sign.search(rest.strip()) for sign in signs)
    without += bool(_PRE.search(rest) or _NATIVE.search(rest))
    return None if given == bool(without) else given


def tidy(text: str) -> str:
    return re.sub(r"[-_. ]*[\0_][-_. \0]*", "_", text).strip("-_. ")
