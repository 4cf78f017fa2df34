import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.core.box import Box
from glioma_common.core.geometry import fill, place, resample, resample_labels
from glioma_common.core.grid import Grid

from loading import FLAIR, ORIENTATIONS, moved
from phantoms import AFFINE


def random_image(box, grid):
    return place(torch.rand(2, *box.shape, generator=torch.Generator().manual_seed(0)), box, grid)


def same_view(grid, shape):
    steps = np.divide(grid.shape, shape)
    return Grid(shape, grid.affine @ nib.affines.from_matvec(np.diag(steps), steps / 2 - 0.5))


GRID, BOX = Grid((20, 11, 16), AFFINE), Box((3, 0, 9), (8, 6, 16), (20, 11, 16))


@pytest.mark.parametrize("shape", [(9, 30, 16), (20, 11, 16), (41, 4, 7)])
def test_resampling_a_box_is_antialiased_interpolation_of_the_whole_grid(shape):
    image, target = random_image(BOX, GRID), same_view(GRID, shape)
    expected = torch.from_numpy(fill(image, GRID))
    for axis, size in enumerate(shape, start=1):  # PyTorch antialiases only pictures
        rows = expected.movedim(axis, -1)
        rows = torch.nn.functional.interpolate(rows, (rows.shape[2], size), mode="bilinear", antialias=True)
        expected = rows.movedim(-1, axis)
    np.testing.assert_allclose(fill(resample(image, target), target), expected, atol=1e-5)


@pytest.mark.parametrize("orientation", ORIENTATIONS[::5])
def test_reordered_axes_come_back_exactly(orientation):
    whole = fill(random_image(BOX, GRID), GRID)
    turned = nib.Nifti1Image(whole[0], AFFINE).as_reoriented(orientation)
    image = place(np.array(turned.dataobj)[None].copy(), Box.whole(turned.shape), Grid(turned.shape, turned.affine))
    assert np.array_equal(fill(resample(image, GRID), GRID), whole[:1])


def test_an_oblique_image_keeps_its_world_positions():
    own = Grid((30, 30, 30), moved(FLAIR, degrees=20, shift=(20, 20, -20))[0].affine)
    x = nib.affines.apply_affine(own.affine, np.moveaxis(np.indices(own.shape), 0, -1))[..., 0]
    found = fill(resample(place(np.stack([x, 0 * x + 1]), Box.whole(own.shape), own), GRID), GRID)
    inside = found[1] > 0.9999
    assert inside.sum() > 500
    np.testing.assert_allclose(found[0][inside], nib.affines.apply_affine(AFFINE, np.argwhere(inside))[:, 0], atol=0.02)


def test_labels_are_not_blended():
    drawn = np.zeros((1, *GRID.shape), np.uint8)
    drawn[:, 4:12, 2:8, 4:10] = 3
    finer = same_view(GRID, (40, 22, 32))
    found = fill(resample_labels(place(drawn, Box.whole(GRID.shape), GRID), finer), finer)
    assert set(np.unique(found)) == {0, 3} and np.count_nonzero(found) == pytest.approx(8 * 288, rel=0.01)
