"""From a case's files to the image that a network takes."""

from glioma_common.prepare.align import AlignSequences
from glioma_common.prepare.dataset import CaseDataset, CaseLoader
from glioma_common.prepare.load import LoadCased
from glioma_common.prepare.normalise import NormalizeSequencesd
from glioma_common.prepare.resample import ResampleToSpacingd
from glioma_common.prepare.strip import StripSkull

__all__ = [
    "AlignSequences",
    "CaseDataset",
    "CaseLoader",
    "LoadCased",
    "NormalizeSequencesd",
    "ResampleToSpacingd",
    "StripSkull",
]
