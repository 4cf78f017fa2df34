"""The 2D hypergraph network that learns sequences one after another."""

from glioma_common.bundle_folder import bundle_folder
from glioma_hypergraph.hypergraph import HypergraphLayer
from glioma_hypergraph.inferer import FusingSliceInferer
from glioma_hypergraph.network import CHSNet

__all__ = ["CHSNet", "FusingSliceInferer", "HypergraphLayer", "bundle_root"]


def bundle_root() -> str:
    return bundle_folder(__file__)
