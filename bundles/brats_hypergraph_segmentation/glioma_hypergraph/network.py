"""CHSNet: a U-Net with hypergraphs at its two deepest levels."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from glioma_common.core.labels import TUMOUR, TUMOUR_AND_CAVITY, LabelSet
from glioma_hypergraph.hypergraph import HypergraphLayer
from monai.networks import eval_mode
from torch import Tensor, nn
from torch.nn import functional as F

PRIOR_LOGIT = -3.0  # tumour is rare; starting from that saves the first hundreds of steps


def conv_block(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, stride + 2, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class EncoderLevel(nn.Module):
    def __init__(self, entry: list[nn.Module], width: int, hypergraph: bool, mirror: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(*entry, *conv_block(width, width))
        self.hypergraph = HypergraphLayer(width, mirror) if hypergraph else nn.Identity()

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features for the next level, and those for the decoder."""
        features = self.body(features)
        return features, self.hypergraph(features)


class DecoderLevel(nn.Module):
    def __init__(self, coarser: int, width: int, light: bool) -> None:
        super().__init__()
        self.light = light
        self.up = nn.ConvTranspose2d(coarser, width, 2, 2)
        self.body = nn.Sequential(*([] if light else conv_block(2 * width, width)), *conv_block(width, width))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        upsampled = self.up(coarse)
        return self.body(upsampled + skip if self.light else torch.cat([upsampled, skip], dim=1))


class CHSNet(nn.Module):
    """Segments an axial slice of any one sequence that it has learnt.

    From Wang, Fan, Jing, Di, Song, Liu and Cong, "Hypergraph Tversky-Aware Domain Incremental Learning for Brain Tumor
    Segmentation with Missing Modalities", MICCAI 2025.

    Args:
        widths: the channels of the five levels.
        stem_stride: 2 makes the first level half the input's resolution; the head restores it.
        light_decoder: add each skip connection and convolve once, instead of concatenating and convolving twice.
        hypergraph: false leaves a plain U-Net.
        mirror_edges: the hypergraphs also join each pixel to its mirror image along the first axis.
        cavity: predict the resection cavity too, in a fourth channel.
        own_paths: the sequences that each have a copy of the network to themselves; see :func:`path_of`.
    """

    def __init__(
        self,
        *,
        widths: Sequence[int] = (16, 32, 64, 96, 128),
        stem_stride: int = 2,
        light_decoder: bool = True,
        hypergraph: bool = True,
        mirror_edges: bool = True,
        cavity: bool = False,
        own_paths: Sequence[str] = (),
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self.architecture = {**arguments, "cavity": False, "own_paths": []}
        if len(widths) != 5:
            raise ValueError(f"widths must give five levels, not {widths}.")
        self.stride = 16 * stem_stride
        entries = [conv_block(1, widths[0], stem_stride)]
        entries += [[nn.MaxPool2d(2), *conv_block(finer, coarser)] for finer, coarser in pairwise(widths)]
        self.encoder = nn.ModuleList(
            EncoderLevel(entry, widths[level], hypergraph and level >= 3, mirror_edges)
            for level, entry in enumerate(entries)
        )
        self.decoder = nn.ModuleList(DecoderLevel(*pair, light_decoder) for pair in pairwise(reversed(widths)))
        head = nn.Conv2d(widths[0], len(TUMOUR) * stem_stride**2, 3 if stem_stride > 1 else 1, padding="same")
        nn.init.constant_(head.bias, PRIOR_LOGIT)  # type: ignore[arg-type]
        self.head = nn.Sequential(head, nn.PixelShuffle(stem_stride))
        self.paths = nn.ModuleList()
        if cavity:
            self.add_cavity()
        for sequence in own_paths:
            self.add_path(sequence)

    def add_cavity(self) -> None:
        """Give every path a channel for the cavity, which finds none at first. The other channels stay as they are."""
        for path in (module for module in self.modules() if isinstance(module, CHSNet)):
            head: Any = path.head[0]
            added = len(TUMOUR_AND_CAVITY) * self.architecture["stem_stride"] ** 2 - head.out_channels
            head.weight = nn.Parameter(F.pad(head.weight, (0, 0, 0, 0, 0, 0, 0, added)))
            head.bias = nn.Parameter(F.pad(head.bias, (0, added), value=PRIOR_LOGIT))
            head.out_channels += added
            path.architecture["cavity"] = True

    def add_path(self, sequence: str) -> None:
        """Give ``sequence`` a path of its own, which starts as a copy of the shared one."""
        path = copy.deepcopy(self, {id(self.paths): nn.ModuleList()})
        path.architecture["own_paths"] = []
        self.paths.append(path)
        self.architecture["own_paths"].append(sequence)

    def forward(self, image: Tensor) -> Tensor:
        """Map slices ``(B, 1, H, W)`` to the logits ``(B, 3, H, W)`` of TC, WT and ET, by the shared path.

        With ``cavity``, the logits have a fourth channel.
        """
        if not torch.jit.is_tracing() and (image.shape[2] % self.stride != 0 or image.shape[3] % self.stride != 0):
            raise ValueError(f"A slice's sides must be multiples of {self.stride}, not {image.shape[2:]}.")
        # One channel fits either memory layout; these strides say channels-last.
        features = image[:, 0].contiguous().unsqueeze(-1).permute(0, 3, 1, 2)
        skips = []
        for encoder_level in self.encoder:
            features, skip = encoder_level(features)
            skips.append(skip)
        decoded = skips.pop()
        for decoder_level in self.decoder:
            decoded = decoder_level(decoded, skips.pop())
        return self.head(decoded)


def with_cavity(network: nn.Module, cavity: bool) -> nn.Module:
    """Add the cavity's channel, if asked for, to a network that may hold an earlier model's weights."""
    if cavity and isinstance(network, CHSNet):
        network.add_cavity()
    return network


def predicted_labels(network: nn.Module, window: Sequence[int]) -> LabelSet:
    """Tell by its output which regions any network predicts."""
    with eval_mode(network):
        return LabelSet.of_channels(network(next(network.parameters()).new_zeros(1, 1, *window)).shape[1])


def own_paths(network: nn.Module) -> list[str]:
    return network.architecture["own_paths"] if isinstance(network, CHSNet) else []


def path_of(network: Any, sequence: str) -> nn.Module:
    """Return the network that segments ``sequence``: its own path if it has one, or else the shared one."""
    own = own_paths(network)
    return network.paths[own.index(sequence)] if sequence in own else network
