"""The report's pictures: inside the page while it is small enough to share, and else links to the cases' folders."""

import base64
from contextlib import suppress
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from glioma_common.core.lesion import Change
from glioma_common.core.result import CaseResult
from glioma_common.core.study import StudyResults
from glioma_common.results.case_folder import CaseFolder

EMBEDDED_MB = 50


class PagePictures:
    """Gives each picture's address, or nothing if there is no such picture."""

    def __init__(self, folder: Path, study: StudyResults) -> None:
        self._folder = folder
        self.limit_mb = EMBEDDED_MB
        self.are_embedded = self._fit_in_page(study)

    def of_case(self, result: CaseResult, name: str) -> str:
        return self._address(CaseFolder(self._folder / result.name).picture(name), result.mask_version)

    def of_change(self, change: Change) -> str:
        return self._address(change.picture) if change.picture else ""

    def of_study(self, name: str) -> str:
        """The study's few PNG figures are always inside the page."""
        return f"data:image/png;base64,{base64.b64encode((self._folder / name).read_bytes()).decode()}"

    def _address(self, path: Path, version: str = "") -> str:
        if not self.are_embedded:
            link = quote(f"{path.parent.name}/{path.name}", errors="surrogateescape")
            return f"{link}?{version}" if path.exists() else ""
        with suppress(FileNotFoundError):
            return f"data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()}"
        return ""

    def _fit_in_page(self, study: StudyResults) -> bool:
        folders = (CaseFolder(self._folder / result.name) for result in study.results if result.mask_version)
        of_cases = (path for folder in folders for path in folder.pictures().values())
        room = self.limit_mb * 1e6
        for path in chain(of_cases, (change.picture for change in study.changes if change.picture)):
            with suppress(FileNotFoundError):  # a correction is replacing it
                room -= path.stat().st_size * 4 / 3  # as base64
            if room < 0:
                return False
        return True
