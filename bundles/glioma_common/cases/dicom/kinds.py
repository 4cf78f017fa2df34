"""What kind of image a series is, by its description, its image type and its timings."""

import re

from glioma_common.cases.names import read_name, words
from glioma_common.core.case import LABEL, SeriesUse
from glioma_common.core.series import Series
from glioma_common.errors import InputError
from glioma_common.formats.dicom.stack import arrange
from pydicom.uid import UID, SegmentationStorage

WHOLE_HEAD_MM = 110
PHILIPS_REFORMAT = "PROJECTION IMAGE"  # the image type of its reformats, as well as of its projections

# What is passed over: the terms of the image type or the scanning sequence, and the words of the description.
_OTHER_KINDS = {
    "a localiser": ("LOCALIZER", r"locali[sz]er|loc|\w*scout|survey|3 ?pl(?:ane)?|calibration|cal|smartbrain"),
    "a screenshot": ("SCREEN SAVE|RGB|PALETTE COLOR|YBR.*", "screen (?:save|shot|capture)|report"),
    "diffusion": ("DIFFUSION|ADC|EADC|TRACEW|FA", r"[a-z]?(?:dwi|dti|adc)|diff(?:usion)?|trace|b\d{3,4}"),
    "perfusion": ("PERFUSION|ASL", "perf(?:usion)?|pwi|dsc|dce|p?c?asl|r?cb[fv]|mtt|ttp|dyn(?:amic)?"),
    "susceptibility-weighted": ("SWI|SW_.*|T2_STAR", r"swi|swip|swan|ven bold|t2 star|hemo|heme"),
    "a phase image": ("P|PHASE|PHASE MAP|P_[A-Z]+|R|REAL|I|IMAGINARY", r"pha|(?<!in.)phase"),
    "the fat or opposed-phase image of a Dixon set": ("FAT|F|OPP_PHASE|OUT_PHASE|OP", "opp|out phase|^fat(?=:)|f$"),
    "a subtraction": ("SUB|SUBTRACTION|SUBTRACTED", "sub(?! (?:mm|mill))|subtract(?:ion|ed)?|subtraktion"),
    "a projection": ("MIP.*|MNIP|MIN IP|PJN|COLLAPSE", "mip|minip"),
    "angiography": ("TOF|ANGIO", "tof|mra|mrv|angio(?:graphy)?|pca"),
    "an echo-planar mosaic": ("MOSAIC", "mosaic"),
    "echo-planar": ("EP|FMRI", "epi|ep 2d|bold|fmri"),
    "a map": ("T[12] MAP|T[12]_MAP|FIELD_MAP", "(?:t[12]|field|b[01]) map|inv[12]"),
    "another contrast": ("STIR", "stir|dir|psir|ciss|fiesta|bffe|trufi|flaws"),
}
_PATTERNS = {kind: (re.compile(terms), words(names)) for kind, (terms, names) in _OTHER_KINDS.items()}
# Images that are computed from a series, and keep its name in theirs.
_BY_PRODUCTS = [
    _PATTERNS["a projection"],
    (re.compile(PHILIPS_REFORMAT), _PATTERNS["a projection"][1]),
    _PATTERNS["a phase image"],
    (re.compile("ADC"), words("[de]?adc|apparent diff(?:usion)?")),
    (re.compile("EADC"), words("eadc|exp(?:onential)?")),
    (re.compile("FA"), words(r"(?:col )?fa(?![\W_]*\d)|fractional anisotropy")),
]
# Ordinary scans, such as one for navigation, may have these words too. Their slices are at most this many mm apart.
_LOOSE_WORDS = {words("loc"): 3.0, words("dyn(?:amic)?"): 6.5}
_COARSEST_PIXEL_MM = 1.3  # of an ordinary scan; localisers and perfusion give up detail for speed
_OTHER_PHASES = r"early|late|delay(?:ed)?|venous|equilibrium|[rlap][\W_]{0,2}[rlap]"  # of the agent, or of the encoding
_BODY = words(r"[ctl]? spine|spinal|cervical|lumbar|[hbl]ws|neck|abdomen|pelvis|chest|breast|prostate|knee|liver")
_HEAD = words("brain|head|cerebr(?:al|um)|kopf|skull")
_T1_PROTOCOL = words("mp rage|mpr|f?spgr|bravo|tfe|vibe|lava|thrive")
_PROTON_DENSITY = words("pdw?")


def spaced(description: str) -> str:
    """Separate the words that protocols run together, as in ``AxT2FLAIR`` or ``sT1W``."""
    return re.sub(r"t[12](?!\d)w?|flair|(?<=[a-z])[23]d", r" \g<0> ", description, flags=re.IGNORECASE)


