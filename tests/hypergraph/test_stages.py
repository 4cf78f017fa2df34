import shutil

import numpy as np
import pytest
import torch

from helpers import BRIEF, assert_same_weights, cases_of, contents, description, mask_of, refused, rows, run
from phantoms import SHAPE, write_phantom


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """A finished run on T1, whose images are gone."""
    folder = tmp_path_factory.mktemp("first")
    for seed in range(4):
        write_phantom(folder / "data" / f"old{seed}", seed, ("t1", "seg"))
    run("hypergraph", "training", dataset_dir=folder / "data", output_dir=folder / "run", stages="t1")
    shutil.rmtree(folder / "data")
    return folder / "run"


@pytest.fixture
def add_flair(tmp_path):
    for seed in range(4):
        write_phantom(tmp_path / "new" / f"new{seed}", 50 + seed, ("flair", "seg"))

    def add(previous, name="run", **settings):
        folders = {"dataset_dir": tmp_path / "new", "previous_dir": previous, "output_dir": tmp_path / name}
        run("hypergraph", "training", stages="flair", **folders, **settings)
        return tmp_path / name

    return add


def test_all_stages_run_in_order_and_the_table_shows_forgetting(hypergraph_run):
    assert description(hypergraph_run)["stages"] == ["t1", "t2", "flair", "t1c"]
    table = [row for row in rows(hypergraph_run / "stages.csv") if row["measured_on"] == "volumes"]
    assert len(table) == 1 + 2 + 3 + 4
    first, *_, last = (row for row in table if row["sequence"] == "t1")
    assert float(last["WT_forgetting"]) == pytest.approx(float(first["WT"]) - float(last["WT"]), abs=1e-4)
    assert (hypergraph_run / "stages.png").read_bytes().startswith(b"\x89PNG")


def test_a_later_stage_needs_no_old_images_and_leaves_the_earlier_run_alone(first_run, add_flair):
    before = contents(first_run)
    second = add_flair(first_run)
    assert contents(first_run) == before
    for name in ("training-1.pt", "validation-1.pt"):
        assert (second / "replay" / name).read_bytes() == before[first_run / "replay" / name]
    model = description(second)
    assert model["sequences"] == ["flair", "t1"]
    assert list(model["validation"]["subsets"]) == ["flair"]
    assert model["fusion"]["t1"] != description(first_run)["fusion"]["t1"]
    assert set(model["trained_on"]) > set(description(first_run)["trained_on"])

    forgotten = add_flair(first_run, "no_replay", replay=False, own_path="never")
    kept, lost = (
        next(float(row["WT"]) for row in rows(folder / "stages.csv") if (row["stage"], row["sequence"]) == ("2", "t1"))
        for folder in (second, forgotten)
    )
    assert kept > lost + 0.2
    assert not (forgotten / "replay" / "training-2.pt").exists()


def test_a_run_that_failed_at_once_leaves_no_buffer_to_the_next_in_its_folder(first_run, add_flair, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Exception, match="Failed to evaluate"):
        patch.setattr("glioma_hypergraph.training.ReplayPass.__call__", None)
        add_flair(None)
    buffer = "replay/validation-1.pt"
    assert (add_flair(first_run, **BRIEF) / buffer).read_bytes() == (first_run / buffer).read_bytes()


def test_the_buffers_hold_a_share_and_keep_validation_patients_apart(first_run):
    training, validation = (torch.load(first_run / "replay" / f"{kind}-1.pt") for kind in ("training", "validation"))
    assert len(training["patient"].unique()) == 3
    assert 8 <= len(training["images"]) <= 10  # a tenth of three brains of some 29 slices
    assert not set(training["patient"].tolist()) & set(validation["patient"].tolist())


def test_weights_with_no_buffer_keep_their_figures_unless_told_to_forget(first_run, add_flair, tmp_path, capsys):
    shutil.copytree(first_run, tmp_path / "bare", ignore=shutil.ignore_patterns("replay", "checkpoint*"))
    kept = description(add_flair(tmp_path / "bare", "kept", **BRIEF))
    assert "no replay buffer" not in capsys.readouterr().out
    assert kept["validation"]["subsets"]["t1"] == description(first_run)["validation"]["subsets"]["t1"]

    model = description(add_flair(tmp_path / "bare", own_path="never", **BRIEF))
    assert "no replay buffer for t1" in capsys.readouterr().out
    assert list(model["validation"]["subsets"]) == ["flair"]
    assert {row["sequence"] for row in model["stage_dice"] if row["stage"] == 2} == {"flair"}
    assert model["fusion"]["t1"] == description(first_run)["fusion"]["t1"]


