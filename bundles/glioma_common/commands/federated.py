"""Making ``MonaiAlgo`` hand out this site's models."""

from pathlib import Path
from typing import Any

from glioma_common.commands.owners import find_owner
from glioma_common.storage.files import write_tensors
from glioma_common.training.run_folder import RunFolder
from ignite.engine import Events
from monai.fl.client import MonaiAlgo
from monai.fl.utils.constants import ModelType

_FILES = {ModelType.BEST_MODEL: "model.pt", ModelType.FINAL_MODEL: "model_final.pt"}


class ServeSiteModels:
    """Points the federated client that runs the trainer, if there is one, to the run's folder.

    By default a client reads its best and final model from the bundle's ``models``. Those are the shipped weights,
    which training never writes over.
    """

    def __init__(self, run_folder: RunFolder) -> None:
        self.folder = run_folder.path

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.COMPLETED, self._serve)

    def _serve(self, engine: Any) -> None:
        if client := find_owner(MonaiAlgo, lambda own: own.get("trainer") is engine):
            write_tensors(self.folder / _FILES[ModelType.FINAL_MODEL], engine.network.state_dict())
            for kind, name in _FILES.items():
                if Path(client.model_filepaths[kind] or "") == Path("models", name):
                    client.model_filepaths[kind] = str(self.folder / name)
