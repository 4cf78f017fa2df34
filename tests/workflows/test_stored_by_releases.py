"""What each release wrote from three phantoms: models, runs that were stopped and let finish, and output folders.

In 0.2.0's ``masks``, p0 is accepted, p1 is corrected and p2 is rejected.
"""

import json
import shutil
import zipfile

import monai.bundle
import numpy as np
import pytest
import torch
from glioma_common.commands.export.pack import export_bundles
from glioma_common.prediction.model import Model
from glioma_common.scoring.dice import dice
from glioma_common.workflows.compare import compare_evaluations
from glioma_common.workflows.study import report_study
from glioma_common.workflows.training import start_from
from glioma_graph import GraphSegmenter
from monai.bundle import ConfigParser

from helpers import BRIEF, ROOT, bundle_path, cases_of, contents, description, mask_of, refused, rows, run, save, voxels
from phantoms import SHAPE, phantom

RELEASES = ("0.1.0", "0.2.0")


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


def only(release):
    return pytest.mark.parametrize("release", [release])


@pytest.fixture
def stored(release, tmp_path):
    zipfile.ZipFile(ROOT / "tests" / "data" / f"release_{release}.zip").extractall(tmp_path)
    return tmp_path


def begun_with(bundle, release):
    if bundle == "hypergraph":
        return {"epochs": 2, "steps_per_epoch": 15, "stages": "flair,t1c"}
    inner = {"train#augmentation#transforms#7#prob": 0.9} if release == "0.2.0" else {}
    return {"epochs": 2, "steps_per_epoch": 20, **inner}


def assert_same_mask(now, before):
    assert before.any() and min(dice(now == label, before == label) for label in (1, 2, 4)) >= 0.999


@only("0.1.0")
def test_a_model_gives_the_same_masks_and_its_output_folder_reruns(bundle, stored):
    output = stored / bundle / "masks"
    before, table = {name: mask_of(output, name) for name in cases_of(output)}, cases_of(output)
    corrected = save(output / "p1" / "p1_seg.nii.gz", phantom(3)["seg"]).read_bytes()
    run(bundle, "inference", dataset_dir=stored / "cases", model_dir=stored / bundle / "finished", output_dir=output)
    for name, mask in before.items():
        assert_same_mask(voxels(output / name / f"{name}_{'model' if name == 'p1' else 'seg'}.nii.gz"), mask)
        assert list(cases_of(output)[name])[: len(table[name])] == list(table[name])
    assert (output / "p1" / "p1_seg.nii.gz").read_bytes() == corrected and not list(output.rglob("kept-*"))


@only("0.2.0")
def test_a_reviewed_folder_reruns_with_its_masks_correction_and_verdicts(bundle, stored):
    output = stored / bundle / "masks"
    masks, table = {path: voxels(path) for path in output.glob("*/*.nii.gz")}, cases_of(output)
    users = {path: path.read_bytes() for path in (output / "p1" / "p1_seg.nii.gz", output / "review.csv")}
    run(bundle, "inference", dataset_dir=stored / "cases", model_dir=stored / bundle / "finished", output_dir=output)
    assert len(masks) == 4 and not list(output.rglob("kept-*"))
    for path, mask in masks.items():
        assert_same_mask(voxels(path), mask)
    assert {path: path.read_bytes() for path in users} == users
    for name, row in cases_of(output).items():
        assert list(row)[: len(table[name])] == list(table[name])
        assert row["mask_source"] == table[name]["mask_source"]
        assert float(row["wt_ml"]) == pytest.approx(float(table[name]["wt_ml"]), rel=0.002)
        path = output / name / f"{name}_seg.nii.gz"
        if np.array_equal(voxels(path), masks[path]):  # on another processor, a voxel may differ
            for column in ("mask_version", "review", "review_comment"):
                assert row[column] == table[name][column]


def test_an_output_folder_opens_whole_with_no_input(release, stored):
    output = stored / "graph" / "masks"
    shutil.rmtree(stored / "cases")
    before, files = cases_of(output), contents(output)
    report_study(output)
    for name, row in cases_of(output).items():
        assert {column: row[column] for column in before[name]} == before[name] and row["version"] == release
        assert (output / name / ".picture-pred.jpg").exists()
    assert all(path.read_bytes() == content for path, content in files.items() if path.name.endswith(".nii.gz"))
    lesions = rows(output / "lesions.csv")
    assert {row["case"] for row in lesions} == before.keys() and all(row["side"] for row in lesions) == (
        release == "0.2.0"
    )
    save(output / "p0" / "p0_seg.nii.gz", phantom(3)["seg"])
    result = report_study(output).results[0]
    assert result.mask_source == "corrected" and not list(output.rglob("kept-*"))
    assert result.volumes["WT"] == pytest.approx(0.064 * np.count_nonzero(phantom(3)["seg"]))


