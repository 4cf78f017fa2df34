"""Write the list of findings in docs/findings.md from ``FindingCode``. Run it with .venv's Python."""

import re
from pathlib import Path

from glioma_common.core.finding import ERROR, NOTE, WARNING, FindingCode

PAGE = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
START, END = "<!-- tools/list_findings.py writes this list. -->", "<!-- end -->"
HEADINGS = {  # by severity, and by whether the mask may be affected
    (ERROR, True): "Errors",
    (WARNING, True): "Warnings that may affect the mask",
    (WARNING, False): "Other warnings",
    (NOTE, True): "Notes that may affect the mask",
    (NOTE, False): "Other notes",
}


def entry(code: FindingCode) -> str:
    advice = re.sub(r"--\w+(?: (?:never|true|whole))?|brain_mask", r"`\g<0>`", code.advice)
    return f"- `{code}`: **{code.headline}.** {advice}".rstrip()


def with_current_list(page: str) -> str:
    groups: dict[str, list[str]] = {heading: [] for heading in HEADINGS.values()}
    for code in sorted(FindingCode):
        groups[HEADINGS[code.severity, code.affects_mask]].append(entry(code))
    sections = [f"## {heading}\n\n" + "\n".join(entries) for heading, entries in groups.items()]
    before, after = page[: page.index(START)], page[page.index(END) :]
    return "\n\n".join([before + START, *sections, after])


if __name__ == "__main__":
    PAGE.write_text(with_current_list(PAGE.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
