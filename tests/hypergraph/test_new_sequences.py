"""Learning sequences beyond the four, from a model that has no replay buffer."""

import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.prediction.calibration import Outcome
from glioma_hypergraph import Segmenter, segment
from glioma_hypergraph.fusion import harmed_regions

from helpers import BRIEF, PHANTOM, assert_same_weights, cases_of, description, mask_of, refused, rows, run, save
from phantoms import phantom, write_phantom

FOUR = ("flair", "t1", "t1c", "t2")


def made_up(name, seed):
    parts = phantom(seed)
    t2, flair = (parts[part].astype(np.float32) for part in ("t2", "flair"))
    inverted = {"adc": np.sqrt(t2.max() + 1 - t2), "swi": np.log1p(flair.max() + 1 - flair)}
    return inverted[name] * (t2 != 0)


def write_case(folder, seed, parts):
    write_phantom(folder, seed, [part for part in parts if part not in ("adc", "swi")])
    for name in {"adc", "swi"}.intersection(parts):
        save(folder / f"{folder.name}_{name}.nii.gz", made_up(name, seed))
    return folder


def learn(name, previous, folder, **settings):
    for seed in range(4):
        write_case(folder / f"only_{name}" / f"n{seed}", 70 + seed, (name, "seg"))
    folders = {"dataset_dir": folder / f"only_{name}", "previous_dir": previous, "output_dir": folder / name}
    run("hypergraph", "training", stages=name, **folders, **settings)
    return folder / name


