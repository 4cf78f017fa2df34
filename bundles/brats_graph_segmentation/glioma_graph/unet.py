"""The convolutional halves of the network."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class PointwiseConv(nn.Conv3d):
    """A 1×1×1 convolution that trains as a matrix product, which keeps its gradients channels-last."""

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            return F.linear(features.permute(0, 2, 3, 4, 1), self.weight.flatten(1), self.bias).permute(0, 4, 1, 2, 3)
        return F.conv3d(features, self.weight, self.bias)


class InstanceNorm(nn.GroupNorm):
    """Instance norm by the kernel that keeps channels last: group norm's in PyTorch, its own in other engines."""

    def forward(self, features: Tensor) -> Tensor:
        if torch.jit.is_tracing():
            return F.instance_norm(features, weight=self.weight, bias=self.bias, eps=self.eps)
        return F.group_norm(features, self.num_groups, self.weight, self.bias, self.eps)


def conv_block(inputs: int, outputs: int, norm: str, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    kind = PointwiseConv if kernel == 1 else nn.Conv3d
    convolution = kind(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    normalise = nn.BatchNorm3d(outputs) if norm == "batch" else InstanceNorm(outputs, outputs)
    return nn.Sequential(convolution, normalise, nn.ReLU(inplace=True))


class Mirror(nn.Module):
    """Adds how each voxel compares with its left-right mirror image, since a healthy brain is nearly symmetric."""

    def __init__(self, width: int, norm: str) -> None:
        super().__init__()
        self.compare = conv_block(2 * width, width, norm, kernel=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.compare(torch.cat([features, features.flip(2)], dim=1))


class EncoderLevel(nn.Module):
    """An entry convolution, then the others with a residual over them."""

    def __init__(self, entry: nn.Module, width: int, convolutions: int, norm: str) -> None:
        super().__init__()
        self.entry = entry
        self.has_body = convolutions > 1
        self.body = nn.Sequential(*(conv_block(width, width, norm) for _ in range(convolutions - 1)))

    def forward(self, features: Tensor) -> Tensor:
        features = self.entry(features)
        return features + self.body(features) if self.has_body else features


class Encoder(nn.Module):
    """One sequence ``(B, 1, X, Y, Z)`` to a feature map for each level, finest first."""

    def __init__(self, widths: Sequence[int], convolutions: Sequence[int], stem_stride: int, norm: str) -> None:
        super().__init__()
        entries = [conv_block(1, widths[0], norm, kernel=stem_stride + 2, stride=stem_stride)]
        entries += [conv_block(finer, coarser, norm, stride=2) for finer, coarser in pairwise(widths)]
        self.levels = nn.ModuleList(
            EncoderLevel(*level, norm) for level in zip(entries, widths, convolutions, strict=True)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        # One channel fits either memory layout; these strides say channels-last.
        image = image[:, 0].contiguous().unsqueeze(-1).permute(0, 4, 1, 2, 3)
        features = []
        for level in self.levels:
            image = level(image)
            features.append(image)
        return features


class DecoderLevel(nn.Module):
    def __init__(self, coarser: int, width: int, kernel: int, concatenate: bool, norm: str) -> None:
        super().__init__()
        self.concatenate = concatenate
        self.up = nn.ConvTranspose3d(coarser, width, 2, 2, bias=False)
        self.body = conv_block(2 * width if concatenate else width, width, norm, kernel)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        upsampled = self.up(coarse)
        return self.body(torch.cat([upsampled, skip], dim=1) if self.concatenate else upsampled + skip)


class Decoder(nn.Module):
    """Feature maps, finest first, to the logits of the regions at ``upscale`` times the finest map's resolution."""

    def __init__(
        self, widths: Sequence[int], regions: int, *, upscale: int, top_kernel: int, concatenate: bool, norm: str
    ) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            DecoderLevel(widths[level + 1], widths[level], 3 if level else top_kernel, concatenate, norm)
            for level in reversed(range(len(widths) - 1))
        )
        self.upscale = upscale
        self.head = nn.Conv3d(widths[0], regions * upscale**3, 1)
        # Tumour is rare; starting from that prior saves the first hundreds of steps.
        nn.init.constant_(self.head.bias, -3.0)  # type: ignore[arg-type]

    def forward(self, features: list[Tensor]) -> Tensor:
        decoded = features[-1]  # finer maps than the decoder has levels for are left out
        for depth, level in enumerate(self.levels):
            decoded = level(decoded, features[-2 - depth])
        # Depth to space: the same as a transposed convolution, which is several times slower on a CPU.
        batch, _, x, y, z = decoded.shape
        up = self.upscale
        # The head's outputs are put in the order that leaves the last axis in place: OpenVINO is slow to move it.
        order = torch.arange(self.head.out_channels, device=decoded.device).view(-1, up).T.flatten()
        weight, bias = self.head.weight.flatten(1), self.head.bias
        assert bias is not None
        logits = F.linear(decoded.permute(0, 2, 3, 4, 1), weight[order], bias[order])
        logits = logits.reshape(batch, x, y, z * up, -1, up, up).permute(0, 4, 1, 5, 2, 6, 3)
        return logits.reshape(batch, -1, x * up, y * up, z * up)
