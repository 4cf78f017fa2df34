import importlib
import json

import nibabel as nib
import numpy as np
import pytest
from glioma_common.errors import InputError
from glioma_graph import Segmenter, segment

from helpers import PHANTOM, cases_of, contents, mask_of, refused, rows, run, save, voxels
from phantoms import AFFINE, phantom, write_phantom


@pytest.fixture(scope="module")
def segmenter(graph_run):
    return Segmenter(graph_run, "cpu", engine="pytorch", **PHANTOM)


def test_a_cohort_gives_the_commands_results_and_writes_nothing(bundle, trained, tmp_path, monkeypatch):
    write_phantom(tmp_path / "in" / "a", 44, ("flair", "t2"))
    (write_phantom(tmp_path / "in" / "b", 5) / "b_t1.nii.gz").write_text("x")
    empty = save(write_phantom(tmp_path / "in" / "c", 46) / "c_t1.nii.gz", 0 * phantom(6)["t1"])
    output = tmp_path / "out"
    with refused("1 of 3"):
        run(bundle, "inference", dataset_dir=tmp_path / "in", model_dir=trained, output_dir=output, probabilities=True)
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path)
    segmenter = importlib.import_module(f"glioma_{bundle}").Segmenter(trained, engine="pytorch", **PHANTOM)
    a, b, c = results = list(segmenter.cohort("in"))
    assert contents(tmp_path) == before

    table, provenance = cases_of(output), json.loads((output / "provenance.json").read_text())
    assert [(result.status, [finding.code for finding in result.findings]) for result in results] == [
        ("ok", ["checks_skipped", "no_t1c", "not_calibrated"]),
        ("failed", ["unusable_input"]),
        ("warning", ["empty_sequence", "checks_skipped", "not_calibrated"]),
    ]
    assert b.mask is None and b.findings[0].file.endswith("b_t1.nii.gz") and c.findings[0].file == str(empty)
    assert provenance["settings"]["skip_checks"] == ["sequences"]
    for result in results:
        codes = " ".join(finding.code for finding in result.findings)
        assert (table[result.name]["status"], table[result.name]["findings"]) == (result.status, codes)
        assert provenance["findings"][result.name] == list(map(vars, result.findings))
        assert result.findings[0].message in (output / "report.html").read_text()
    assert np.array_equal(a.mask.dataobj, mask_of(output, "a")) and np.array_equal(a.mask.affine, AFFINE)
    assert np.array_equal(a.probabilities["ET"].dataobj, voxels(output / "a" / "a_prob_et.nii.gz"))
    columns = {"WT": "wt_ml", "TC": "tc_ml", "ET_estimate": "et_ml_estimate"}
    assert a.volumes == pytest.approx({name: float(table["a"][column]) for name, column in columns.items()})
    assert [lesion.long_mm for lesion in a.lesions] == [float(rows(output / "lesions.csv")[0]["long_mm"])]
    assert a.confidence == pytest.approx(float(rows(output / "confidence.csv")[0]["confidence"]), abs=1e-5)


def test_nibabel_images_give_the_mask_of_their_files_and_stay_unchanged(segmenter, tmp_path):
    case = write_phantom(tmp_path / "p", 4, ("flair", "t1c"))
    expected = np.asarray(segmenter(flair=case / "p_flair.nii.gz", t1c=case / "p_t1c.nii.gz").mask.dataobj)
    values = phantom(4)["t1c"].astype(np.float32)
    for t1c in (nib.Nifti1Image(values, AFFINE), nib.Nifti2Image(values, AFFINE), nib.MGHImage(values, AFFINE)):
        mask = segmenter(flair=nib.load(case / "p_flair.nii.gz"), t1c=t1c).mask
        assert expected.any() and np.array_equal(mask.dataobj, expected) and np.allclose(mask.affine, AFFINE)
    assert np.array_equal(values, phantom(4)["t1c"])


def test_the_model_is_read_once(graph_run, tmp_path, monkeypatch):
    segmenter = Segmenter(graph_run, engine="pytorch", **PHANTOM)
    monkeypatch.setattr("torch.load", None)
    for seed in range(2):
        assert segmenter(t2=nib.Nifti1Image(phantom(seed)["t2"], AFFINE)).volumes["WT"] > 0


def test_bad_input_is_named(segmenter, graph_run, tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.nii does not exist"):
        segmenter(flair=tmp_path / "nowhere.nii")
    with pytest.raises(InputError, match="the t2 image has the size"):
        segmenter(t2=nib.Nifti1Image(np.ones((9, 9)), AFFINE))
    with pytest.raises(InputError, match="no sequence"):
        segmenter()
    with pytest.raises(TypeError, match="affine"):
        segmenter(flair=phantom(0)["flair"])
    with pytest.raises(InputError, match=r"model\.pt is missing"):
        Segmenter(tmp_path)
    with pytest.raises(TypeError, match="Did you mean 'engine'"):
        Segmenter(graph_run, engin="pytorch")


def test_the_one_call_form_turns_findings_into_warnings(graph_run):
    flair = nib.Nifti1Image(phantom(0)["flair"], AFFINE)
    with pytest.warns(UserWarning, match="same voxels"):
        segment(flair=flair, t2=flair, model_dir=graph_run, engine="pytorch", **PHANTOM)
