"""What the review server writes and refuses, with no browser."""

import json
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from flask import Flask
from glioma_common.results.store import ResultStore
from glioma_common.server.guard import Guard
from glioma_common.server.masks import MaskFiles
from glioma_common.server.serve import serve
from glioma_common.workflows.stored import refresh
from glioma_common.workflows.study import write_study

from helpers import cases_of, mask_of, refused, save, voxels
from phantoms import AFFINE, SHAPE, phantom
from rule_network import run_by_rule

SAGITTAL = [[2, -1], [0, 1], [1, -1]]  # the order and the direction of the file's axes
VALUES = {"brats2018": [0, 2, 1, 4, 0], "brats2024": [0, 2, 1, 3, 4], "brats_ped": [0, 4, 2, 1, 0]}  # of each label


@pytest.fixture(scope="module")
def study_in(graph_run, tmp_path_factory):
    root = tmp_path_factory.mktemp("edits")
    (root / "p").mkdir()
    for sequence in ("flair", "t1c"):
        nib.Nifti1Image(phantom(5)[sequence], AFFINE).as_reoriented(SAGITTAL).to_filename(
            root / "p" / f"p_{sequence}.nii"
        )

    def study_in(scheme, folder):
        if not (root / scheme).exists():
            run_by_rule("inference", graph_run, dataset_dir=root / "p", output_dir=root / scheme, output_labels=scheme)
        return ResultStore(shutil.copytree(root / scheme, folder / "out"))

    return study_in


def in_ras(path):
    return np.array(nib.as_closest_canonical(nib.load(path)).dataobj)


def paint(masks, runs):
    return masks.edit("p", masks.read("p").version, np.array(runs))


@pytest.mark.parametrize("scheme", VALUES)
def test_random_edits_change_their_own_voxels_and_no_other(study_in, scheme, tmp_path):
    store, random = study_in(scheme, tmp_path), np.random.default_rng(0)
    path, cavity = store["p"].image("seg"), store["p"].image("cavity")
    affine = nib.load(path).affine
    if scheme == "brats_ped":  # a cyst, drawn in an editor, is read as core and must stay a cyst
        save(path, np.where(voxels(path) == 2, 3, voxels(path)).astype(np.float32), affine)
    expected, in_cavity, masks = in_ras(path), np.zeros(SHAPE, bool), MaskFiles(store)
    for step in range(6):
        runs = [[x, *random.integers(12, 28, 2), random.integers(1, 9), 0, random.integers(5)] for x in range(12, 32)]
        version = paint(masks, runs)
        for x, y, z, length, _, label in runs:
            expected[x, y, z : z + length], in_cavity[x, y, z : z + length] = VALUES[scheme][label], label == 4
        assert np.array_equal(in_ras(path), expected) and np.array_equal(nib.load(path).affine, affine)
        assert not cavity.exists() if scheme == "brats2024" else np.array_equal(in_ras(cavity), in_cavity)
        if step % 3 == 2:
            assert write_study(store).results[0].mask_version == version == MaskFiles(store).read("p").version
    assert float(cases_of(store.path)["p"]["cavity_ml"]) == pytest.approx(0.064 * in_cavity.sum())


def test_the_view_says_how_the_file_counts_its_slices(study_in, tmp_path):
    store = study_in("brats2018", tmp_path)
    view = json.loads((store["p"].path / ".view.js").read_text().removeprefix("showView(").removesuffix(");\n"))
    grid, mask = view["grid"], mask_of(store.path, "p")
    runs, place = view["mask"], np.zeros((3, np.prod(view["mask"]["shape"])), int)
    labels = np.repeat(runs["labels"], np.diff([*runs["starts"], place.shape[1]]))
    for axis, indices in enumerate(np.indices(runs["shape"]).reshape(3, -1)):
        indices = indices + runs["start"][axis] + grid["start"][axis]
        place[grid["file_axes"][axis]] = grid["shape"][axis] - 1 - indices if grid["is_reversed"][axis] else indices
    assert np.array_equal(mask[tuple(place)], np.take(VALUES["brats2018"], labels)) and labels.any()


def test_a_correction_in_another_format_is_edited_on_and_kept(study_in, tmp_path):
    store = study_in("brats2018", tmp_path)
    path, other = store["p"].image("seg"), store["p"].path / "p_seg.nrrd"
    image = SimpleITK.ReadImage(path)
    SimpleITK.WriteImage(image * (image != 1), other)
    expected, theirs = in_ras(path) * (in_ras(path) != 1), other.read_bytes()
    paint(MaskFiles(store), [[3, 4, 5, 1, 0, 3]])
    expected[3, 4, 5] = 4
    assert np.array_equal(in_ras(path), expected) and write_study(store).results[0].mask_source == "corrected"
    assert [kept.read_bytes() for kept in store["p"].path.glob("*.nrrd")] == [theirs] and not other.exists()


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd"])
def test_undoing_gives_a_cyst_back(study_in, ending, tmp_path):
    store = study_in("brats_ped", tmp_path)
    path, masks = store["p"].image("seg"), MaskFiles(store)
    model, image = in_ras(path), SimpleITK.ReadImage(path)
    SimpleITK.WriteImage(image + (image == 2), path.with_name(f"p_seg.{ending}"))  # only the cyst is the editor's
    expected, (first, second, *_) = np.where(model == 2, 3, model), np.argwhere(model == 2)
    for voxel in (first, second):
        paint(masks, [[*voxel, 1, 2, 0]])
    for voxel in (second, first):
        paint(masks, [[*voxel, 1, 0, 2]])
    assert np.array_equal(in_ras(path), expected)

    paint(masks, [[*first, 1, 2, 0]])
    expected[*first] = 0
    masks.edit("p", masks.read("p").version, np.array([[*first, 1, 0, 2]]), keeps_copy=True)  # "Revert all"
    assert np.array_equal(in_ras(path), model)
    paint(masks, [[*first, 1, 2, 0]])
    assert np.array_equal(in_ras(path), expected)


def test_a_kill_while_an_edit_is_measured_loses_no_file(study_in, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def replace_until_killed(path, target):
        if not next(allowed, False):
            raise Killed
        return real(path, target)

    real, edited = Path.replace, study_in("brats2018", tmp_path)
    model, version = mask_of(edited.path, "p"), paint(MaskFiles(edited), [[3, 4, 5, 1, 0, 3]])
    for count in range(99):
        store, allowed = ResultStore(shutil.copytree(edited.path, tmp_path / str(count))), iter([True] * count)
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Path, "replace", replace_until_killed)
            refresh(store, "p")
            break
        assert refresh(store, "p").result.mask_version == version
        assert version in (store["p"].path / ".view.js").read_text() and not list(store["p"].path.glob("kept-*"))
        assert np.array_equal(voxels(store["p"].image("model")), model)
    assert 3 < count < 98


def test_the_address_that_starts_the_browser_works_once():
    app, guard = Flask(__name__), Guard()
    guard.protect(app)
    first, second = (app.test_client().get(f"/{guard.ticket}") for _ in range(2))
    assert (first.location, second.status_code) == (f"/{guard.token}/review.html", 403)


def test_the_command_names_a_wrong_folder_and_a_port_in_use(study_in, tmp_path):
    store = study_in("brats2018", tmp_path)
    with refused(store["p"].path, "is not an output folder"):
        serve(store["p"].path, 0, open_browser=False)
    with socket.create_server(("127.0.0.1", 0)) as taken, refused("--port", "in use", "0 for a free one"):
        serve(store.path, taken.getsockname()[1], open_browser=False)
