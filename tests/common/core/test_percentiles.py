import numpy as np
import pytest
from glioma_common.core.percentiles import percentiles


@pytest.mark.parametrize("seed", range(12))
def test_percentiles_are_numpys_and_leave_the_values_as_they_are(seed):
    random = np.random.default_rng(seed)
    values = (100 * random.standard_normal(random.integers(1, 12, 3))).astype(("f4", "f8", "i2")[seed % 3]).T[::-1]
    before, ranks = values.copy(), [*random.uniform(0, 100, 3), 100, 0, 50]
    assert percentiles(values, *ranks) == pytest.approx(np.percentile(values.astype(float), ranks))
    assert np.array_equal(values, before)
