"""Preparing many cases, of which any may fail."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise
from typing import Any, cast

from glioma_common.cases.entries import as_case
from glioma_common.core.case import Case
from glioma_common.core.finding import ERROR, Finding, FindingCode
from glioma_common.errors import DiskFullError, InputError
from glioma_common.prepare.prepared import FailedCase, PreparedCase
from monai.data import Dataset
from monai.transforms import Compose

logger = logging.getLogger(__name__)


def apply_steps(transform: Callable | None, data: Any) -> Any:
    """Apply a transform. ``Compose`` itself would bury a message for the user under a log of its own."""
    for step in transform.transforms if isinstance(transform, Compose) else filter(None, [transform]):
        data = apply_steps(step, data) if isinstance(step, Compose) else step(data)
    return data


def failure(error: Exception) -> Finding:
    """Say why a case failed. An error that no input explains is logged in full, and a full disk ends the run."""
    if isinstance(error, DiskFullError):
        raise error
    if isinstance(error, InputError):
        return error.code.finding(str(error), error.file, ERROR)
    logger.error("Unexpected error", exc_info=error)
    return FindingCode.UNEXPECTED_ERROR.finding(f"{type(error).__name__}: {error}")


class CaseDataset(Dataset):
    """Cases, or datalist entries, and their preprocessing. One that cannot be read is a :class:`FailedCase`."""

    def __init__(self, data: Sequence[Case | Mapping[str, Any]], transform: Callable | None = None) -> None:
        self.cases = [as_case(entry) for entry in data]
        super().__init__(self.cases, transform)

    def _transform(self, index: int) -> PreparedCase | FailedCase:
        case = self.cases[index]
        try:
            return PreparedCase.from_data(case, self.prepare(case))
        except Exception as error:  # one bad case costs no other
            return FailedCase(case, failure(error))

    def prepare(self, case: Case) -> dict[str, Any]:
        """Return a case's data, or raise its fault."""
        return apply_steps(self.transform, case)


class CaseLoader:
    """Yields a dataset's cases, or those at ``indices``, reading the next in a thread while this one is in use."""

    def __init__(self, dataset: CaseDataset, indices: Sequence[int] | None = None) -> None:
        self.dataset = dataset
        self.indices = range(len(dataset)) if indices is None else indices
        self.while_first_is_read: Callable[[Future], None] = lambda reading: None

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[PreparedCase | FailedCase]:
        with ThreadPoolExecutor(1) as reader:
            readings = (reader.submit(self.dataset.__getitem__, index) for index in self.indices)
            # Taking a pair starts the next reading.
            for number, (reading, _) in enumerate(pairwise(chain(readings, [None]))):
                if number == 0:
                    self.while_first_is_read(cast(Future, reading))
                yield cast(Future, reading).result()
