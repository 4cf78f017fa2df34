"""From prepared images to masks."""

from glioma_common.prediction.evaluator import CaseDataset, CaseEvaluator, CaseLoader
from glioma_common.prediction.inferer import SubsetInferer
from glioma_common.prediction.model import Model, build_network
from glioma_common.prediction.postprocess import RemoveSmallLesionsd, ToLabelsd

__all__ = [
    "CaseDataset",
    "CaseEvaluator",
    "CaseLoader",
    "Model",
    "RemoveSmallLesionsd",
    "SubsetInferer",
    "ToLabelsd",
    "build_network",
]
