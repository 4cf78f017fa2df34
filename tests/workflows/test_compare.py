import json
import re
from itertools import product

import numpy as np
import pytest
from glioma_common.core.result import CaseResult
from glioma_common.scoring.headline import headline
from glioma_common.scoring.paired import COLUMNS, sign_flip_p
from glioma_common.scoring.table import format_figure
from glioma_common.storage.tables import write_csv
from glioma_common.workflows.compare import compare_evaluations
from scipy import stats

from helpers import refused, rows, run, save
from phantoms import phantom

METRIC_COLUMNS = ("case", "modalities", "region", "dice", "hd95", "lesion_dice", "lesion_hd95")


def evaluation(folder, dice, failed=(), subsets=("flair", "flair+t2")):
    """A case's first letter is its patient."""
    cases = [{"case": name, "patient": name[0], "status": "failed" if name in failed else "ok"} for name in dice]
    write_csv(folder / "cases.csv", ("case", "status", "patient"), cases)
    scored = product((name for name in dice if name not in failed), subsets, ("WT", "TC", "ET"))
    metrics = [dict(zip(METRIC_COLUMNS, (*key, dice[key[0]], 2, 0.5, 3), strict=True)) for key in scored]
    write_csv(folder / "metrics.csv", METRIC_COLUMNS, metrics)
    return folder


def row_of(folder, *key):
    (row,) = (row for row in rows(folder / "comparison.csv") if tuple(row.values())[:3] == key)
    return {name: float(row[name]) if row[name] else None for name in COLUMNS[3:]}


def test_patients_count_once_and_the_unpaired_are_named(tmp_path):
    a = evaluation(tmp_path / "a", {"a1": 0.5, "a2": 0.7, "b": 0.4, "c": 0.8, "d": 0.1, "e": 0.2})
    b = evaluation(tmp_path / "b", {"a1": 0.6, "a2": 0.8, "b": 0.7, "c": 0.75, "d": 0.9, "f": 0.9}, failed="d")
    summary = compare_evaluations(a, b, tmp_path)
    interval = stats.ttest_rel([0.7, 0.7, 0.75], [0.6, 0.4, 0.8]).confidence_interval()
    # Of the 8 ways to sign 0.1, 0.3 and -0.05, four have a sum of 0.35 or more from 0.
    expected = {"n": 3, "a": 0.6, "b": 2.15 / 3, "difference": 0.35 / 3, "low": interval.low, "high": interval.high}
    for key in (("flair", "WT", "dice"), ("mean", "mean", "dice")):
        assert row_of(tmp_path, *key) == pytest.approx({**expected, "p": 0.5}, abs=1e-5)
    unpaired = {row["case"]: row["reason"] for row in rows(tmp_path / "unpaired.csv")}
    assert "failed" in unpaired.pop("d") and unpaired == {"e": "It is not in B.", "f": "It is not in A."}
    assert "3 of 7 cases could not be paired" in summary
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


def uneven_evaluation(folder, seed, without=()):
    """Patients differ in their visits, sequences and outlines. Return the figure that the evaluation prints."""
    random, results, metrics = np.random.default_rng(seed), [], []
    for name, subsets, regions in (
        *((name, ("flair", "t2", "flair+t2"), ("WT", "TC", "ET", "RC")) for name in ("a1", "a2")),
        *((name, ("flair",), ("WT", "TC", "ET")) for name in ("a3", "b", "c")),
        ("d", ("t2",), ("WT",)),
    ):
        if name not in without:
            scored = {
                subset: {"scores": {region: {"dice": random.random()} for region in regions}} for subset in subsets
            }
            results.append(CaseResult(name, name[0], (), [], subsets=scored))
            for key in product(subsets, regions):
                dice = scored[key[0]]["scores"][key[1]]["dice"]
                metrics.append(dict(zip(METRIC_COLUMNS, (name, *key, dice, 2, 0.5, 3), strict=True)))
    cases = [{"case": each.name, "patient": each.patient, "status": "ok"} for each in results]
    write_csv(folder / "cases.csv", ("case", "status", "patient"), cases)
    write_csv(folder / "metrics.csv", METRIC_COLUMNS, metrics)
    return re.match(r"Mean Dice \(%\): ([\d.]+) ", headline(results))[1]


def test_compare_prints_the_figures_that_the_evaluations_printed(tmp_path):
    a, b = uneven_evaluation(tmp_path / "a", 0), uneven_evaluation(tmp_path / "b", 1)
    summary = compare_evaluations(tmp_path / "a", tmp_path / "b", tmp_path)
    assert summary.splitlines()[2].startswith(f"Mean Dice (%): A {a}, B {b}, ") and "itself" not in summary
    fewer = uneven_evaluation(tmp_path / "b", 1, without=["c"])
    assert f"A has a mean Dice of {a}, and B of {fewer}." in compare_evaluations(
        tmp_path / "a", tmp_path / "b", tmp_path
    )


