"""RSAA: a residual U-Net with squeeze-excitation, an atrous bridge and an attention decoder."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from cytosemi.networks.blocks import AtrousPyramid, AttentionGate, ResidualUnit, SqueezeExcitation, pad_to_multiple
from cytosemi.networks.pretrained import create_backbone

_SLIM_GATE_WIDTH = 8


class RSAA(nn.Module):
    """From (batch, 3, H, W) normalised images of any size to (batch, class_count, H, W) logits.

    Args:
        class_count: Classes, background included.
        encoder: A timm name, or None for the paper's own encoder.
        widths: Channels at each level, finest first, and then of the bridge.
        rates: The bridge's dilations. Empty leaves the bridge a plain 1×1 convolution.
        se_ratio: The squeeze of the SE blocks; None leaves them out.
        attention: "relu" (the paper's gate), "sigmoid", or None for no gate.
        slim: Halve the decoder and the bridge's branches, and narrow the gates.
        pretrained: Load the timm encoder's weights.
    """

    def __init__(
        self,
        class_count: int,
        encoder: str | None,
        widths: Sequence[int],
        rates: Sequence[int],
        se_ratio: int | None = 16,
        attention: str | None = "sigmoid",
        slim: bool = True,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        if attention not in ("relu", "sigmoid", None):
            raise ValueError(f"attention must be 'relu', 'sigmoid' or None, not {attention!r}")
        *level_widths, bridge_width = widths
        self.encoder = (
            _PaperEncoder(level_widths, se_ratio)
            if encoder is None
            else _TimmEncoder(encoder, level_widths, se_ratio, pretrained)
        )
        *skip_channels, deepest_channels = self.encoder.channels
        branch_width = bridge_width // 2 if slim else bridge_width
        self.bridge = (
            AtrousPyramid(deepest_channels, branch_width, bridge_width, rates)
            if rates
            else nn.Conv2d(deepest_channels, bridge_width, 1)
        )
        self.decoder = nn.ModuleList()
        channels = bridge_width
        for skip in reversed(skip_channels):
            width = skip if slim else 2 * skip
            self.decoder.append(_DecoderLevel(skip, channels, width, attention, slim))
            channels = width
        # Each position predicts all the pixels under it, which is far cheaper than convolving at full resolution.
        finest = self.encoder.strides[0]
        self.head = nn.Sequential(nn.Conv2d(channels, class_count * finest**2, 1), nn.PixelShuffle(finest))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        height, width = images.shape[2], images.shape[3]
        images = pad_to_multiple(images, self.encoder.strides[-1])
        levels = self.encoder(images.contiguous(memory_format=torch.channels_last))
        features = self.bridge(levels.pop())
        for level in self.decoder:
            features = level(levels.pop(), features)
        return self.head(features)[:, :, :height, :width]


class _PaperEncoder(nn.Module):
    """The stem, then one SE block (squeeze-excitation and a stride-2 residual unit) a level."""

    def __init__(self, widths: Sequence[int], se_ratio: int | None) -> None:
        super().__init__()
        self.channels = list(widths)
        self.strides = [2**level for level in range(len(widths))]
        self.levels = nn.ModuleList([ResidualUnit(3, widths[0])])
        for before, after in pairwise(widths):
            excitation = SqueezeExcitation(before, se_ratio) if se_ratio else nn.Identity()
            self.levels.append(nn.Sequential(excitation, ResidualUnit(before, after, stride=2)))

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        features = [images]
        for level in self.levels:
            features.append(level(features[-1]))
        return features[1:]


class _TimmEncoder(nn.Module):
    """A timm network's first levels. Each skip is narrowed, then reweighed by squeeze-excitation."""

    def __init__(self, name: str, widths: Sequence[int], se_ratio: int | None, pretrained: bool) -> None:
        super().__init__()
        self.backbone = create_backbone(name, pretrained, features_only=True, out_indices=range(len(widths)))
        levels: Any = self.backbone.feature_info
        self.strides = list(levels.reduction())
        self.channels = list(widths)
        # The raw pixels join the finest level: borders need the detail that a strided stem has lost.
        in_channels = [levels.channels()[0] + 3 * self.strides[0] ** 2, *levels.channels()[1:]]
        self.laterals = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(before, after, 1, bias=False),
                nn.BatchNorm2d(after),
                nn.ReLU(inplace=True),
                SqueezeExcitation(after, se_ratio, cell=self.strides[-1] // stride) if se_ratio else nn.Identity(),
            )
            for before, after, stride in zip(in_channels, widths, self.strides, strict=True)
        )

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        levels = self.backbone(images)
        levels[0] = torch.cat([levels[0], functional.pixel_unshuffle(images, self.strides[0]).to(levels[0].dtype)], 1)
        for index, lateral in enumerate(self.laterals):
            levels[index] = lateral(levels[index])
        return levels


class _DecoderLevel(nn.Module):
    """Attention, upsampling, the skip joined, and a residual unit."""

    def __init__(self, skip_channels: int, in_channels: int, out_channels: int, attention: str | None, slim: bool):
        super().__init__()
        hidden = _SLIM_GATE_WIDTH if slim else in_channels
        self.gate = AttentionGate(skip_channels, in_channels, hidden, attention == "sigmoid") if attention else None
        self.unit = ResidualUnit(skip_channels + in_channels, out_channels)

    def forward(self, skip: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        if self.gate is not None:
            features = self.gate(skip, features)
        return self.unit(torch.cat([functional.interpolate(features, scale_factor=2.0), skip], 1))
