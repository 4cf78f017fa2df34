"""The 3D graph network with virtual nodes, for any subset of the four sequences."""

from glioma_common.bundle_folder import bundle_folder
from glioma_graph.graph import VirtualNodeGraph
from glioma_graph.inferer import GraphInferer
from glioma_graph.network import GraphSegmenter

__all__ = ["GraphInferer", "GraphSegmenter", "VirtualNodeGraph", "bundle_root"]


def bundle_root() -> str:
    return bundle_folder(__file__)
