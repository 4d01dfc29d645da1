"""The enhancer's generator."""

import torch
from torch import nn

from cytosemi.networks.blocks import pad_to_multiple

_MULTIPLE = 4
_GAIN = 4.0  # brings a smear's contrast to about ±1


class Restorer(nn.Module):
    """From (batch, 3, H, W) images in 0–1, of any size, to the same restored.

    A residual network at a half and a quarter of the resolution, which adds a correction to its input. It has no
    normalisation layer and sees under 64 pixels each way, so a pixel's result does not depend on the tiling.

    Args:
        widths: Channels at the two resolutions.
        depths: Residual blocks on the way down, at the bottom, and on the way up.
    """

    def __init__(self, widths: tuple[int, int] = (32, 64), depths: tuple[int, int, int] = (2, 2, 2)) -> None:
        super().__init__()
        fine, coarse = widths
        self.down = nn.Sequential(
            nn.Conv2d(3, fine, 6, 2, padding=2, padding_mode="replicate"), *_blocks(fine, depths[0])
        )
        self.bottom = nn.Sequential(
            nn.Conv2d(fine, coarse, 2, 2),
            *_blocks(coarse, depths[1]),
            nn.Conv2d(coarse, 4 * fine, 1),
            nn.PixelShuffle(2),
        )
        last = nn.Conv2d(fine, 12, 3, padding=1)
        self.up = nn.Sequential(*_blocks(fine, depths[2]), last, nn.PixelShuffle(2))
        for parameter in last.parameters():  # start by changing nothing
            nn.init.zeros_(parameter)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        height, width, padded = images.shape[2], images.shape[3], pad_to_multiple(images, _MULTIPLE)
        features = self.down(((padded - 0.5) * _GAIN).contiguous(memory_format=torch.channels_last))
        return images + self.up(features + self.bottom(features))[..., :height, :width].float() / _GAIN


class _Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.second(torch.relu_(self.first(features)))


def _blocks(channels: int, count: int) -> list[nn.Module]:
    return [_Block(channels) for _ in range(count)]
