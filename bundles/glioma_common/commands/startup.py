"""Starting and ending quickly, for commands that have the process to themselves."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from glioma_common.progress import working_on

# MONAI imports each of these that is installed, for parts that segmenting, measuring and reviewing never use.
OPTIONAL_FOR_MONAI = (
    *("itk", "matplotlib", "pandas", "requests", "skimage", "sklearn", "tifffile", "torch.utils.tensorboard"),
    *("scipy.optimize", "scipy.signal", "scipy.sparse", "scipy.spatial", "tensorboard", "tensorboardX"),
    *("cucim", "cupy", "cv2", "h5py", "huggingface_hub", "mlflow", "torchvision", "transformers", "zarr"),
)
# Ignite spends a second on importing this class, only to recognise it when a training run saves a checkpoint.
_ONLY_FOR_TRAINING = {"torch.distributed.optim": SimpleNamespace(ZeroRedundancyOptimizer=())}


@contextmanager
def quick_imports(whole_monai: bool = False) -> Iterator[None]:
    """Import MONAI, and then whatever the block imports. This does nothing in a process that has MONAI already.

    Args:
        whole_monai: give MONAI its optional packages, since parts that the user has chosen may need them.
    """
    if "monai" in sys.modules:
        yield
        return
    if whole_monai:
        atexit.unregister(_end_process)  # the user's parts may leave files open, for Python to flush at its end
    gc.disable()  # modules last, so searching them for garbage only takes time
    try:
        with working_on("Starting"):
            # These come first, since they may need some of the optional packages.
            import_module("torch")
            import_module("scipy.ndimage")
            with _standing_in({} if whole_monai else _ONLY_FOR_TRAINING):
                import_module("ignite")
            with _standing_in({} if whole_monai else dict.fromkeys(OPTIONAL_FOR_MONAI)):
                import_module("monai.bundle")
            yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _standing_in(modules: dict[str, Any]) -> Iterator[None]:
    """Python takes a module that is ``None`` as not installed. Afterwards, the real ones can be imported as usual."""
    hidden = {name: module for name, module in modules.items() if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def quick_exit() -> Iterator[None]:
    """If the block succeeds, let Python end without taking thousands of modules apart.

    Threads are still joined, and the exit handlers that the block registered still run, since the first one runs last.
    """
    if "torch" in sys.modules:  # another program has called the command, and ends in its own way
        yield
        return
    atexit.register(_end_process)
    try:
        yield
    except BaseException:
        atexit.unregister(_end_process)
        raise


def _end_process() -> None:
    logging.shutdown()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
