import numpy as np
import pytest
from glioma_common.prepare.faded_edge import trim_faded_edge
from scipy import ndimage

from loading import VOLUMES

FLAIR = VOLUMES["flair"].astype(np.float32)
BRAIN = FLAIR > 0


def test_a_resampled_brain_gets_its_mean_and_its_size_back():
    values = ndimage.rotate(FLAIR, 9, axes=(0, 1), reshape=False, order=1)
    values = ndimage.rotate(values, 7, axes=(1, 2), reshape=False, order=1)
    assert values[values > 0].mean() < 0.9 * FLAIR[BRAIN].mean()
    before, inner = values.copy(), ndimage.binary_erosion(values > 0, iterations=3)
    trim_faded_edge(values)
    assert values[values > 0].mean() == pytest.approx(FLAIR[BRAIN].mean(), rel=0.04)
    assert np.count_nonzero(values) == pytest.approx(BRAIN.sum(), rel=0.05)
    assert np.array_equal(values[inner], before[inner])


@pytest.mark.parametrize("values", [FLAIR, (FLAIR - FLAIR[BRAIN].mean()) * BRAIN, 0 * FLAIR])
def test_a_sharp_edge_and_a_standardised_brain_stay_as_they_are(values):
    trim_faded_edge(trimmed := values.copy())
    assert np.array_equal(trimmed, values)