@pytest.mark.parametrize("shared", [(), ("flair",)])
def test_a_sequence_that_only_one_side_knows_shows_in_a_row_of_its_own(tmp_path, shared):
    a = evaluation(tmp_path / "a", {"a": 0.5, "b": 0.6}, subsets=["flair"])
    b = evaluation(tmp_path / "b", {"a": 0.6, "b": 0.9}, subsets=[*shared, "flair+adc"])
    assert "A with flair and B with flair+adc" in compare_evaluations(a, b, tmp_path)
    assert row_of(tmp_path, "fullest", "mean", "dice")["difference"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("old", "new", "words"), [("ok,0", "ok,1.23457E+11", "1.23457E+11"), ("020", "20", "lacks 020")]
)
def test_names_that_a_spreadsheet_has_changed_are_refused(tmp_path, old, new, words):
    cases = evaluation(tmp_path, {"020": 0.5}) / "cases.csv"
    cases.write_text(cases.read_text().replace(old, new))
    with refused(cases, words):
        compare_evaluations(tmp_path, tmp_path, tmp_path)


@pytest.mark.parametrize("count", [6, 40])
def test_the_p_value_is_that_of_a_permutation_test(count):
    differences = np.random.default_rng(1).normal(0.3, 1, count)
    expected = stats.permutation_test((differences,), np.mean, permutation_type="samples", rng=0).pvalue
    assert sign_flip_p(differences[:, None])[0] == pytest.approx(expected, abs=0.015 if count > 6 else 1e-12)


def test_one_patient_has_no_interval(tmp_path):
    compare_evaluations(evaluation(tmp_path / "a", {"a": 0.5}), evaluation(tmp_path / "b", {"a": 0.75}), tmp_path)
    assert list(row_of(tmp_path, "flair", "ET", "dice").values()) == [1, 0.5, 0.75, 0.25, None, None, None]


@pytest.mark.parametrize("name", ["a", "-a"])
def test_other_peoples_images_under_the_same_name_are_not_paired(tmp_path, name):
    for side in "ab":
        inputs = {name: {"flair": {"sha256": side}, "label": {"sha256": side}}}
        (evaluation(tmp_path / side, {name: 0.5}) / "provenance.json").write_text(json.dumps({"inputs": inputs}))
    with refused("No case", "different images and label maps"):
        compare_evaluations(tmp_path / "a", tmp_path / "b", tmp_path / "out")


def test_a_model_differs_from_itself_by_nothing_and_pairs_with_another_tool(graph_run, few, tmp_path):
    for seed in range(3):
        save(tmp_path / "masks" / f"p{seed}.nii.gz", phantom(20 + seed)["seg"])
    settings = {"dataset_dir": few, "modalities": "flair,t1c"}
    run("graph", "evaluation", model_dir=graph_run, output_dir=tmp_path / "ours", **settings)
    run("graph", "evaluation", prediction_dir=tmp_path / "masks", output_dir=tmp_path / "theirs", **settings)
    compare_evaluations(tmp_path / "ours", tmp_path / "ours", tmp_path / "same")
    same = rows(tmp_path / "same" / "comparison.csv")
    assert len(same) == (3 + 1) * 4 * 4
    assert {tuple(float(row[name]) for name in ("difference", "low", "high", "p")) for row in same} == {(0, 0, 0, 1)}

    compare_evaluations(tmp_path / "ours", tmp_path / "theirs", tmp_path)
    (ours,) = (row for row in rows(tmp_path / "ours" / "table.csv") if row["modalities"] == "flair+t1c")
    row = row_of(tmp_path, "flair+t1c", "WT", "dice")
    assert (row["n"], row["a"], row["b"]) == pytest.approx((3, float(ours["dice_WT"]), 1), abs=1e-4)
    figure, interval = format_figure(
        {key: float(cell) for key, cell in rows(tmp_path / "ours" / "table.csv")[-1].items() if cell[:1].isdigit()},
        "dice_mean",
    )
    assert (
        (tmp_path / "ours" / "table.md")
        .read_text(encoding="utf-8")
        .startswith(f"Mean Dice (%): {figure} (95% CI {interval.replace('–', ' to ')})")
    )
    assert f"Mean Dice (%): A {figure}, B {figure}," in (tmp_path / "same" / "comparison.txt").read_text()

    volumes = [float(row["wt_ml"]) for row in rows(tmp_path / "ours" / "cases.csv")]
    true = [float(row["wt_ml"]) for row in rows(tmp_path / "theirs" / "cases.csv")]
    agreement = rows(tmp_path / "ours" / "agreement.csv")[0]
    assert (agreement["modalities"], agreement["region"]) == ("fullest", "WT")
    assert float(agreement["bias_ml"]) == pytest.approx(np.mean(volumes) - np.mean(true), abs=1e-4)
    assert rows(tmp_path / "theirs" / "agreement.csv")[0]["icc"] == "1.0"
    assert (tmp_path / "ours" / "bland_altman.png").read_bytes().startswith(b"\x89PNG")
    assert '<img id="bland-altman" src="data:image/png' in (tmp_path / "ours" / "report.html").read_text(
        encoding="utf-8"
    )
    with refused("no metrics.csv"):
        compare_evaluations(tmp_path / "ours", tmp_path / "masks", tmp_path)
