"""Label schemes: which value of a file stands for which label."""

import re
from collections.abc import Collection, Mapping

import numpy as np
from glioma_common.core.labels import (
    BACKGROUND,
    CAVITY,
    CAVITY_REGION,
    CORE,
    ENHANCING,
    LABEL_NAMES,
    OEDEMA,
    REGION_LABELS,
    TUMOUR_REGIONS,
    LabelMap,
)
from glioma_common.errors import InputError, nearest

SCHEMES = {
    "brats2018": {0: BACKGROUND, 1: CORE, 2: OEDEMA, 4: ENHANCING},
    "brats2023": {0: BACKGROUND, 1: CORE, 2: OEDEMA, 3: ENHANCING},
    "brats2024": {0: BACKGROUND, 1: CORE, 2: OEDEMA, 3: ENHANCING, 4: CAVITY},
    "brats_ped": {0: BACKGROUND, 1: ENHANCING, 2: CORE, 3: CORE, 4: OEDEMA},
    "decathlon": {0: BACKGROUND, 1: OEDEMA, 2: CORE, 3: ENHANCING},
}
SCHEME_WITH_CYSTS, CYST = "brats_ped", 3
ONE_REGION = {"whole": "WT", "core": "TC", "enhancing": "ET"}  # the kinds of binary map, which are read only
# What a segment or a described label can be, from the outside in. The whole tumour and the core may hold inner parts.
PARTS = {"ignore": BACKGROUND, "whole": OEDEMA, "oedema": OEDEMA, "core": CORE, "necrosis": CORE}
PARTS |= {"enhancing": ENHANCING, "cavity": CAVITY}
_SPELLINGS = {  # with no separators, and without words such as "tumour" and "only"
    "whole": "whole|wt|wholewt|complete|total",
    "core": "core|tc|coretc",
    "enhancing": "(contrast)?enh(ancing|anced|ancement)?(et)?|et|ce",
    "brats2018": "brats(20)?(1[789]|2[01])",
    "brats2023": "brats(20)?23",
    "brats2024": "brats(20)?24",
    "brats_ped": "bratspa?ed(s|iatric)?",
    "decathlon": "decathlon|msd",
}


def spelt_scheme(text: str) -> str | None:
    """Return the scheme, or the kind of binary map, that a setting or a list's cell spells."""
    word = re.sub(r"[\W_]|tumou?r|only|outline|mask", "", text.casefold())
    return next((scheme for scheme, spellings in _SPELLINGS.items() if re.fullmatch(spellings, word)), None)


def parse_scheme(value: object, where: str = "--labels") -> str:
    if scheme := spelt_scheme(str(value)):
        return scheme
    choices = f"{nearest(str(value), _SPELLINGS)} Choose from: {', '.join(_SPELLINGS)}."
    raise InputError(f"{where} cannot be '{value}'.{choices}")


def regions_outlined(parts: Collection[str]) -> tuple[str, ...]:
    """Return the regions that these parts fill. Oedema and enhancement do not, since they may surround necrosis."""
    has_core = "core" in parts or ("necrosis" in parts and ("enhancing" in parts or "oedema" in parts))
    has_whole = "whole" in parts or ("oedema" in parts and has_core)
    found = {"WT": has_whole, "TC": has_core, "ET": "enhancing" in parts, CAVITY_REGION: "cavity" in parts}
    return tuple(region for region, is_outlined in found.items() if is_outlined)


def scheme_of(parts: Mapping[int, str]) -> str | None:
    """Name the scheme whose values are these parts, or else spell it out, as in ``1=whole,2=enhancing``."""
    labels, outlined = {0: BACKGROUND} | {n: PARTS[part] for n, part in parts.items()}, regions_outlined(parts.values())
    if named := next((name for name, scheme in SCHEMES.items() if scheme == labels), None):
        return named
    if set(TUMOUR_REGIONS) <= set(outlined):  # one spelling for one meaning, since stored runs hash it
        parts = {value: {"whole": "oedema", "necrosis": "core"}.get(part, part) for value, part in parts.items()}
    return ",".join(f"{value}={part}" for value, part in sorted(parts.items()) if value) if outlined else None


def has_cavity(scheme: str) -> bool:
    return scheme not in ONE_REGION and CAVITY in labels_by_value(scheme).values()


def labels_by_value(scheme: str) -> Mapping[int, int]:
    if scheme in SCHEMES:
        return SCHEMES[scheme]
    return {0: 0} | {int(value): PARTS[part] for value, part in (pair.split("=") for pair in scheme.split(","))}


def decode_labels(values: np.ndarray, scheme: str, path: object, key: str = "labels") -> LabelMap[np.ndarray]:
    """Turn the values of the label map ``path`` into labels. ``key`` is the setting that chooses its scheme."""
    labelled = (values != 0) & ~np.isnan(values)
    found = values[labelled].astype(np.float64)
    if scheme in ONE_REGION:
        if found.size and np.ptp(found) > 0.02:
            raise InputError(
                f"{path} holds the values {_examples(found)}, but a '{scheme}' outline has only one value. "
                f"If it is a label map, set --{key} to one of {', '.join(SCHEMES)}.",
                path,
            )
        region = ONE_REGION[scheme]
        return LabelMap(labelled * np.uint8(REGION_LABELS[region][0]), (region,))
    label_at, rounded = labels_by_value(scheme), np.rint(found)
    # Scaled integers give whole numbers only nearly.
    foreign = ~np.isin(rounded, list(label_at)) | ~np.isclose(found, rounded, rtol=0, atol=0.02)
    if foreign.any():
        raise InputError(
            f"{path} holds the value {_examples(found[foreign])}, but the scheme {scheme} has only {sorted(label_at)}. "
            f"If it uses another scheme, set --{key} to one of {', '.join(SCHEMES)}.",
            path,
        )
    labels = np.zeros_like(values, dtype=np.uint8)
    labels[labelled] = np.array([label_at.get(value, 0) for value in range(max(label_at) + 1)])[rounded.astype(int)]
    if scheme not in SCHEMES:
        return LabelMap(labels, regions_outlined(re.findall("[a-z]+", scheme)))
    return LabelMap(labels, (*TUMOUR_REGIONS, CAVITY_REGION) if has_cavity(scheme) else TUMOUR_REGIONS)


def encode_labels(labels: np.ndarray, scheme: str) -> np.ndarray:
    """Return a scheme's values. A cavity is 0 in a scheme that has no value for it."""
    value_at = {label: value for value, label in reversed(SCHEMES[scheme].items())}
    return np.array([value_at.get(label, 0) for label in range(len(LABEL_NAMES))], dtype=np.uint8)[labels]


def _examples(values: np.ndarray) -> str:
    return ", ".join(f"{value:g}" for value in np.unique(values)[:4])
