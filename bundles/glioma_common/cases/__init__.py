"""Finding cases: which files belong together, and what each one is."""

from glioma_common.cases.entries import as_entries
from glioma_common.cases.find import find_cases
from glioma_common.cases.split import split_cases

__all__ = ["as_entries", "find_cases", "split_cases"]
