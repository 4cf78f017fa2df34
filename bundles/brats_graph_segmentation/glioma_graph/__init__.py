"""The 3D graph network with virtual nodes, for any subset of the four sequences."""

from os import PathLike

from nibabel import Nifti1Image

from glioma_common.api import segment_files
from glioma_common.bundle_folder import bundle_folder
from glioma_graph.graph import VirtualNodeGraph
from glioma_graph.inferer import GraphInferer
from glioma_graph.network import GraphSegmenter

__all__ = ["GraphInferer", "GraphSegmenter", "VirtualNodeGraph", "bundle_root", "segment"]


def bundle_root() -> str:
    return bundle_folder(__file__)


def segment(**arguments: str | PathLike | None) -> Nifti1Image:
    """Segment one case, as in ``segment(flair="flair.nii.gz", t1c="t1c.nii.gz")``, and return its mask.

    The files are any of ``flair``, ``t1``, ``t1c``, ``t2`` and ``brain_mask``. ``model_dir``, ``output_labels``,
    ``registration``, ``device`` and ``engine`` are as on the command line.
    """
    return segment_files(bundle_root(), arguments)
