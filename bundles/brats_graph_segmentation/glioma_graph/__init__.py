"""The 3D graph network with virtual nodes, for any subset of the four sequences."""

from typing import Any

from glioma_common.storage.paths import bundle_folder
from glioma_common.workflows.segmenter import BundleSegmenter, segment_once
from glioma_graph.graph import VirtualNodeGraph
from glioma_graph.inferer import GraphInferer
from glioma_graph.network import GraphSegmenter
from nibabel import Nifti1Image

__all__ = ["GraphInferer", "GraphSegmenter", "Segmenter", "VirtualNodeGraph", "bundle_root", "segment"]


def bundle_root() -> str:
    return bundle_folder(__file__)


class Segmenter(BundleSegmenter):
    """Segments case after case with the graph bundle; see :class:`BundleSegmenter`."""

    bundle_root = bundle_root()


def segment(**arguments: Any) -> Nifti1Image:
    """Segment one case, as in ``segment(flair="flair.nii.gz", t1c="t1c.nii.gz")``, and return its mask.

    It takes the arguments of :class:`Segmenter` and those of its call, and turns findings into Python warnings.
    """
    return segment_once(Segmenter, arguments)
