"""The classes of the RANO resect group (Karschnia et al., Neuro-Oncology 25:940, 2023)."""

NEAR_TOTAL_ML, SUBTOTAL_ML = 1, 5  # of enhancing tumour
SUPRAMAXIMAL_ML = 5  # of non-enhancing tumour
BIOPSY_PCT = 10  # a smaller reduction counts as none, since two masks of one tumour can differ this much


def is_biopsy(removed_pct: float | None) -> bool:
    return removed_pct is not None and round(removed_pct, 3) < BIOPSY_PCT


def resection_class(residual_et_ml: float, residual_non_enhancing_ml: float | None, removed_pct: float | None) -> str:
    """Return the class, or nothing if it depends on a non-enhancing volume that is not known."""
    if is_biopsy(removed_pct):
        return "4"
    if residual_et_ml:
        residual = round(residual_et_ml, 5)  # as the table has it
        return "2B" if residual <= NEAR_TOTAL_ML else "3A" if residual <= SUBTOTAL_ML else "3B"
    if residual_non_enhancing_ml is None:
        return ""
    return "1" if round(residual_non_enhancing_ml, 5) <= SUPRAMAXIMAL_ML else "2A"
