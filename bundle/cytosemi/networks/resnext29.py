"""ResNeXt-29 (Xie et al. 2017, arXiv:1611.05431), the variant for small images, which timm lacks."""

import torch
from torch import nn

_BLOCKS_PER_STAGE = 3


class ResNeXt29(nn.Sequential):
    """The convolutional part: (batch, 3, H, W) to (batch, 1024, H/4, W/4).

    A 3×3 stem, then three stages of three bottlenecks. Each stage doubles the channels and the groups' width.

    Args:
        cardinality: groups in each 3×3 convolution; the 2 of "2×64d".
        group_width: channels of a group in the first stage; the 64 of "2×64d".
    """

    out_channels = 1024

    def __init__(self, cardinality: int, group_width: int = 64) -> None:
        super().__init__(_convolution(3, 64, 3), nn.ReLU(inplace=True))
        in_channels = 64
        for stage in range(3):
            width, out_channels = cardinality * group_width * 2**stage, 256 * 2**stage
            for block in range(_BLOCKS_PER_STAGE):
                stride = 2 if stage > 0 and block == 0 else 1
                self.append(_Bottleneck(in_channels, width, out_channels, cardinality, stride))
                in_channels = out_channels


class _Bottleneck(nn.Module):
    """y = ReLU(x + Σᵢ Tᵢ(x)), where one grouped convolution computes all the branches Tᵢ."""

    def __init__(self, in_channels: int, width: int, out_channels: int, groups: int, stride: int) -> None:
        super().__init__()
        self.branches = nn.Sequential(
            _convolution(in_channels, width, 1),
            nn.ReLU(inplace=True),
            _convolution(width, width, 3, stride, groups),
            nn.ReLU(inplace=True),
            _convolution(width, out_channels, 1),
        )
        keeps_shape = in_channels == out_channels and stride == 1
        self.shortcut = nn.Identity() if keeps_shape else _convolution(in_channels, out_channels, 1, stride)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.shortcut(features) + self.branches(features))


def _convolution(in_channels: int, out_channels: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(out_channels),
    )
