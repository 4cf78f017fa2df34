import json
import shutil
import subprocess
import time

import pytest
import torch
from glioma_common.prediction.model import Model
from glioma_common.training import RunFolder
from glioma_common.training.schedule import WarmupCosine

from helpers import BRIEF, assert_same_weights, bundle_path, command, contents, description, refused, rows, run, succeed
from phantoms import write_phantom


def final_weights(folder):
    return torch.load(folder / "checkpoint.pt")["network"]


def test_a_run_learns_and_leaves_its_files(trained):
    model = description(trained)
    assert model["validation"]["mean_dice"] > 0.5
    assert len(model["validation"]["subsets"]) == 15
    assert (model["format_version"], model["sequences"]) == (2, ["flair", "t1", "t1c", "t2"])
    assert "phantom" not in json.dumps(model)
    split = json.loads((trained / "split.json").read_text())
    assert (len(split["training"]), len(split["validation"])) == (6, 2)
    assert (trained / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert b"train_loss" in next((trained / "tensorboard").glob("events*")).read_bytes()
    assert not (trained / "preprocessed_cache").exists()


def test_the_best_weights_are_kept(graph_run):
    best = max(float(row["val_mean_dice"]) for row in rows(graph_run / "history.csv"))
    assert description(graph_run)["validation"]["mean_dice"] == best


def test_after_kill_9_the_same_command_ends_with_the_same_weights(few, tmp_path, capsys):
    settings = {"dataset_dir": few, "epochs": 3, "steps_per_epoch": 12, "val_interval": 3, "num_workers": 1}
    run("graph", "training", output_dir=tmp_path / "unbroken", **settings | {"num_workers": 0})
    broken = command("graph", "training", output_dir=tmp_path / "broken", **settings)
    with subprocess.Popen(broken, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "broken" / "checkpoint.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.1)
        process.kill()
    assert torch.load(tmp_path / "broken" / "checkpoint.pt")["epoch"] < 3
    with refused("interrupted", "no weights yet"):
        Model(tmp_path / "broken", "brats_graph_segmentation")
    assert "Resuming after epoch" in succeed(broken)
    Model(tmp_path / "broken", "brats_graph_segmentation")
    assert "interrupted" not in capsys.readouterr().out
    assert_same_weights(final_weights(tmp_path / "broken"), final_weights(tmp_path / "unbroken"))
    assert description(tmp_path / "broken") == description(tmp_path / "unbroken")


@pytest.mark.parametrize("continued", [False, True])
def test_stages_resume_exactly_from_every_epoch(continued, few, hypergraph_run, tmp_path, monkeypatch):
    settings = {"dataset_dir": few, "stages": "t2,flair", "epochs": 2, "steps_per_epoch": 2, "modalities": "t2,flair"}
    settings |= {"previous_dir": hypergraph_run} if continued else {}
    run("hypergraph", "training", output_dir=tmp_path / "unbroken", **settings)
    save, attempted = RunFolder.save_checkpoint, set()

    def die_the_first_time(folder, state):
        """The worst moment: the epoch's buffers and model are written, but its checkpoint is not."""
        if state["epoch"] not in attempted:
            attempted.add(state["epoch"])
            raise KeyboardInterrupt
        save(folder, state)

    monkeypatch.setattr(RunFolder, "save_checkpoint", die_the_first_time)
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            run("hypergraph", "training", output_dir=tmp_path / "broken", **settings)
    run("hypergraph", "training", output_dir=tmp_path / "broken", **settings)
    assert_same_weights(final_weights(tmp_path / "broken"), final_weights(tmp_path / "unbroken"))
    assert description(tmp_path / "broken") == description(tmp_path / "unbroken")
    for buffer in (tmp_path / "unbroken" / "replay").iterdir():
        assert buffer.read_bytes() == (tmp_path / "broken" / "replay" / buffer.name).read_bytes()


@pytest.mark.parametrize("change", [{"seed": 1}, {"epochs": 9}, {"optimizer#weight_decay": 0.5}])
def test_a_folder_made_with_other_settings_is_refused(bundle, trained, cohort, change):
    before = contents(trained)
    ((key, value),) = change.items()
    with refused(f"other settings (--{key} was", f"is now {value})"):
        run(bundle, "training", dataset_dir=cohort / "train", output_dir=trained, **change)
    assert contents(trained) == before


def test_data_counts_by_content_not_by_path(graph_run, cohort, tmp_path):
    before = (graph_run / "model.pt").read_bytes()
    moved = shutil.copytree(cohort / "train", tmp_path / "moved")
    run("graph", "training", dataset_dir=moved, output_dir=graph_run)
    write_phantom(moved / "phantom3", 77)
    with refused("other settings", "phantom3"):
        run("graph", "training", dataset_dir=moved, output_dir=graph_run)
    assert (graph_run / "model.pt").read_bytes() == before


def test_other_weights_and_the_bundles_folder_are_not_written_over(few, tmp_path):
    (tmp_path / "model.pt").write_text("someone's")
    with refused("already holds model.pt"):
        run("graph", "training", dataset_dir=few, output_dir=tmp_path)
    with refused("inside the bundle"):
        run("graph", "training", dataset_dir=few, output_dir=bundle_path("graph") / "models")


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(bundle, few, tmp_path, monkeypatch):
    monkeypatch.setattr(WarmupCosine, "__call__", lambda _, step: 1.0 if step < 2 else float("inf"))
    with refused("step 4", "not finite"):
        run(bundle, "training", dataset_dir=few, output_dir=tmp_path, epochs=2, steps_per_epoch=2)
    assert torch.load(tmp_path / "checkpoint.pt")["epoch"] == 1
    assert all(value.isfinite().all() for value in final_weights(tmp_path).values())


def test_the_weights_of_a_run_that_stopped_early_come_with_a_warning(few, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(WarmupCosine, "__call__", lambda _, step: 1.0 if step < 1 else float("inf"))
    with refused("not finite"):
        run("graph", "training", dataset_dir=few, output_dir=tmp_path, epochs=3, steps_per_epoch=1, val_interval=1)
    Model(tmp_path, "brats_graph_segmentation")
    assert "was interrupted. Its best weights so far are used" in capsys.readouterr().out


def test_cases_that_lack_sequences_train(tmp_path):
    for seed, parts in enumerate([("flair",), ("t1c", "flair"), ("t1c",), ("flair", "t1c")]):
        write_phantom(tmp_path / "data" / f"p{seed}", seed, (*parts, "seg"))
    run("graph", "training", dataset_dir=tmp_path / "data", output_dir=tmp_path / "run", epochs=1)
    assert description(tmp_path / "run")["sequences"] == ["flair", "t1c"]
    assert description(tmp_path / "run")["validation"]["mean_dice"] > 0.2


def test_cases_with_no_tumour_train_and_score(bundle, cohort, tmp_path):
    data = shutil.copytree(cohort / "train", tmp_path / "data")
    for seed, folder in enumerate([data / "clear0", data / "clear1", tmp_path / "validation" / "clear2"]):
        write_phantom(folder, 50 + seed, tumour=False)
    write_phantom(tmp_path / "validation" / "p", 60)
    folders = {"dataset_dir": data, "val_dataset_dir": tmp_path / "validation", "output_dir": tmp_path / "run"}
    run(bundle, "training", modalities="flair", epochs=1, steps_per_epoch=120, **folders)
    run(
        bundle, "evaluation", dataset_dir=tmp_path / "validation", model_dir=tmp_path / "run", output_dir=tmp_path / "e"
    )
    scores = [row for row in rows(tmp_path / "e" / "metrics.csv") if row["region"] == "WT"]
    assert [float(scores[0][name]) for name in ("dice", "hd95", "lesion_dice", "lesion_hd95")] == [1, 0, 1, 0]
    assert float(scores[1]["dice"]) > 0.7


def test_every_bad_case_is_named_before_the_first_step(few, tmp_path):
    data = shutil.copytree(few, tmp_path / "data")
    (data / "p0" / "p0_seg.nii.gz").unlink()
    (data / "p1" / "p1_t2.nii.gz").write_bytes(b"")
    with refused("p0: The case has no label map", "p1_t2.nii.gz is empty"):
        run("graph", "training", dataset_dir=data, output_dir=tmp_path / "run")
    assert not (tmp_path / "run" / "checkpoint.pt").exists()


def test_validating_on_training_voxels_is_refused(few, tmp_path):
    write_phantom(tmp_path / "validation" / "renamed", 20)
    with refused("renamed has the same voxels as the training case p0"):
        run("graph", "training", dataset_dir=few, val_dataset_dir=tmp_path / "validation", output_dir=tmp_path / "run")


def test_a_kept_cache_is_reused_and_follows_its_inputs(few, tmp_path):
    data, cache = shutil.copytree(few, tmp_path / "data"), tmp_path / "cache"
    counts = []
    for name in ("first", "same", "changed"):
        if name == "changed":
            write_phantom(data / "p1", 99)
        run("graph", "training", dataset_dir=data, cache_dir=cache, output_dir=tmp_path / name, **BRIEF)
        counts.append(len(list(cache.iterdir())))
    assert counts == [3, 3, 4]


def test_training_starts_from_the_shipped_weights(bundle, few, tmp_path):
    shipped = bundle_path(bundle) / "models"
    start = {"pretrained_dir": shipped} if bundle == "graph" else {"previous_dir": shipped, "stages": "t2"}
    settings = {"learning_rate": 1e-5, "num_workers": 0, "modalities": "t2", **BRIEF, **start}
    run(bundle, "training", overlays=[], dataset_dir=few, output_dir=tmp_path, **settings)
    run(bundle, "training", overlays=[], dataset_dir=few, output_dir=tmp_path, **settings)  # resumes
    before, after = torch.load(shipped / "model.pt"), torch.load(tmp_path / "model.pt")
    weights = {name: name.removeprefix("paths.0.") for name in after if name.endswith("weight")}
    moved = max((after[name] - before[source]).abs().max() for name, source in weights.items())
    assert moved < 1e-3 and (moved > 0) == (description(tmp_path)["fine_tuning"]["best_epoch"] > 0)


def test_mixed_precision_trains_with_a_float32_loss(bundle, few, tmp_path):
    types = set()
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, _, output: types.add((type(module).__name__[-4:], getattr(output, "dtype", None)))
    )
    with hook:
        run(bundle, "training", dataset_dir=few, output_dir=tmp_path, amp="true", modalities="t1", **BRIEF)
    assert {("ReLU", torch.bfloat16), ("Loss", torch.float32)} <= types