def kind_of(series: Series) -> SeriesUse:
    """Propose the role ``flair``, ``t2``, ``label``, ``t1`` with or without contrast, or none."""
    if series.modality == "SEG" or series.sop_class.startswith(SegmentationStorage):
        return SeriesUse(series, LABEL, "A segmentation.")
    if other := _other_kind(series):
        return SeriesUse(series, None, f"It is {other}.")
    described, timed = _by_description(spaced(series.description)), _by_timings(series)
    # A description is of the whole protocol, and is typed by hand. These timings leave no doubt.
    overruled = (described, timed) in {("t2", "flair"), ("t2", "pd"), ("t2", "t2*"), ("flair", "t1"), ("pd", "t2")}
    role = timed if overruled or described is None else described
    timings = f"TR {series.repetition_ms:g} ms, TE {series.echo_ms:g} ms, TI {series.inversion_ms:g} ms"
    if role is None and (faulty := sorted(tag for tag in series.unreadable if "Time" in tag)):
        reason = f"The sequence of {series.name} is unknown, since its {' and '.join(faulty)} cannot be read."
        return SeriesUse(series, None, reason, is_faulty=True)
    if role is None:
        return SeriesUse(series, None, "Its description and its timings do not show which sequence it is.")
    reason = "its description" if role == described else f"its timings ({timings})"
    if role in ("pd", "t2*", "stir"):
        return SeriesUse(series, None, f"It is {'proton density' if role == 'pd' else role.upper()}, by {reason}.")
    return SeriesUse(series, role, f"{role.upper()} by {reason}.")


def is_by_product(series: Series, wanted: str) -> bool:
    """Tell a picture, a computed map or the other echo from the volume that the words ``wanted`` are about."""
    if series.modality != "MR" or _other_kind(series) in (
        "a localiser",
        "a screenshot",
        "not an image",
        "not of the head",
    ):
        return True
    if _PROTON_DENSITY.search(wanted) and _by_timings(series) == "t2":
        return True
    return any(
        (any(map(terms.fullmatch, series.technique)) or names.search(series.description)) and not names.search(wanted)
        for terms, names in _BY_PRODUCTS
    )


def _other_kind(series: Series) -> str | None:
    storage = UID(series.sop_class).name
    if "Secondary Capture" in storage:
        return "a screenshot"
    if series.modality in ("SR", "DOC"):
        return "a report"
    if not series.modality and storage == series.sop_class:
        return "of an unknown kind, since its Modality and SOPClassUID cannot be read"
    if series.modality != "MR":
        return f"{series.modality or storage}, not MR"
    if not all(series.shape) and series.slice_count < 2:
        return "not an image"
    # "T1 post perfusion" says when it was taken, and "for subtraction" what for.
    description = re.sub(
        r"(?i)(?<![a-z])(?:post|after|pre|for)[\W_]+(?:perf|dsc|dce|sub)[a-z]*", " ", spaced(series.description)
    )
    description = re.sub(rf"(?i)(?<![a-z])(?:{_OTHER_PHASES})[\W_]*phase", " ", description)
    for word, slice_mm in _LOOSE_WORDS.items():
        if word.search(description) and _by_description(description) and _is_one_fine_volume(series, slice_mm):
            description = word.sub(" ", description)
    for kind, (terms, names) in _PATTERNS.items():
        if any(map(terms.fullmatch, series.technique)) or names.search(description):
            return kind
    if series.b_value > 10:
        return "diffusion"
    if re.search(r"t2\s*\*", description, re.IGNORECASE):
        return "susceptibility-weighted"
    place = next((text for text in (description, series.body_part) if _HEAD.search(text) or _BODY.search(text)), "")
    return "not of the head" if _BODY.search(place) and not _HEAD.search(place) else None


def has_loose_word(series: Series) -> bool:
    """True if its name suggests a localiser or a dynamic scan, so that any other series of its sequence is safer."""
    return any(word.search(spaced(series.description)) for word in _LOOSE_WORDS)


def _is_one_fine_volume(series: Series, slice_mm: float) -> bool:
    """Tell whether it covers the whole head, at one time point, in as much detail as an ordinary scan."""
    try:
        grid = arrange(series).grid
    except InputError:
        return False
    *pixel_mm, spacing = grid.spacing
    return max(pixel_mm) <= _COARSEST_PIXEL_MM and spacing <= slice_mm and spacing * grid.shape[2] >= WHOLE_HEAD_MM


def _by_description(description: str) -> str | None:
    found = {read_name(word).role for word in re.findall(r"[^\W_]+", description) if word.lower() != "fl"}  # FLASH
    if found & {"t1", "t1c"}:  # T1 FLAIR is T1-weighted
        return None if "t2" in found else "t1"
    if "flair" in found or words("dark fluid|da fl").search(description):
        return "flair"
    if "t2" in found:
        return "t2"
    if _PROTON_DENSITY.search(description):
        return "pd"
    # MPR is Siemens's MPRAGE at the start of a name, and a reformat of anything at its end.
    return "t1" if _T1_PROTOCOL.search(re.sub(r"(?<=.{8})mpr(?!age).*", "", description.lower())) else None


def _by_timings(series: Series) -> str | None:
    echo, repetition, inversion = series.echo_ms, series.repetition_ms, series.inversion_ms
    if not echo or not repetition:
        by_contrast = {"FLUID_ATTENUATED": "flair", "T1": "t1", "T2": "t2", "PROTON_DENSITY": "pd"}
        return next((role for term, role in by_contrast.items() if term in series.technique), None)
    if inversion >= 1400 and echo >= 60:
        return "flair"
    if 50 < inversion < 350 and echo >= 20:
        return "stir"
    if "GR" in series.technique and "SE" not in series.technique:
        return "t2*" if echo >= 12 else "t1"
    if echo >= 60:
        return "t2" if repetition >= 1000 else None
    if inversion >= 350 or repetition < 1000 or echo < 6:
        return "t1" if echo < 35 else None
    return "pd" if repetition >= 1500 else None