@only("0.2.0")
def test_a_reviewed_folder_gives_its_accepted_and_corrected_masks_as_labels(stored):
    review, output = stored / "graph" / "masks", stored / "out"
    settings = {"dataset_dir": stored / "cases", "model_dir": stored / "graph" / "finished", "all_subsets": False}
    run("graph", "evaluation", review_dir=review, output_dir=output, **settings)
    scores = {row["case"]: float(row["dice"]) for row in rows(output / "metrics.csv") if row["region"] == "WT"}
    corrected = dice(mask_of(review, "p1") > 0, mask_of(output, "p1") > 0)
    assert scores == pytest.approx({"p0": 1, "p1": corrected}, abs=1e-3)


@only("0.2.0")
def test_an_evaluation_is_compared_and_reruns_with_the_same_scores(stored):
    output = stored / "graph" / "scores"
    before = shutil.copytree(output, stored / "before")
    run("graph", "evaluation", dataset_dir=stored / "cases", model_dir=stored / "graph" / "finished", output_dir=output)
    old, new = (
        {(row["case"], row["modalities"], row["region"]): float(row["dice"]) for row in rows(path / "metrics.csv")}
        for path in (before, output)
    )
    assert len(old) == 27 and new == pytest.approx(old, abs=2e-3)
    compare_evaluations(before, output, stored / "comparison")
    assert rows(stored / "comparison" / "comparison.csv")


def test_an_unfinished_run_resumes_with_the_recipe_that_it_began_with(bundle, release, stored):
    folder, unbroken = stored / bundle / "unfinished", stored / bundle / "finished"
    before = contents(folder)
    with refused("other settings", "seed was 0, and is now 1"):
        run(bundle, "training", dataset_dir=stored / "cases", output_dir=folder, seed=1, **begun_with(bundle, release))
    assert contents(folder) == before
    run(bundle, "training", dataset_dir=stored / "cases", output_dir=folder, **begun_with(bundle, release))
    losses = [[float(row["loss"]) for row in rows(path / "history.csv")] for path in (folder, unbroken)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
    ours, theirs = (
        torch.cat([part.flatten() for part in torch.load(path / "model.pt").values()]) for path in (folder, unbroken)
    )
    assert (ours - theirs).abs().median() < 2e-3  # not the same bits, on another processor


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"small_window_share": 0.5}, "small_window_share was 0,"),
        ({"min_lesion_ml": 2}, "min_lesion_ml was 0.5"),
        ({"schedule#hold": 0.3}, "schedule#hold was 0.0"),
        ({"optimizer#weight_decay": 0.5}, "weight_decay was 0.05"),
        ({"network_def#heads": 4}, "heads was the default"),
        ({"train#trainer#fix_statistics_after": "$@epochs"}, "fix_statistics_after"),
        ({"loss": {"_target_": "DiceLoss"}}, "DiceLoss"),
        ({"+train#handlers": [{"_target_": "GarbageCollector"}]}, "GarbageCollector"),
    ],
)
def test_an_unfinished_run_is_refused_with_any_other_setting(release, stored, change, words):
    (stored / "change.json").write_text(json.dumps(change))
    settings = {"dataset_dir": stored / "cases", "output_dir": stored / "graph" / "unfinished"}
    with refused("other settings", words):
        run(
            "graph",
            "training",
            overlays=["debug.yaml", stored / "change.json"],
            **settings,
            **begun_with("graph", release),
        )
    with refused("other settings", "bundle was brats_graph"):
        run("hypergraph", "training", **settings)


@only("0.2.0")
def test_a_run_of_the_baseline_is_taken_up(stored):
    settings = {"dataset_dir": stored / "cases", "output_dir": stored / "graph" / "segresnet_begun", "check": True}
    settings |= {"overlays": ["debug.yaml", "ablations/segresnet.yaml"], "epochs": 2, "steps_per_epoch": 25}
    with refused("init_filters was 2, and is now 8"):
        run("graph", "training", **settings)
    run("graph", "training", **settings, **{"network_def#init_filters": 2})


