import json
import re
import shlex

from glioma_common.commands import cli
from glioma_common.commands.keys import COMPUTED_SETTINGS
from glioma_common.results.store import ResultStore

from helpers import BUNDLES, CONFIGS, ROOT, bundle_path, cases_of, rows, save
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom


def test_links_between_pages_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bundles/*/docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], page


def test_one_table_has_every_key():
    listed = re.findall(r"^\| (`[^|]+) \|", (ROOT / "docs" / "keys.md").read_text(), re.MULTILINE)
    settings = set(COMPUTED_SETTINGS)
    for path in (bundle_path(bundle) / "configs" / name for bundle in BUNDLES for name in CONFIGS.values()):
        for key, default in json.loads(path.read_text()).items():
            is_plain = not isinstance(default, dict) and not re.search(r"[@$]|^brats_", str(default))
            settings |= {key} if (is_plain and key != "_desc_") or key in ("cleanup", "fusion_rules") else set()
    assert sorted(key for cell in listed for key in re.findall(r"\w+", cell)) == sorted(settings)


def commands_in(page):
    blocks = (ROOT / page).read_text().split("```")[1::2]
    lines = re.findall(r"^glioma-bundles .*", "".join(blocks), re.MULTILINE)
    return [tuple(shlex.split(line, comments=True)) for line in lines]


def dates_table_in(page):
    return re.search(r"```csv\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_readmes_study_is_a_part_of_the_walk_through():
    assert {words[1] for words in commands_in("README.md")} == {"segment", "review", "report", "train"}
    assert set(commands_in("README.md")) <= set(commands_in("docs/walkthrough.md"))
    assert dates_table_in("README.md") == dates_table_in("docs/walkthrough.md")


def test_the_walk_through_runs_on_phantoms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("glioma_common.commands.short.tune_process", lambda: None)
    for seed, folder in enumerate((*["export"] * 4, "new_export")):
        write_files(tmp_path / folder, mr_series(phantom(seed)["flair"], AFFINE, "Ax FLAIR", PatientID=f"P{seed}"))

    (tmp_path / "dates.csv").write_text(dates_table_in("docs/walkthrough.md"))

    def type_in(command):
        words = list(command)
        if words[1] == "review":  # it serves until it is stopped; the files below stand for the reviewer
            return
        words += [] if words[1] in ("compare", "report") else ["--skip_checks", "sequences"]
        words += ["--epochs", "1", "--steps_per_epoch", "1"] if words[1] == "train" else []
        words += ["--engine", "pytorch"] if words[1] in ("segment", "evaluate") else []
        monkeypatch.setattr("sys.argv", words)
        cli.main()

    first, *others = commands_in("docs/walkthrough.md")
    type_in(first)
    for seed in (0, 2, 3):
        save(tmp_path / "results" / f"P{seed}" / f"P{seed}_seg.nii.gz", phantom(seed)["seg"])
    version = cases_of(tmp_path / "results")["P1"]["mask_version"]
    (tmp_path / "results" / "review.csv").write_text(f"case,verdict,mask_version\nP1,accept,{version}\n")
    for command in others:
        type_in(command)

    reviewed = [(row["mask_source"], row["review"]) for row in cases_of(tmp_path / "results").values()]
    assert reviewed == [("corrected", ""), ("model", "accept"), ("corrected", ""), ("corrected", "")]
    assert ResultStore(tmp_path / "results").record.patient_dates["p1"] == ["2024-01-31", "2024-04-15"]
    methods = (tmp_path / "results" / "methods.md").read_text(encoding="utf-8")
    assert "3 were corrected by hand and 1 was accepted" in methods and "as shipped with the bundle" in methods
    assert [row["dice"] for row in rows(tmp_path / "before" / "metrics.csv") if row["case"] == "P1"] == ["1.0"] * 3
    assert {row["n"] for row in rows(tmp_path / "comparison" / "comparison.csv")} == {"4"}
    summary = (tmp_path / "comparison" / "comparison.txt").read_text()
    assert "include 1 model-labelled case," in summary and "its scores are too high" not in summary
    assert all("held_out" in row["findings"] for row in cases_of(tmp_path / "after").values())
    assert cases_of(tmp_path / "new_results")["P4"]["status"] == "ok"
