"""Series whose roles the user gives: in an edited ``series.csv``, or as the cells of a list of cases."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from glioma_common.cases.dicom.kinds import kind_of
from glioma_common.cases.dicom.series_keys import find_keys, key_of
from glioma_common.cases.extras import Extras
from glioma_common.cases.walk import walk
from glioma_common.core.case import BRAIN_MASK, LABEL
from glioma_common.core.series import DicomFile, Series
from glioma_common.errors import InputError
from glioma_common.formats.dicom.files import candidate_files
from glioma_common.formats.dicom.headers import sort_into_series
from glioma_common.results.record import StudyRecord
from glioma_common.storage.paths import as_path, existing_path
from glioma_common.storage.tables import is_blank, plain_heading, read_table

logger = logging.getLogger(__name__)

_COLUMNS = {"series uid", "role"}
AUTO = "auto"  # hands a series back to the automatic choice


class SeriesChoices:
    """The roles in the table ``series_roles``, on top of those that earlier runs into ``study_dir`` were given."""

    def __init__(self, series_roles: object = None, study_dir: object = None) -> None:
        self.table, self.study_dir = series_roles, study_dir
        self._given: dict[str, str | None] = {}

    def roles_of(self, found: Sequence[Series], extras: Extras) -> dict[Series, str | None]:
        given = _read_table(self.table, found, extras)
        if self.study_dir is None:
            return {series: role for series, role in given.items() if role != AUTO}
        earlier = StudyRecord.read(as_path("output_dir", self.study_dir)).series_roles
        keys = find_keys(found, earlier)
        roles = {series: earlier[key] for series, key in keys.items()}
        # A role that the table gives anew is taken from the series that had it.
        taken = {(series.study, role) for series, role in given.items() if role}
        given = {series: AUTO for series, role in roles.items() if (series.study, role) in taken} | given
        self._given |= {keys.get(series) or key_of(series): role for series, role in given.items()}
        return {series: role for series, role in (roles | given).items() if role != AUTO}

    def merged_with(self, earlier: Mapping[str, str | None]) -> dict[str, str | None]:
        return {key: role for key, role in {**earlier, **self._given}.items() if role != AUTO}


def _read_table(series_roles: object, found: Sequence[Series], extras: Extras) -> dict[Series, str | None]:
    """A row with no role says that its series is not to be used."""
    if series_roles is None:
        return {}
    path = existing_path("series_roles", series_roles)
    table = read_table(path, lambda row: int(_COLUMNS.issubset(map(plain_heading, row))), "series_uid, role")
    valid, by_uid = (*extras.channels, LABEL, BRAIN_MASK, AUTO), defaultdict(list)
    for each in found:
        by_uid[each.uid, str(each.part)].append(each)
    roles: dict[Series, str | None] = {}
    for line, cells in table:
        row = {plain_heading(heading): cell for heading, cell in cells}
        uid, word = row.get("series uid", ""), row.get("role", "")
        role = None if is_blank(word) else AUTO if word.lower() == AUTO else extras.read_name(word).role
        if role not in valid and not is_blank(word):
            raise InputError(f"{path}, line {line}: '{word}' is not a role. Choose from: {', '.join(valid)}, or none.")
        part, number = (re.sub(r"[.,]0+$", "", row.get(column, "")) for column in ("part", "series"))
        alike = by_uid[uid, part or "1"]  # some anonymisers give several series one UID
        series = next((each for each in alike if len(alike) == 1 or str(each.number) == number), None)
        if series is None and role and not re.fullmatch(r"\d+(\.\d+){2,}", uid):
            raise InputError(f"{path}, line {line}: '{uid}' is not a series UID. Copy it from series.csv.")
        if series is None and role:  # one table may cover training's and validation's folders
            logger.warning("%s, line %d: this input has no such series, so the line was not used.", path, line)
        if series and roles.setdefault(series, role) != role:
            raise InputError(f"{path}, line {line}: an earlier line gives this series another role. Keep only one.")
    return roles


class SeriesAt:
    """Finds the series that a list's cell names by its folder, its zip, or one of its files."""

    def __init__(self) -> None:
        self._sorted: dict[Path, list[Series]] = {}

    def __call__(self, path: Path, role: str, where: str) -> Series:
        is_one_file = path.is_file() and path.suffix.lower() != ".zip"
        home = path.parent if is_one_file else path
        if home not in self._sorted:
            paths = sorted(home.iterdir()) if is_one_file else [file for files in walk(home).values() for file in files]
            self._sorted[home] = sort_into_series(list(candidate_files(paths)))
        found = [series for series in self._sorted[home] if not is_one_file or DicomFile(path) in series.files]
        if len(found) > 1:
            wanted = {"t1c": "t1", BRAIN_MASK: LABEL}.get(role, role)
            found = [series for series in found if kind_of(series).role == wanted] or found
        if not found:
            raise InputError(f"{where}: the {role} is not a DICOM, NIfTI, NRRD or MHA image.")
        if len(found) > 1:
            raise InputError(
                f"{where}: the {role} holds {len(found)} series. Give one file of the series that you want."
            )
        return found[0]
