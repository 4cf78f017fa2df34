"""The label schemes that published data sets are known to use."""

import re
from pathlib import Path

from glioma_common.cases.names import stem
from glioma_common.core.case import LABEL, Case

_BY_NAME = {
    r"brats-ped-.*": "brats_ped",
    r"brats-gli-\d{5}-1\d\d[-_]seg": "brats2024",  # after treatment
    r"brats-(gli|ssa|men|met)-\d{5}-\d{3}-seg": "brats2023",
    r"ucsf-pdgm-.*_tumor_segmentation|upenn-gbm-.*_segm|braintumormask_sri": "brats2018",
    r".*_seg": "brats2018",  # BraTS 2018 to 2021, and this product's masks. The other schemes show themselves by a 3
}


def scheme_by_name(case: Case) -> str | None:
    """Return the scheme that the names of a case's files imply."""
    if LABEL not in case.files:
        return None
    path = case.files[LABEL].locations[0]
    name = stem(path).lower()
    if name.startswith("brats-ped-") and _is_of_2023(path):
        return None  # that year's set came out with three labels and with four, under the same names
    if known := next((scheme for pattern, scheme in _BY_NAME.items() if re.fullmatch(pattern, name)), None):
        return known
    endings = {stem(source.path).lower()[-4:] for source in case.files.values()}
    is_named_alike = name.endswith("-seg") and endings <= {"-seg", "-t1n", "-t1c", "-t2w", "-t2f"}
    return "brats2023" if is_named_alike and len(endings) > 1 and not name.startswith("brats-") else None


def _is_of_2023(path: Path) -> bool:
    return any(re.search(r"brats\D*2023", name, re.IGNORECASE) for name in path.parts[-4:-1])
