"""Building each model of an ensemble by the running config, so that the user's options hold for all of them."""

import copy

from glioma_common.commands.configs import running_parser
from glioma_common.prediction.ensemble import Ensemble, Member
from glioma_common.prediction.inferer import as_subset_inferer
from glioma_common.prediction.model import Model
from monai.bundle import ConfigParser


def build_members(model: Model | None) -> list[Member]:
    members = []
    for each in model.models if isinstance(model, Ensemble) else ():
        parser = ConfigParser(copy.deepcopy(running_parser().get()) | {"model": each})
        network, inferer = map(parser.get_parsed_content, ("trained_network", "inferer"))
        members.append(Member(each, network.eval(), as_subset_inferer(inferer)))
    return members
