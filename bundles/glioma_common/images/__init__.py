"""Reading a case's images and preparing them for a network."""

from glioma_common.images.load import LoadCased, Scan
from glioma_common.images.prepare import NormalizeSequencesd, ResampleToSpacingd

__all__ = ["LoadCased", "NormalizeSequencesd", "ResampleToSpacingd", "Scan"]
