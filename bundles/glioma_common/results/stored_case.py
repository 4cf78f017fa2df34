"""A case as the output folder holds it."""

from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Self

from glioma_common.core.case import BRAIN_MASK, WHOLE_CASE, Case, Source
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.labels import CAVITY_REGION
from glioma_common.core.result import CaseResult
from glioma_common.core.verdict import ACCEPT
from glioma_common.formats.hashes import case_hashes
from glioma_common.results.case_folder import CaseFolder
from glioma_common.results.record import CaseRecord, StudyRecord


@dataclass(frozen=True)
class StoredCase:
    """``case`` has its patient, visit and dates. Its files are the saved images, if there are any."""

    folder: CaseFolder
    record: CaseRecord
    result: CaseResult
    case: Case

    @classmethod
    def of(cls, folder: CaseFolder, record: CaseRecord, study: StudyRecord) -> Self:
        result = CaseResult.from_record(record.result)
        case = Case(result.name, folder.path, result.patient, visit=result.visit)
        case.date_text, case.date = record.visit.get("date_text", ""), as_date(record.visit.get("date"))
        case.is_patient_stated, case.section = True, record.visit.get("section", case.section)
        add_remembered_dates(case, study)
        for sequence, fingerprint in record.scan.get("fingerprints", {}).items():
            if folder.image(sequence).name in record.files:
                case.files[sequence] = Source(folder.image(sequence), fingerprint=fingerprint)
        return cls(folder, record, result, case)

    def with_images(self) -> Case:
        """Return the case with its saved images, or else with the input's files if those are still as they were."""
        case = replace(self.case, files=dict(self.case.files), problems={}, findings=[])
        if case.files:
            return case
        roles = self.result.given_as | ({BRAIN_MASK: BRAIN_MASK} if BRAIN_MASK in self.record.input_files else {})
        files = {role: self.record.input_files.get(given, {}) for role, given in roles.items()}
        for role, file in files.items():
            case.files[role] = Source(Path(file.get("path", "")), file.get("channel", 0), file.get("channels", 1))
        if not files or case_hashes(case) != {role: file.get("sha256") for role, file in files.items()}:
            case.problems[WHOLE_CASE] = (
                f"{self.folder.path} holds no images, and the input's files have moved or changed. "
                "Run glioma-bundles segment on the moved files. Add --save_images always to keep a copy in the study."
            )
        return case

    def surgery_date_findings(self) -> list[Finding]:
        """Say so if the present date of surgery could change the cavity in a mask that nobody has accepted."""
        is_settled = self.case.is_before_surgery and not self.result.cavity_ml
        may_change = self.case.timing != self.record.visit.get("timing", "") and not is_settled
        is_open = self.result.mask_source == "model" and self.result.review != ACCEPT
        if not (may_change and is_open and CAVITY_REGION in self.record.regions):
            return []
        message = "This mask was made without the present date of surgery, which helps to find the cavity."
        return [FindingCode.NEW_SURGERY_DATE.finding(message)]

    def as_outdated(self, message: str) -> Self:
        """Return the case with no figures."""
        own = self.result
        result = CaseResult(own.name, own.patient, (), [FindingCode.INPUT_GONE.finding(message)], own.visit)
        return replace(self, result=result)


def visit_of(case: Case) -> dict[str, Any]:
    day = case.date and case.date.isoformat()
    return {"date": day, "date_text": case.date_text, "section": case.section, "timing": case.timing}


def add_remembered_dates(case: Case, study: StudyRecord) -> None:
    case.surgery_date, case.baseline_date = map(as_date, study.patient_dates.get(case.patient_key, (None, None)))


def as_date(text: str | None) -> date | None:
    return date.fromisoformat(text) if text else None