def test_each_switch_changes_what_is_learnt(first_run, add_flair):
    def head(name, **settings):
        return torch.load(add_flair(first_run, name, **BRIEF, **settings) / "model.pt")["head.0.weight"]

    default = head("default")
    assert_same_weights(head("again"), default)
    for switch in ("tac", "supervised_replay"):
        assert not torch.equal(head(switch, **{switch: "false"}), default)
    for name in ("no_tac", "same_slice_tac"):
        assert not torch.equal(head(name, overlays=["debug.yaml", f"ablations/{name}.yaml"]), default)


def test_a_run_cannot_continue_into_its_own_folder(first_run, few):
    with refused("must lie outside"):
        run("hypergraph", "training", dataset_dir=few, previous_dir=first_run, output_dir=first_run)


def test_a_stage_that_no_case_has_is_refused_before_any_step(tmp_path):
    for seed in range(2):
        write_phantom(tmp_path / "data" / f"p{seed}", seed, ("t1", "seg"))
    with refused("No training case has t2", "--stages"):
        run("hypergraph", "training", dataset_dir=tmp_path / "data", output_dir=tmp_path / "run")
    assert not (tmp_path / "run" / "run.json").exists()


def test_unlearnt_sequences_are_never_used(first_run, tmp_path):
    for name, parts in {"both": ("t1", "t2"), "known": ("t1",), "unknown": ("t2",)}.items():
        write_phantom(tmp_path / "in" / name, 9, parts)
    with refused("1 of 3 cases failed"):
        run("hypergraph", "inference", dataset_dir=tmp_path / "in", model_dir=first_run, output_dir=tmp_path / "out")
    cases = cases_of(tmp_path / "out")
    assert "only t2, which the model has not learnt" in cases["unknown"]["message"]
    assert (cases["both"]["status"], cases["both"]["modalities"]) == ("warning", "t1")
    assert np.array_equal(mask_of(tmp_path / "out", "both"), mask_of(tmp_path / "out", "known"))


def test_the_mask_depends_on_neither_the_batch_size_nor_other_patients(hypergraph_run, cohort, tmp_path):
    run("hypergraph", "inference", dataset_dir=cohort / "test", model_dir=hypergraph_run, output_dir=tmp_path / "all")
    alone = {"dataset_dir": cohort / "test" / "no_contrast", "inferer#batch_size": 1}
    run("hypergraph", "inference", model_dir=hypergraph_run, output_dir=tmp_path / "one", **alone)
    assert mask_of(tmp_path / "all", "no_contrast").any()
    assert np.array_equal(mask_of(tmp_path / "all", "no_contrast"), mask_of(tmp_path / "one", "no_contrast"))


def test_the_paper_preset_takes_a_step_and_segments(few, tmp_path):
    small = {"batch_size": 2, "num_workers": 0, "spacing": [4, 4, 20], "window": [48, 64], "training_view": [48, 64]}
    folder = tmp_path / "run"
    run(
        "hypergraph",
        "training",
        overlays=["paper.yaml"],
        dataset_dir=few,
        output_dir=folder,
        stages="t2,t1",
        **BRIEF,
        **small,
    )
    run("hypergraph", "inference", dataset_dir=few / "p0", model_dir=folder, output_dir=tmp_path / "out")
    assert torch.load(folder / "model.pt")["encoder.4.hypergraph.fuse.weight"].shape == (1024, 2048, 1, 1)
    assert mask_of(tmp_path / "out", "p0").shape == SHAPE


def test_a_sequence_with_no_buffer_is_replayed_from_the_cases_that_have_it(first_run, few, tmp_path, capsys):
    bare = shutil.copytree(first_run, tmp_path / "bare", ignore=shutil.ignore_patterns("replay", "checkpoint*"))
    folders = {"dataset_dir": few, "previous_dir": bare, "output_dir": tmp_path / "run"}
    run("hypergraph", "training", stages="flair", own_path="never", **folders)
    assert "no replay buffer" not in capsys.readouterr().out
    assert description(tmp_path / "run")["validation"]["subsets"]["t1"]["WT"] > 0.7
    seen = set(description(tmp_path / "run")["trained_on"]) - set(description(first_run)["trained_on"])
    assert len(seen) == 4  # the FLAIR and the T1 of two cases
