"""The ``measurement`` run id: the tables and pages of masks that were made elsewhere."""

import copy
from typing import Any

from glioma_common.commands.configs import running_parser
from glioma_common.errors import InputError
from monai.bundle import ConfigParser

_WITHOUT_A_NETWORK = {
    "models": [],
    "model": None,
    "network_def": None,
    "trained_network": {"_target_": "torch.nn.Identity"},
    "inferer": {"_target_": "SimpleInferer"},
    "engine": "pytorch",
    "runtime#window": [],
    "extras#sequences": [],
    "extras#stored": {},
    "load#learnt": None,
    "preprocessing#transforms": ["@load", {"_target_": "glioma_common.prepare.NormalizeSequencesd"}],
    "postprocessing": None,
}


def measure_given_masks(prediction_dir: object, changed_settings: Any) -> None:
    """Run ``inference`` on the masks in ``prediction_dir``, with every part that needs a model taken out."""
    if prediction_dir is None:
        raise InputError("Give --prediction_dir, the folder of the masks to measure.")
    parser = ConfigParser(copy.deepcopy(running_parser().get()))
    parser.update({**copy.deepcopy(_WITHOUT_A_NETWORK), "changed_settings": changed_settings})
    parser.get_parsed_content("inference")
