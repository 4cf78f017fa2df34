"""Each shortcut that is there for speed gives what the plain way gives."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.core.box import Box, move
from glioma_common.core.geometry import multiply_along
from glioma_common.core.grid import Grid
from glioma_common.core.morphology import CUBE, dilate, erode, fill_holes, largest_piece
from glioma_common.core.volume import Volume
from glioma_common.formats.foreground import foreground
from glioma_common.formats.nifti import from_array, read_nifti, save_nifti
from glioma_common.prepare.alignment_score import _sum_around
from glioma_common.prepare.faded_edge import MOSTLY_BACKGROUND, trim_faded_edge
from nibabel.eulerangles import euler2mat
from scipy import ndimage

SEEDS = range(12)


def layouts(values):
    """Yield the same values with each order of axes in memory, some of them backwards."""
    for number, axes in enumerate(permutations(range(3))):
        backwards = [axis for axis in range(3) if (number + 1) >> axis & 1]
        yield np.flip(np.flip(values, backwards).transpose(axes).copy().transpose(np.argsort(axes)), backwards)


@pytest.mark.parametrize("seed", SEEDS)
def test_masks_are_shaped_as_scipy_shapes_them(seed):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(1, 12, 3)) < random.uniform(0.3, 0.97)
    mask.flat[0] = True
    assert np.array_equal(fill_holes(mask), ndimage.binary_fill_holes(mask))
    for footprint in (CUBE, ndimage.generate_binary_structure(3, 1), np.ones((5, 1, 3), bool)):
        assert np.array_equal(dilate(mask, footprint), ndimage.binary_dilation(mask, footprint))
        assert np.array_equal(erode(mask, footprint), ndimage.binary_erosion(mask, footprint))
    pieces, count = ndimage.label(mask)
    assert np.array_equal(largest_piece(mask), max((pieces == 1 + each for each in range(count)), key=np.sum))


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("background", [0, 7])
def test_the_foreground_does_not_depend_on_the_layout_in_memory(kind, background):
    values, box = np.full((9, 12, 15), background, kind), Box((1, 4, 2), (5, 11, 9), (9, 12, 15))
    values[box.slices] = np.random.default_rng(0).integers(20, 200, box.shape)
    plain = (values[box.slices].astype(float) - background) * (1 / (float(values.max()) - background))
    for same in layouts(values):
        assert Box.around(same != background) == Box.around(same - background) == box
        assert Box.around(same, margin=2) == Box.around(values, margin=2)
        file = from_array(values, np.eye(4), Path())
        file.stored = same[..., None]
        found = foreground(file)
        assert found.box == box and np.array_equal(found.values, plain.astype(np.float32))


@pytest.mark.parametrize("seed", SEEDS)
def test_whole_numbers_have_the_fingerprint_of_the_same_numbers_as_floats(seed):
    random, kind = np.random.default_rng(seed), (np.int16, np.uint16)[seed % 2]
    values = np.pad(random.integers(np.iinfo(kind).min, random.integers(2, np.iinfo(kind).max), (30, 30, 30)), 2)
    files = [from_array(values.astype(each), np.eye(4), Path()) for each in (kind, np.float32)]
    for slope in (0.5, -2.0):
        assert len({foreground(replace(file, slope=slope)).fingerprint() for file in files}) == 1


@pytest.mark.parametrize("axis", range(3))
def test_a_banded_matrix_is_applied_as_a_whole_one(axis):
    random = np.random.default_rng(axis)
    values = random.random((70, 61, 83), np.float32)
    matrix = ndimage.gaussian_filter(np.eye(values.shape[axis], dtype=np.float32), (1.5, 0))[::2]
    found = multiply_along(torch.from_numpy(values), axis, torch.from_numpy(matrix))
    assert np.allclose(found, np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis), atol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_neighbours_are_summed_as_a_filter_sums_them(seed):
    random = np.random.default_rng(seed)
    values, size = random.random(random.integers(1, 9, 3), np.float32), random.choice((3, 5, 7), 3)
    assert np.allclose(_sum_around(values, size), ndimage.convolve(values, np.ones(size), mode="constant"))


@pytest.mark.parametrize("seed", SEEDS)
def test_cubic_resampling_of_a_part_is_that_of_the_whole(seed):
    random, grid = np.random.default_rng(seed), Grid((50, 44, 9), np.eye(4))
    head = Volume(Path(), grid, Box.whole(grid.shape), 1 + random.random(grid.shape, np.float32))
    start = random.integers(0, (40, 34, 4))
    box = Box(tuple(start), tuple(np.add(start, (10, 10, 5))), grid.shape)
    motion = nib.affines.from_matvec(euler2mat(*random.normal(0, 0.03, 3)), random.normal(0, 1, 3))
    places = nib.affines.apply_affine(motion, np.argwhere(np.ones(grid.shape))).T

    def plain(values, **manner):
        return ndimage.map_coordinates(values, places, **manner).reshape(grid.shape)

    ones = np.ones_like(head.values)
    masked = head.on_grid(grid, motion, Volume(Path(), grid, box, np.ones(box.shape, bool)))
    expected = plain(head.values, mode="nearest") * plain(ones, order=0, mode="grid-constant")
    assert np.allclose(move(masked.values, masked.box, box), expected[box.slices], atol=1e-4)
    whole = head.on_grid(grid, motion)
    expected = plain(head.values, mode="grid-constant") / plain(ones, mode="grid-constant").clip(min=0.25)
    assert np.allclose(whole.values, expected[whole.box.slices] * (whole.values != 0), atol=1e-4)


def test_the_faded_edge_is_the_one_that_filters_find():
    ball = np.linalg.norm(np.indices((40, 40, 40)).T - (15, 15, 15), axis=-1).T < 19  # cut off by three faces
    values = ndimage.uniform_filter(ball * np.float32(1), 3).round(3) * np.random.default_rng(0).uniform(
        1, 1.1, ball.shape
    )
    at_edge = ~ndimage.minimum_filter(values != 0, 3, mode="constant")
    expected = values * ~(at_edge & (values < MOSTLY_BACKGROUND * ndimage.maximum_filter(values, 3)))
    assert np.count_nonzero(expected) < np.count_nonzero(values)
    trim_faded_edge(values)
    assert np.array_equal(values, expected)


def test_a_saved_image_is_the_one_that_nibabel_saves(tmp_path):
    image = nib.Nifti1Image(np.arange(1000, dtype=np.int16).reshape(10, 20, 5), np.diag([2, -3, 4, 1]))
    image.header.set_slope_inter(0.25, 0)
    save_nifti(image, tmp_path / "ours.nii.gz")
    image.to_filename(tmp_path / "plain.nii.gz")
    ours, plain = nib.load(tmp_path / "ours.nii.gz"), nib.load(tmp_path / "plain.nii.gz")
    assert ours.header == plain.header and np.array_equal(ours.get_fdata(), plain.get_fdata())
    assert read_nifti(tmp_path / "ours.nii.gz").slope == 0.25
