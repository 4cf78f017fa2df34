"""From prepared images to masks."""

from glioma_common.prediction.cleanup import RemoveSmallLesionsd
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.prediction.inferer import SubsetInferer
from glioma_common.prediction.model import Model
from glioma_common.prediction.networks import build_network
from glioma_common.prediction.postprocess import ToInputLayoutd, ToLabelsd

__all__ = [
    "CaseEvaluator",
    "Model",
    "RemoveSmallLesionsd",
    "SubsetInferer",
    "ToInputLayoutd",
    "ToLabelsd",
    "build_network",
]
