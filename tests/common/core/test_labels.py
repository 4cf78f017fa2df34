from itertools import combinations, product

import numpy as np
import pytest
import torch
from glioma_common.core.labels import CAVITY, REGION_LABELS, TUMOUR_AND_CAVITY, UNKNOWN, outlined_flags
from glioma_common.core.schemes import decode_labels, encode_labels

from helpers import refused
from loading import FLAIR, VOLUMES, load, moved


@pytest.mark.parametrize(
    ("scheme", "values"),
    {"brats2018": [2, 1, 4], "brats2023": [2, 1, 3], "brats2024": [2, 1, 3], "decathlon": [1, 2, 3]}.items(),
)
def test_schemes(scheme, values):
    assert decode_labels(np.array([0.0, np.nan, *values]), scheme, "x").values.tolist() == [0, 0, 1, 2, 3]
    assert encode_labels(np.arange(4), scheme).tolist() == [0, *values]


def test_labels_that_cannot_be_trusted_are_refused(tmp_path):
    assert decode_labels(np.array([4]), "brats2024", "x").values.tolist() == [CAVITY]
    for value in (3, 1.5, -1, np.inf):
        with refused("label.nii.gz", f"value {value:g}", "--labels"):
            load(tmp_path, flair=FLAIR, label=np.where(VOLUMES["seg"] == 4, float(value), VOLUMES["seg"]))
    with refused("which label scheme", "--labels"):
        load(tmp_path, scheme=None, flair=FLAIR, label=VOLUMES["seg"])
    with refused("label.nii.gz lies on another grid"):
        load(tmp_path, flair=FLAIR, label=moved(VOLUMES["seg"])[0])


@pytest.mark.parametrize("outlined", [names for size in (1, 2, 3, 4) for names in combinations(REGION_LABELS, size)])
def test_targets_against_a_plain_reading(outlined):
    found = TUMOUR_AND_CAVITY.targets(torch.arange(5)[None, None], torch.tensor([outlined_flags(outlined)]))[0]
    for (channel, region), drawn in product(enumerate(TUMOUR_AND_CAVITY.regions), range(5)):
        possible = [
            true
            for true in range(5)
            if all((true in REGION_LABELS[each]) == (drawn in REGION_LABELS[each]) for each in outlined)
        ]
        may_be_in = any(true in REGION_LABELS[region] for true in possible)
        assert found[channel, drawn] == (0 if not may_be_in else 1 if region in outlined else UNKNOWN)
