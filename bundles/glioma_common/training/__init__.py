"""Training that can be killed and resumed."""

from glioma_common.training.augment import RandSequenceIntensityd
from glioma_common.training.cache import CachedCases
from glioma_common.training.history import History
from glioma_common.training.run_folder import RunFolder
from glioma_common.training.trainer import ResumableTrainer
from glioma_common.training.validation import KeepBestModel

__all__ = ["CachedCases", "History", "KeepBestModel", "RandSequenceIntensityd", "ResumableTrainer", "RunFolder"]
