"""Label maps and brain masks in other formats that belong to a DICOM case."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from glioma_common.cases.names import read_name
from glioma_common.core.case import BRAIN_MASK, LABEL, Case, Source
from glioma_common.core.privacy import redact
from glioma_common.storage.paths import stem


def add_files_beside(cases: Sequence[Case], paths: Iterable[Path]) -> None:
    """A file is a case's if it is named after it, or lies in a folder that holds that case's series and no other's."""
    by_name = {case.name.casefold(): case for case in cases}
    below: dict[Path, set[str]] = defaultdict(set)
    for case in cases:
        for folder in {file.path.parent for use in case.series for file in use.series.files}:
            for above in (folder, *folder.parents):
                below[above].add(case.name.casefold())
    for path in paths:
        reading = read_name(stem(path))
        owners = {reading.rest.casefold()} & by_name.keys() or below[path.parent]
        if reading.role in (LABEL, BRAIN_MASK) and len(owners) == 1:
            case = by_name[next(iter(owners))]
            case.add(reading.role, unnamed_source(path, case))


def unnamed_source(path: Path, *cases: Case) -> Source:
    """Show only the file's name, and not the patient's in it. An export's folders are often named after patients."""
    identifiers = {word for case in cases for use in case.series for word in use.series.study.identifiers}
    return Source(Path(redact(path.name, identifiers)), content=path)
