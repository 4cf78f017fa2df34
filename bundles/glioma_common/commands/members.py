"""Building each model of an ensemble by the running config, so that the user's options hold for all of them."""

import copy

from glioma_common.commands.configs import running_parser
from glioma_common.prediction.inferer import as_subset_inferer
from glioma_common.prediction.model import Model
from glioma_common.prediction.predictor import Member
from monai.bundle import ConfigParser


def build_members(models: list[Model]) -> list[Member]:
    members = []
    for each in models if len(models) > 1 else ():
        parser = ConfigParser(copy.deepcopy(running_parser().get()) | {"model": each})
        network, inferer = map(parser.get_parsed_content, ("trained_network", "inferer"))
        members.append(Member(network, as_subset_inferer(inferer), each))
    return members
