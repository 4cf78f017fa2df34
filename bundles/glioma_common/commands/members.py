"""Giving each model of an ensemble its own network and inferer, with the options that the user chose for the first."""

import copy
from collections.abc import Callable

from glioma_common.prediction.inferer import as_subset_inferer
from glioma_common.prediction.model import Model
from glioma_common.prediction.networks import build_network
from glioma_common.prediction.predictor import Member
from torch import nn


def build_members(models: list[Model], network: nn.Module, network_class: str, inferer: Callable) -> list[Member]:
    """``network`` and ``inferer`` are those that the config built for the first model. One model needs no more."""
    if len(models) < 2:
        return []
    members = []
    for model in models:
        is_alike = model.architecture == models[0].architecture
        own = copy.deepcopy(network) if is_alike else build_network(network_class, model.architecture)
        own = model.load_into(own).to(next(network.parameters()).device)
        members.append(Member(own, as_subset_inferer(inferer).with_model(model), model))
    return members