@pytest.fixture(scope="module")
def bare(hypergraph_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("extra") / "bare"
    return shutil.copytree(hypergraph_run, folder, ignore=shutil.ignore_patterns("replay", "checkpoint*"))


@pytest.fixture(scope="module")
def fifth(bare):
    return learn("adc", bare, bare.parent)


@pytest.fixture(scope="module")
def sixth(fifth):
    return learn("swi", fifth, fifth.parent, epochs=1)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return write_case(tmp_path_factory.mktemp("all") / "p", 9, (*FOUR, "adc", "swi", "seg"))


def probabilities(model, case, *names):
    files = {name: case / f"p_{name}.nii.gz" for name in names}
    result = Segmenter(model, engine="pytorch", **PHANTOM)(**files)
    assert result.sequences == names
    return np.stack([image.get_fdata() for image in result.probabilities.values()])


def test_a_fifth_sequence_is_learnt_and_the_four_stay_exactly_as_they_were(bare, fifth, case):
    model, before = description(fifth), description(bare)
    assert model["sequences"] == [*FOUR, "adc"] and model["validation"]["subsets"]["adc"]["WT"] > 0.7
    assert before["validation"]["subsets"].items() < model["validation"]["subsets"].items()
    for names in (FOUR, ("t1c",)):
        assert np.array_equal(probabilities(fifth, case, *names), probabilities(bare, case, *names))


def test_a_sixth_keeps_both(fifth, sixth, case):
    assert description(sixth)["architecture"]["own_paths"] == ["adc", "swi"]
    for names in ((*FOUR, "adc"), ("adc",)):
        assert np.array_equal(probabilities(sixth, case, *names), probabilities(fifth, case, *names))


def test_tuning_one_sequence_leaves_the_other_three(bare, case, tmp_path):
    for seed in range(4):  # another scanner's, on which there is something to gain
        folder = write_case(tmp_path / "in" / f"n{seed}", 70 + seed, ("seg",))
        save(folder / f"n{seed}_t1.nii.gz", made_up("swi", 70 + seed))
    run("hypergraph", "training", dataset_dir=tmp_path / "in", previous_dir=bare, output_dir=tmp_path, stages="t1")
    old, new = (torch.load(folder / "model.pt") for folder in (bare, tmp_path))
    assert_same_weights({name: new[name] for name in old}, old)
    assert not torch.equal(new["paths.0.head.0.weight"], old["head.0.weight"])
    others = ("flair", "t1c", "t2")
    assert np.array_equal(probabilities(tmp_path, case, *others), probabilities(bare, case, *others))


def test_where_there_are_buffers_a_new_sequence_shares_the_network_and_replays(hypergraph_run, tmp_path):
    model = description(learn("adc", hypergraph_run, tmp_path, **BRIEF))
    assert model["architecture"]["own_paths"] == []
    assert {row["sequence"] for row in model["stage_dice"] if row["stage"] == 5} == {*FOUR, "adc"}


def test_evaluation_scores_each_alone_all_and_all_but_one(sixth, case, tmp_path):
    run("hypergraph", "evaluation", dataset_dir=case.parent, model_dir=sixth, output_dir=tmp_path)
    names = [row["modalities"] for row in rows(tmp_path / "table.csv")]
    assert [name.count("+") + 1 for name in names[:-1]] == [1] * 6 + [5] * 6 + [6]
    assert {row["modalities"] for row in rows(tmp_path / "metrics.csv")} == set(names[:-1])
    assert "| FLAIR | T1 | T1c | T2 | ADC | SWI | n |" in (tmp_path / "table.md").read_text()
    assert '<th class="dot">SWI</th>' in (tmp_path / "report.html").read_text()
    assert '"name":"ADC"' in (tmp_path / "p" / ".view.js").read_text()


def test_folders_lists_and_python_give_one_mask(fifth, case, tmp_path):
    run("hypergraph", "inference", dataset_dir=case, model_dir=fifth, output_dir=tmp_path / "a", modalities="ADC")
    (tmp_path / "list.csv").write_text(f"case,ADC\np,{case / 'p_adc.nii.gz'}\n")
    run("hypergraph", "inference", dataset_dir=tmp_path / "list.csv", model_dir=fifth, output_dir=tmp_path / "b")
    mask = np.asarray(
        segment(adc=nib.load(case / "p_adc.nii.gz"), model_dir=fifth, engine="pytorch", **PHANTOM).dataobj
    )
    for output in (tmp_path / "a", tmp_path / "b"):
        assert mask.any() and np.array_equal(mask_of(output, "p"), mask)
        assert (cases_of(output)["p"]["modalities"], cases_of(output)["p"]["et_ml"]) == ("adc", "")
    with refused("--modalities cannot be 'swi'", "adc"):
        run("hypergraph", "inference", dataset_dir=case, model_dir=fifth, output_dir=tmp_path / "c", modalities="swi")


def test_a_sequence_of_noise_does_not_drag_down_the_fused_mask(bare, tmp_path):
    for seed in range(4):
        folder = write_case(tmp_path / "in" / f"n{seed}", 80 + seed, (*FOUR, "seg"))
        brain = phantom(80 + seed)["t2"] != 0
        noise = np.random.default_rng(seed).uniform(1, 2, brain.shape).astype(np.float32)
        save(folder / f"n{seed}_noise.nii.gz", noise * brain)
    folders = {"dataset_dir": tmp_path / "in", "previous_dir": bare, "output_dir": tmp_path / "run"}
    run("hypergraph", "training", stages="noise", epochs=1, skip_checks="sequences,same_head", **folders)
    subsets = description(tmp_path / "run")["validation"]["subsets"]
    for region in ("WT", "TC", "ET"):
        assert subsets["flair+t1+t1c+t2+noise"][region] > subsets["flair+t1+t1c+t2"][region] - 0.003


@pytest.mark.parametrize("name", ["adc", "flair"])
def test_labels_without_a_core_do_not_wipe_it_from_the_fused_mask(bare, case, tmp_path, name):
    for seed in range(4):
        folder = tmp_path / "in" / f"n{seed}"
        save(folder / f"n{seed}_{name}.nii.gz", made_up("adc", 70 + seed))
        save(folder / f"n{seed}_seg.nii.gz", np.uint8(2) * (phantom(70 + seed)["seg"] > 0))
    settings = {"dataset_dir": tmp_path / "in", "labels": "brats2018", "stages": name}
    run("hypergraph", "training", previous_dir=bare, output_dir=tmp_path, **settings)
    others = tuple(other for other in FOUR if other != name)
    found = probabilities(tmp_path, case, *(other for other in (*FOUR, "adc") if other in (*FOUR, name)))
    np.testing.assert_allclose(found[1:], probabilities(bare, case, *others)[1:], atol=1e-3)


def test_a_run_that_is_to_keep_no_pixels_copies_none_forward(hypergraph_run, tmp_path):
    assert not list(learn("adc", hypergraph_run, tmp_path, replay=False, val_replay_share=0, **BRIEF).glob("replay/*"))


def test_harm_is_judged_on_the_patients_that_have_the_sequence_and_others():
    def outcome(patient, subset, wt):
        return Outcome(patient, subset, {}, {"WT": wt, "TC": 0.5, "ET": 0.5}, case=patient)

    others = [outcome("a", ("adc",), 0.1), outcome("b", ("t2",), 0.9)]
    assert harmed_regions("adc", others) == []
    assert harmed_regions("adc", [*others, outcome("c", ("t2",), 0.8), outcome("c", ("t2", "adc"), 0.7)]) == ["WT"]


@pytest.mark.parametrize(("with_adc", "other_visit", "harmed"), [(0.7, 0.9, []), (0.5, 0.4, ["WT"])])
def test_harm_is_judged_within_a_visit(with_adc, other_visit, harmed):
    masks = [("first", ("t2",), 0.6), ("first", ("t2", "adc"), with_adc), ("second", ("t2",), other_visit)]
    outcomes = [Outcome("a", subset, {}, {"WT": dice}, case=case) for case, subset, dice in masks]
    assert harmed_regions("adc", outcomes) == harmed


@pytest.mark.parametrize(
    ("name", "words"),
    [("flar", "Did you mean 'flair'"), ("seg", "another meaning"), ("t1post", "a name for t1c"), ("a/b", "letters")],
)
def test_a_name_that_is_a_slip_is_refused(bare, few, tmp_path, name, words):
    with refused(words):
        run("hypergraph", "training", dataset_dir=few, previous_dir=bare, output_dir=tmp_path / "run", stages=name)
