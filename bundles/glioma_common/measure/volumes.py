"""The regions' volumes."""

from collections.abc import Sequence

import numpy as np
from glioma_common.core.geometry import grid_of
from glioma_common.core.labels import TUMOUR_REGIONS, in_region
from monai.data import MetaTensor


def volumes_ml(labels: MetaTensor, regions: Sequence[str] = TUMOUR_REGIONS) -> dict[str, float]:
    values, voxel_ml = labels.as_tensor().numpy(), grid_of(labels).voxel_ml
    return {region: float(np.count_nonzero(in_region(values, region)) * voxel_ml) for region in regions}
