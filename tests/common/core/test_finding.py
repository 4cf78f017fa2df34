import json
from dataclasses import asdict
from pathlib import Path

from glioma_common.core.finding import ERROR, FindingCode
from glioma_common.core.result import CaseResult

from list_findings import PAGE, with_current_list


def test_a_finding_is_stored_as_plain_text():
    finding = FindingCode.NO_T1C.finding("No T1c.", Path("a.nii"))
    stored = {"code": "no_t1c", "severity": "note", "message": "No T1c.", "file": "a.nii"}
    assert json.loads(json.dumps(asdict(finding))) == stored
    assert repr(finding.code) == "'no_t1c'"
    assert (finding.affects_mask, finding.advice) == (True, FindingCode.NO_T1C.advice)
    assert FindingCode.NO_BRAIN.finding("None.", severity=ERROR).severity == "error"


def test_the_manual_has_the_current_list_of_findings():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_current_list(page), "Run tools/list_findings.py."
    assert all(page.count(f"- `{code}`: **{code.headline}.**") == 1 for code in FindingCode)


def test_a_record_with_a_code_that_no_longer_exists_opens():
    stored = {"code": "of_an_old_release", "severity": "warning", "message": "Look at it.", "file": None}
    record = {"name": "a", "patient": "a", "sequences": ["t1"], "findings": [stored], "lesions": []}
    result = CaseResult.from_record(record)
    assert (result.status, result.findings[0].affects_mask, result.findings[0].advice) == ("warning", True, "")
    assert result.findings[0].headline == "Of an old release"
    assert result.to_record()["findings"] == [stored]