def test_a_model_keeps_its_own_ways(bundle, release, stored):
    model, has_them = Model(stored / bundle / "finished", bundle_path(bundle).name), release == "0.2.0"
    assert (model.second_look, model.trim_faded_edge, "within_brain" in model.cleanup) == (has_them,) * 3
    assert model.skip_slices == (has_them and bundle == "hypergraph") and "faded_edge" not in model.cleanup
    if bundle == "graph":
        parser = ConfigParser(ConfigParser.load_config_file(bundle_path(bundle) / "configs" / "inference.json"))
        parser["model_dir"] = model.folder
        inferer = parser.get_parsed_content("inferer")
        assert (inferer.narrow_second_look, inferer.spare_voxels) == (False, 0)


def test_a_run_from_the_shipped_weights_resumes_once_those_have_changed(release, stored):
    folder, shipped = stored / "graph" / "unfinished", bundle_path("graph") / "models"
    record = json.loads((folder / "run.json").read_text())
    record["settings"]["starting weights"] = "the hash of what that release shipped"
    (folder / "run.json").write_text(json.dumps(record))
    settings = {"dataset_dir": stored / "cases", "output_dir": folder, **begun_with("graph", release)}
    with refused("starting weights"):
        run("graph", "training", pretrained_dir=stored / "graph" / "finished", **settings)
    run("graph", "training", pretrained_dir=shipped, **settings)
    assert len(rows(folder / "history.csv")) == 2


@pytest.mark.parametrize("overlays", [[], ["debug.yaml"]])
def test_a_model_is_fine_tuned_in_its_own_architecture(stored, overlays):
    start, output = stored / "graph" / "finished", stored / "tuned"
    settings = {"dataset_dir": stored / "cases", "output_dir": output, "num_workers": 0, **BRIEF}
    run("graph", "training", overlays=overlays, pretrained_dir=start, **settings)
    old, new = description(start), description(output)
    assert old["architecture"].items() <= new["architecture"].items() and old["spacing"] == new["spacing"]
    assert not new["architecture"]["cavity"]


def test_a_model_gains_the_cavity_and_keeps_its_weights(stored):
    start, output = stored / "graph" / "finished", stored / "tuned"
    earlier = Model(start, bundle_path("graph").name)
    before, after = (
        start_from(GraphSegmenter(**earlier.architecture | {"cavity": cavity}), earlier, "cpu").eval()
        for cavity in (False, True)
    )
    image = torch.randn(1, 4, *earlier.window)
    torch.testing.assert_close(after(image)[:, :3], before(image))
    assert after(image)[:, 3].max() < 0
    settings = {"dataset_dir": stored / "cases", "output_dir": output, "num_workers": 0, **BRIEF}
    run("graph", "training", overlays=["after_surgery.yaml"], pretrained_dir=start, **settings)
    trained = Model(output, bundle_path("graph").name)
    assert trained.regions == ("WT", "TC", "ET", "RC")
    assert all(value.equal(trained.weights[name]) for name, value in earlier.weights.items())
    assert (trained.weights["cavity_branch.decoder.head.bias"] != -3).all()


def test_a_model_is_exported_and_loaded(bundle, stored):
    (folder,) = export_bundles(stored / "export", model_dir=stored / bundle / "finished")
    loaded = monai.bundle.load(folder.name, bundle_dir=folder.parent).state_dict()
    torch.testing.assert_close(loaded, torch.load(stored / bundle / "finished" / "model.pt"), rtol=0, atol=0)


@only("0.1.0")
def test_a_baseline_model_segments(stored):
    output = stored / "out"
    run("graph", "inference", dataset_dir=stored / "cases", model_dir=stored / "graph" / "segresnet", output_dir=output)
    assert mask_of(output, "p0").shape == SHAPE


def test_replay_buffers_are_replayed_and_carried_forward(stored, few, caplog):
    previous, output = stored / "hypergraph" / "finished", stored / "next"
    data = shutil.copytree(few, stored / "new", ignore=shutil.ignore_patterns("*flair*", "*t1*"))
    run("hypergraph", "training", dataset_dir=data, previous_dir=previous, output_dir=output, stages="t2", **BRIEF)
    assert description(output)["stages"] == ["flair", "t1c", "t2"] and "no replay buffer" not in caplog.text
    kept = [row for row in rows(output / "stages.csv") if row["stage"] == "3" and row["sequence"] == "flair"]
    assert np.mean([float(row["WT"]) for row in kept]) > 0.5
    for buffer in (previous / "replay").iterdir():
        assert (output / "replay" / buffer.name).read_bytes() == buffer.read_bytes()
