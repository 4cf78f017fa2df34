import math
from itertools import product

import pytest
import torch
from glioma_graph.voxel_graph import VoxelGraph
from torch.nn import functional as F


@torch.no_grad()
@pytest.mark.parametrize("present", [(True, False, False, False), (False, True, False, True), (True,) * 4])
def test_a_missing_node_attends_to_the_present_ones_and_its_virtual_node(present):
    torch.manual_seed(0)
    layer, scale = VoxelGraph(4, 3).double(), 3**-0.5
    for parameter in layer.parameters():
        parameter.normal_()
    maps = torch.randn(4, 1, 5, 3, dtype=torch.float64)
    expected = maps.clone()
    for receiver, voxel in product((index for index in range(4) if not present[index]), range(5)):
        senders = [node + scale * node @ layer.send[s] for s, node in enumerate(maps[:, 0, voxel]) if present[s]]
        senders.append(layer.virtual[receiver])
        scores = [math.exp(F.leaky_relu(scale * layer.score[receiver] @ node, 0.2)) for node in senders]
        message = sum(score / sum(scores) * node for score, node in zip(scores, senders, strict=True))
        expected[receiver, 0, voxel] = F.elu(message + scale * message @ layer.receive[receiver])
    torch.testing.assert_close(layer(maps, torch.tensor([present])), expected)
