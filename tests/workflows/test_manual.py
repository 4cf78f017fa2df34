import re

from helpers import ROOT


def test_the_manual_lists_every_findings_code_and_no_other():
    source = "".join(path.read_text() for path in (ROOT / "bundles").rglob("*.py"))
    made = re.findall(r'(?:\bwarning|\bnote|\.warn|Finding|leave_out)\(\s*(?:\w+,\s*)?"([a-z_1]+)"', source)
    rows = re.findall(r"^\| (`[^|]+) \|", (ROOT / "docs" / "findings.md").read_text(), re.MULTILINE)
    assert {code for row in rows for code in re.findall(r"\w+", row)} == {*made, "unusable_input"}


def test_links_between_pages_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bundles/*/docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], page
