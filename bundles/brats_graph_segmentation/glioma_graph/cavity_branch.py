"""The small decoder that finds the resection cavity."""

from collections.abc import Sequence

from glioma_common.core.sequences import SEQUENCES
from glioma_graph.unet import Decoder, EncoderLevel, conv_block
from torch import Tensor, nn

_WIDTHS = (8, 16, 40)


class CavityBranch(nn.Module):
    """Maps the encoders' filled-in maps to the cavity's logits. No gradient reaches them, so it costs no tumour Dice.

    It leaves out the bottleneck, and so works on windows of any size.

    Args:
        widths: the channels of each of one encoder's levels above the bottleneck.
        upscale: the input's resolution over the finest map's.
    """

    def __init__(self, widths: Sequence[int], upscale: int, norm: str) -> None:
        super().__init__()
        own = _WIDTHS[: len(widths)]
        *finer, coarsest = (
            conv_block(len(SEQUENCES) * given, width, norm, kernel=1) for given, width in zip(widths, own, strict=False)
        )
        # Convolutions are cheap at the coarsest level, and reach far enough there to tell a cavity from a ventricle.
        self.reductions = nn.ModuleList([*finer, EncoderLevel(coarsest, own[-1], 3, norm)])
        self.decoder = Decoder(own, 1, upscale=upscale, top_kernel=1, concatenate=False, norm=norm)

    def forward(self, filled: list[Tensor]) -> Tensor:
        reduced = []
        for level, reduction in enumerate(self.reductions):
            reduced.append(reduction(filled[level].detach()))
        return self.decoder(reduced)
