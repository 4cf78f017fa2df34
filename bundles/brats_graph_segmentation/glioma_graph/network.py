"""The whole network: an encoder for each sequence, the graph layer, and two decoders."""

import math
from collections.abc import Mapping, Sequence

import torch
from glioma_common.core.labels import TUMOUR
from glioma_common.core.sequences import SEQUENCES
from glioma_graph.cavity_branch import CavityBranch
from glioma_graph.graph import VirtualNodeGraph
from glioma_graph.unet import Decoder, Encoder, Mirror, conv_block
from glioma_graph.voxel_graph import VoxelGraph
from torch import Tensor, nn


class GraphSegmenter(nn.Module):
    """Segments a window from any subset of FLAIR, T1, T1c and T2.

    From Tao, Pan, Guo and Yao, "Virtual Nodes Guided Dynamic Graph Neural Network for Brain Tumor Segmentation with
    Missing Modalities".

    Args:
        window: the one input size that the weights fit.
        widths: the channels of each level.
        convolutions: the convolutions of each encoder level.
        stem_stride: 2 makes the first level half the input's resolution; the head restores it.
        norm: ``batch`` or ``instance``.
        concatenate_skips: concatenate skip connections, instead of adding them.
        auxiliary_kernel: the kernel of the auxiliary decoder's finest level.
        auxiliary_level: the level at which the auxiliary decoder stops; 0 is the finest.
        mirror_levels: the levels at which each voxel also sees its mirror image in the other hemisphere.
        cavity: add a :class:`CavityBranch`, which gives the resection cavity in a fourth channel.
        graph: false leaves the graph layers out.
        voxel_graph_levels: the levels whose skip connections a :class:`VoxelGraph` fills in.
        virtual_nodes, dynamic_edges, shared_weights, heads, layers, residual, attention_dropout, identity_start,
        peer_bias:
            see :class:`VirtualNodeGraph`.
    """

    def __init__(
        self,
        *,
        window: Sequence[int] = (96, 64, 64),
        widths: Sequence[int] = (16, 32, 64, 96),
        convolutions: Sequence[int] = (1, 2, 2, 2),
        stem_stride: int = 2,
        norm: str = "batch",
        concatenate_skips: bool = False,
        auxiliary_kernel: int = 1,
        auxiliary_level: int = 1,
        mirror_levels: Sequence[int] = (1, 2),
        graph: bool = True,
        voxel_graph_levels: Sequence[int] = (1, 2),
        virtual_nodes: int = 16,
        dynamic_edges: bool = True,
        shared_weights: bool = False,
        heads: int = 2,
        layers: int = 1,
        residual: bool = True,
        attention_dropout: float = 0.1,
        identity_start: bool = True,
        peer_bias: float = 5.0,
        cavity: bool = False,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self.architecture = arguments
        stride = stem_stride * 2 ** (len(widths) - 1)
        if len(window) != 3 or any(side < stride or side % stride for side in window):
            raise ValueError(f"window must be three multiples of {stride}, not {window}.")
        if len(convolutions) != len(widths):
            raise ValueError(f"convolutions needs one number for each of the {len(widths)} widths.")
        if norm not in ("batch", "instance"):
            raise ValueError(f"norm must be batch or instance, not {norm}.")
        if not {auxiliary_level, *voxel_graph_levels, *mirror_levels} <= set(range(len(widths) - 1)):
            raise ValueError(f"Levels must lie above the bottleneck: from 0 to {len(widths) - 2}.")

        regions = len(TUMOUR)
        self.encoders = nn.ModuleList(Encoder(widths, convolutions, stem_stride, norm) for _ in SEQUENCES)
        self.graph_layer: VirtualNodeGraph | None = None
        if graph:
            self.graph_layer = VirtualNodeGraph(
                len(SEQUENCES),
                widths[-1],
                math.prod(side // stride for side in window),
                virtual_nodes=virtual_nodes,
                dynamic_edges=dynamic_edges,
                shared_weights=shared_weights,
                heads=heads,
                layers=layers,
                residual=residual,
                dropout=attention_dropout,
                identity_start=identity_start,
                peer_bias=peer_bias,
            )
        self.voxel_graphs = nn.ModuleDict(
            {str(level): VoxelGraph(len(SEQUENCES), widths[level]) for level in voxel_graph_levels if graph}
        )
        self.reductions = nn.ModuleList(conv_block(len(SEQUENCES) * width, width, norm, kernel=1) for width in widths)
        for level in mirror_levels:
            self.reductions[level].append(Mirror(widths[level], norm))  # type: ignore[operator]
        self.decoder = Decoder(
            widths, regions, upscale=stem_stride, top_kernel=3, concatenate=concatenate_skips, norm=norm
        )
        self.auxiliary_decoder = Decoder(
            widths[auxiliary_level:],
            regions,
            upscale=1,
            top_kernel=auxiliary_kernel,
            concatenate=concatenate_skips,
            norm=norm,
        )
        self.cavity_branch = CavityBranch(widths[:-1], stem_stride, norm) if cavity else None

    def forward(self, image: Tensor) -> Tensor:
        """Map ``(B, 4, *window)`` to the logits ``(B, 3, *window)`` of TC, WT and ET. A zero channel is absent.

        With ``cavity``, a fourth channel has the cavity's. Where it finds one, the others may still find tumour.
        """
        present = image.flatten(2).abs().amax(dim=2) > 0
        features = [encoder(image[:, index : index + 1]) for index, encoder in enumerate(self.encoders)]
        return self.fuse(self.fill_in(features, present))

    def fill_in(self, features: list[list[Tensor]], present: Tensor, complete: bool = False) -> list[Tensor]:
        """Return each level's maps ``(B, 4 * C, X, Y, Z)``. A missing sequence's come from a graph, or else are 0.

        The maps are ``features[sequence][level]``. Those that ``present``, ``(B, 4)``, does not mark are ignored.
        ``complete`` promises that it marks all, which saves work.
        """
        filled = []
        for level in range(len(self.reductions)):
            # Joined with channels last, as they lie in memory, so that no engine reorders them.
            maps = [levels[level].permute(0, 2, 3, 4, 1) for levels in features]
            if not complete:
                maps = [part * present[:, row, None, None, None, None].to(part.dtype) for row, part in enumerate(maps)]
            joined = torch.cat(maps, dim=4)
            for graph_level, voxel_graph in self.voxel_graphs.items():
                if graph_level == str(level) and not complete:
                    nodes = voxel_graph(torch.stack(maps).flatten(2, 4), present)
                    joined = nodes.permute(1, 2, 0, 3).reshape(joined.shape)
            filled.append(joined.permute(0, 4, 1, 2, 3))
        # The bottleneck's graph fits the full window only, so training on smaller ones leaves it out.
        if self.graph_layer is not None and not (self.training and self.graph_layer.is_larger_than(filled[-1])):
            filled[-1] = self.graph_layer(filled[-1].unflatten(1, (len(features), -1)), present).flatten(1, 2)
        return filled

    def fuse(self, filled: list[Tensor]) -> Tensor:
        """Map what :meth:`fill_in` gives to logits."""
        fused = []
        for level, reduction in enumerate(self.reductions):
            fused.append(reduction(filled[level]))
        logits = self.decoder(fused)
        return logits if self.cavity_branch is None else torch.cat([logits, self.cavity_branch(filled)], dim=1)

    def with_cavity_outputs(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Add this network's untrained cavity branch, if it has one, to the ``weights`` of a network that has none."""
        return {name: value for name, value in self.state_dict().items() if "cavity_branch" in name} | dict(weights)

    def graph_levels(self) -> list[int]:
        """Return the levels at which missing sequences are filled in."""
        return [] if self.graph_layer is None else [*map(int, self.voxel_graphs), len(self.reductions) - 1]
