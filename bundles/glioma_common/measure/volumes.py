"""The regions' volumes."""

import numpy as np
from glioma_common.core.geometry import grid_of
from glioma_common.core.labels import REGION_DEPTH
from monai.data import MetaTensor


def volumes_ml(depths: MetaTensor) -> dict[str, float]:
    values, voxel_ml = depths.as_tensor().numpy(), grid_of(depths).voxel_ml
    return {region: float(np.count_nonzero(values >= depth) * voxel_ml) for region, depth in REGION_DEPTH.items()}
