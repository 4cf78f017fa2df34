"""Data sets that follow the general rule, with a few habits of their own."""

import re
from pathlib import Path

from glioma_common.cases.extras import NO_EXTRAS, Extras
from glioma_common.cases.layouts.general import Layout
from glioma_common.cases.names import Reading
from glioma_common.core.case import BRAIN_MASK, LABEL, Case, SchemeSource
from glioma_common.storage.paths import stem


class Brats(Layout):
    names = r"brats[-_\d]"
    visit = r"(?<=^brats-...-\d{5})-\d{3}$"
    schemes = (
        (r"brats-ped-.*", "brats_ped"),
        (r"brats-gli-\d{5}-1\d\d[-_]seg", "brats2024"),  # after treatment
        (r"brats-(gli|ssa|men|met)-\d{5}-\d{3}-seg", "brats2023"),
        (r"brats(1[789]|20|2021)_.*_seg", "brats2018"),
        (r"brats-.*-seg", None),
    )

    @classmethod
    def scheme(cls, case: Case) -> tuple[str | None, SchemeSource]:
        """The paediatric set of 2023 came out with three labels and with four, under the same names."""
        found, folders = super().scheme(case), case.files[LABEL].locations[0].parts[-4:-1]
        is_of_2023 = any(re.search(r"(?i)brats\D*2023", name) for name in folders)
        return (None, "name") if found[0] == "brats_ped" and is_of_2023 else found


class UpennGbm(Layout):
    names = "upenn-gbm-"
    visit = r"(?<=^upenn-gbm-\d{5})_\d\d$"
    schemes = ((".*_segm", "brats2018"),)


class UcsfPdgm(Layout):
    names = "ucsf-pdgm-"
    schemes = ((".*_tumor_segmentation", "brats2018"),)
    passed_over = "UCSF-PDGM-.*_brain_parenchyma_segmentation"

    @classmethod
    def read_name(cls, name: str, usual: Reading) -> Reading:
        """Here, segmentation is no word for tumour."""
        visit, _, ending = name.partition("_brain_")
        return Reading(BRAIN_MASK if ending == "segmentation" else None, visit) if ending else usual


class UcsfAlptdg(Layout):
    """Its 4 is a cavity. A site may well give other label maps such names, so no scheme is guessed."""

    names = r"\d{6}_time[12](_|$)"
    visit = "_time[12]$"
    schemes = ((".*_seg", None),)
    passed_over = r"\d{6}_time[12]_t1ce-t1"


class Lumiere(Layout):
    """Two programs' copies of each visit's images lie in it, with labels that mean other things."""

    names = "(ct1|t1|t2|flair)$"
    passed_over = "DeepBraTumIA-segmentation|HD-GLIO-AUTO-segmentation"


class Captk(Layout):
    names = "braintumormask_sri"
    schemes = ((names, "brats2018"),)


PUBLISHED = (UcsfPdgm, UcsfAlptdg, UpennGbm, Brats, Captk, Lumiere)
_PASSED_OVER = re.compile("|".join(layout.passed_over for layout in PUBLISHED if layout.passed_over))


def layout_of(name: str) -> type[Layout]:
    """Return the layout that a file's or a patient's name is of, wherever it was found or listed."""
    return next(layout for layout in (*PUBLISHED, Layout) if layout.knows(name))


def role_by_name(path: Path, extras: Extras = NO_EXTRAS, case_name: str = "") -> str | None:
    return layout_of(stem(path)).read_name(stem(path), extras.read_name(stem(path), case_name)).role


def is_passed_over(path: Path, root: Path) -> bool:
    return any(map(_PASSED_OVER.fullmatch, (*path.parts[len(root.parts) : -1], stem(path))))
