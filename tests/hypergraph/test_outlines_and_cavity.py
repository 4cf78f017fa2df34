"""Outlines of one region, and the resection cavity."""

import csv
import math
import shutil
from itertools import product

import numpy as np
import pytest
import torch
from glioma_common.core.labels import outlined_flags
from glioma_hypergraph import CHSNet, FusingSliceInferer
from glioma_hypergraph.losses import IncrementalLoss, StageLogits, step_loss
from glioma_hypergraph.network import path_of
from glioma_hypergraph.slices import SliceBuffer
from monai.losses import DiceLoss

from helpers import BRIEF, description, mask_of, rows, run, save
from phantoms import phantom, write_phantom

VALUES = {"whole": (1, 2, 4), "core": (1, 4), "enhancing": (4,)}
# The outlined regions, and for each label that is drawn, what is known of TC, WT and ET. None is not known.
KINDS = [
    (("WT", "TC", "ET", "RC"), {0: (0, 0, 0), 1: (0, 1, 0), 2: (1, 1, 0), 3: (1, 1, 1), 4: (0, 0, 0)}),
    (("WT",), {0: (0, 0, 0), 1: (None, 1, None)}),
    (("TC",), {0: (0, None, 0), 2: (1, None, None)}),
    (("ET",), {0: (None, None, 0), 3: (None, None, 1)}),
]


def mixed_batch():
    label = torch.stack([torch.tensor(list(known)).repeat(5)[:10].view(1, 2, 5) for _, known in KINDS])
    return label, torch.tensor([outlined_flags(regions) for regions, _ in KINDS])


@pytest.mark.parametrize("stand_in", [None, torch.linspace(-1, 1, 120).mul(50).sin().view(4, 3, 2, 5)])
def test_the_supervised_loss_is_its_equation_over_what_is_known(stand_in):
    (label, outlined), logits = mixed_batch(), torch.randn(4, 3, 2, 5)
    expected = 0
    for region in range(3):
        pairs = []
        for sample, x, y in product(range(4), range(2), range(5)):
            true = KINDS[sample][1][int(label[sample, 0, x, y])][region]
            if true is None and stand_in is not None:
                true = int(stand_in[sample, region, x, y] > 0)
            if true is not None:
                pairs.append((logits[sample, region, x, y].sigmoid().item(), true))
        overlap, wrong = sum(g * u for g, u in pairs), sum(0.7 * g * (1 - u) + 1.5 * (1 - g) * u for g, u in pairs)
        error = 1 - (overlap + 1) / (overlap + wrong + 1)
        expected += (7 * error + 8 * error**1.2) / 3 - 2 * sum(math.log(g if u else 1 - g) for g, u in pairs) / 120
    found = IncrementalLoss(cross_entropy=2).intra(logits, label, outlined, stand_in)
    assert found.item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "loss", [IncrementalLoss(cross_entropy=1, distillation=1), IncrementalLoss(same_slice_pairs=True), DiceLoss()]
)
def test_no_loss_trains_what_an_outline_leaves_open(loss):
    (label, outlined), logits = mixed_batch(), torch.randn(2, 4, 3, 2, 5, requires_grad=True)
    batch = {"label": label, "outlined": outlined, "patient": torch.arange(4)}
    batch |= {f"replay_{key}": value for key, value in batch.items()}
    step_loss(loss, tac=True)(StageLogits(*logits, torch.randn(4, 3, 2, 5)), batch).backward()
    for sample, region, x, y in product(range(4), range(3), range(2), range(5)):
        is_open = KINDS[sample][1][int(label[sample, 0, x, y])][region] is None
        assert (logits.grad[:, sample, region, x, y] == 0).tolist() == [is_open] * 2


def write_list(folder, kinds, sequences):
    """Write phantoms with outlines of these kinds, of which those after ``|`` are for validation."""
    table, split = [["case", *sequences, "label", "labels", "split"]], "train"
    for seed, kind in enumerate(kinds.split(), start=30):
        if kind == "|":
            split = "validation"
            continue
        name, seg = f"p{seed}", phantom(seed)["seg"]
        write_phantom(folder / name, seed, sequences)
        save(folder / name / f"{name}_seg.nii.gz", np.isin(seg, VALUES[kind]).view(np.uint8) if kind in VALUES else seg)
        table.append([name, *(f"{name}/{name}_{part}.nii.gz" for part in (*sequences, "seg")), kind, split])
    with (folder / "list.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(table)
    return folder / "list.csv"


def test_a_mixed_cohort_trains_replays_and_validates_the_regions_that_each_case_has(tmp_path):
    cases = write_list(tmp_path, "whole core enhancing brats2018 | whole enhancing", ("flair", "t1c"))
    run("hypergraph", "training", dataset_dir=cases, output_dir=tmp_path / "run", stages="flair,t1c")
    model = description(tmp_path / "run")
    scores = model["validation"]["subsets"]["flair+t1c"]
    assert scores.keys() == {"n", "WT", "ET"} and min(scores["WT"], scores["ET"]) > 0.7
    assert model["fusion"]["t1c"]["TC"] < 1e-9 < model["fusion"]["t1c"]["ET"]
    assert {row["TC"] for row in rows(tmp_path / "run" / "stages.csv")} == {""}
    assert {row["measured_on"] for row in model["stage_dice"]} == {"volumes", "kept_slices"}
    kept = SliceBuffer(tmp_path / "run" / "replay" / "training-1.pt").outlined[:, :3].int().unique(dim=0)
    assert kept.tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1]]


