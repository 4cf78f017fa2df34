"""Which stages train a path of their own, and so leave every other sequence exactly as it is."""

import copy
from typing import Any

import torch
from glioma_common.errors import InputError, auto_always_or_never
from glioma_hypergraph.memory import ReplayMemory
from glioma_hypergraph.network import CHSNet, own_paths, path_of
from glioma_hypergraph.plan import StagePlan
from torch import nn


def with_planned_paths(network: nn.Module, plan: StagePlan, memory: ReplayMemory, own_path: object) -> nn.Module:
    """Add to ``network`` the paths that this run needs.

    Args:
        network: the network, with the previous model's weights.
        plan: the stages.
        memory: the buffers.
        own_path: ``auto`` gives a stage one if the shared path serves another sequence that cannot be replayed,
            ``always`` if it serves any other, and ``never`` in no case.
    """
    mode = auto_always_or_never("own_path", own_path)
    shared = set(plan.earlier).difference(own_paths(network))
    replayed = memory.remembered(plan.previous.folder) if plan.previous else set()
    for sequence in (sequence for sequence in plan.stages if sequence not in own_paths(network)):
        at_risk = shared - {sequence} - (replayed if mode == "auto" else set())
        if mode == "never" or not at_risk:
            shared.add(sequence)
            replayed |= {sequence} if memory.share else set()
        elif isinstance(network, CHSNet):
            network.add_path(sequence)
            shared.discard(sequence)
        else:
            raise InputError(
                f"Learning {sequence} would make this {type(network).__name__} forget {', '.join(sorted(at_risk))}. "
                "Continue from a run that has its replay buffers, or accept that with --own_path never."
            )
    return network


def start_new_path(network: nn.Module, sequence: str) -> None:
    """Start a sequence's path from the shared one as it is now, which earlier stages of this run may have trained."""
    shared = {name: value for name, value in network.state_dict().items() if not name.startswith("paths.")}
    path_of(network, sequence).load_state_dict(shared)


def without_idle_paths(network: nn.Module) -> nn.Module:
    """Return a copy without the paths that are still the shared one, as after fine-tuning that gained nothing."""
    network, shared = copy.deepcopy(network), network.state_dict()
    for index in reversed(range(len(own_paths(network)))):
        paths: Any = network.get_submodule("paths")
        if all(torch.equal(value, shared[name]) for name, value in paths[index].state_dict().items()):
            del paths[index], own_paths(network)[index]
    return network
