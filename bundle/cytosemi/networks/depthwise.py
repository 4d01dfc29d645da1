"""Depthwise convolutions that a CPU trains in float32. In bfloat16, torch takes up to forty times as long on them."""

import torch
from torch import nn


class _Float32Convolution(nn.Conv2d):
    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not (torch.is_autocast_enabled("cpu") and torch.is_grad_enabled() and self.weight.requires_grad):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            found = super().forward(features.float())
        return found.to(features.dtype)


def with_float32_depthwise(network: nn.Module) -> nn.Module:
    """The same network, with the same weights under the same names."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups == layer.in_channels > 1:
            layer.__class__ = _Float32Convolution
    return network