def test_tuning_on_enhancing_outlines_keeps_the_other_regions(hypergraph_run, tmp_path):
    bare = shutil.copytree(hypergraph_run, tmp_path / "bare", ignore=shutil.ignore_patterns("replay", "checkpoint*"))
    cases = write_list(tmp_path, "enhancing enhancing enhancing | enhancing", ("t1c",))
    run("hypergraph", "training", dataset_dir=cases, previous_dir=bare, output_dir=tmp_path / "run", stages="t1c")
    before, after = description(bare), description(tmp_path / "run")
    assert after["fine_tuning"]["best_epoch"] > 0
    assert all(after["fusion"]["t1c"][region] == before["fusion"]["t1c"][region] for region in ("WT", "TC"))
    case = write_phantom(tmp_path / "new" / "p", 9, ("t1c", "seg"))
    scores = []
    for model in (bare, tmp_path / "run"):
        run("hypergraph", "evaluation", dataset_dir=case, model_dir=model, output_dir=model / "scores")
        scores.append({row["region"]: float(row["dice"]) for row in rows(model / "scores" / "metrics.csv")})
    assert all(scores[1][region] > scores[0][region] - 0.05 for region in ("WT", "TC"))


def test_a_buffer_of_format_1_is_fully_outlined(tmp_path):
    slices = {"images": torch.zeros(2, 1, 4, 4), "labels": torch.zeros(2, 1, 4, 4), "patient": torch.arange(2)}
    torch.save({"format_version": 1, "sequence": "t1", "has_tumour": torch.ones(2) > 0, **slices}, tmp_path / "old.pt")
    assert SliceBuffer(tmp_path / "old.pt").outlined.tolist() == [outlined_flags(("WT", "TC", "ET"))] * 2


@torch.no_grad()
def test_adding_the_cavity_changes_no_other_channel():
    network, image = CHSNet(widths=(4,) * 5, own_paths=["t2"]).eval(), torch.randn(1, 4, 32, 32, 4)
    fusion = {sequence: {"TC": 1, "WT": 1, "ET": 1} for sequence in ("flair", "t2")}
    inferer = FusingSliceInferer((32, 32), fusion)
    before = inferer(image, network)
    network.add_cavity()
    after = inferer(image, network)
    torch.testing.assert_close(after[:, :3], before)
    assert (after[:, 3] < 0).all() and path_of(network, "t2")(image[:, :1, ..., 0]).shape[1] == 4
    CHSNet(**network.architecture).load_state_dict(network.state_dict())


def resected(seed):
    """Return half of a phantom's tumour."""
    tumour = phantom(seed)["seg"] > 0
    return tumour & (np.indices(tumour.shape)[0] < np.nonzero(tumour)[0].mean())


@pytest.fixture
def operated(tmp_path):
    """Phantoms in the scheme brats2024, with a dark cavity."""
    for seed in range(5):
        parts, cavity = phantom(40 + seed), resected(40 + seed)
        folder = tmp_path / ("in" if seed else "new") / f"p{seed}"
        save(folder / f"p{seed}_seg.nii.gz", np.where(cavity, 4, parts["seg"].clip(max=3)))
        save(folder / f"p{seed}_t1c.nii.gz", np.where(cavity, 10, parts["t1c"]))
    return {"dataset_dir": tmp_path / "in", "labels": "brats2024", "stages": "t1c", "output_dir": tmp_path / "run"}


def test_a_model_that_had_no_cavity_gains_one_and_keeps_it(hypergraph_run, operated, tmp_path):
    run("hypergraph", "training", previous_dir=hypergraph_run, cavity="true", **operated, **BRIEF)
    operated["output_dir"] = tmp_path / "next"
    run("hypergraph", "training", previous_dir=tmp_path / "run", **operated, **BRIEF)
    for model in (description(tmp_path / "run"), description(tmp_path / "next")):
        assert "RC" in model["labels"] and model["architecture"]["cavity"]


def test_cavity_labels_teach_the_cavity(operated, tmp_path):
    run("hypergraph", "training", cavity="true", epochs=1, steps_per_epoch=120, **operated)
    model = description(tmp_path / "run")
    assert list(model["labels"]) == ["TC", "WT", "ET", "RC"] and model["validation"]["subsets"]["t1c"]["RC"] > 0.6
    assert model["fusion"]["t1c"]["RC"] > 0.01 and float(rows(tmp_path / "run" / "stages.csv")[-1]["RC"]) > 0.6
    folders = {"dataset_dir": tmp_path / "new", "model_dir": tmp_path / "run", "output_dir": tmp_path / "out"}
    run("hypergraph", "inference", output_labels="brats2024", **folders)
    assert (mask_of(tmp_path / "out", "p0")[resected(40)] == 4).mean() > 0.6


def test_a_model_with_no_cavity_says_that_it_takes_one_as_background(operated, tmp_path, capsys):
    run("hypergraph", "training", **operated, **BRIEF)
    model = description(tmp_path / "run")
    assert "--cavity true" in capsys.readouterr().out
    assert list(model["labels"]) == list(model["fusion"]["t1c"]) == ["TC", "WT", "ET"]
