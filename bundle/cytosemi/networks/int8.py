"""A segmenter whose encoder works on 8-bit integers, which OpenVINO runs nearly twice as fast."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import nn
from torch.nn.utils import parametrize

Ranges = Mapping[str, Sequence[float]]  # the least and the greatest input of each convolution, by its name

_WEIGHT_LEVELS = 63  # AVX2 adds two products in 16 bits, which weights of a full 8 bits would overflow


@contextmanager
def noting_ranges(network: nn.Module) -> Iterator[Ranges]:
    """They widen to all that the convolutions meet meanwhile."""
    ranges: dict[str, tuple[float, float]] = {}

    def note(name: str, _: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        (least, greatest), (low, high) = ranges.get(name, (0.0, 1e-6)), inputs[0].aminmax()
        ranges[name] = min(least, float(low)), max(greatest, float(high))

    layers = network.named_modules()
    hooks = [layer.register_forward_pre_hook(partial(note, name)) for name, layer in layers if _gains(name, layer)]
    try:
        yield ranges
    finally:
        for hook in hooks:
            hook.remove()


def in_int8(network: nn.Module, ranges: Ranges) -> nn.Module:
    """A copy that rounds those convolutions' inputs and weights. In torch it is no faster: it is for compiling."""
    network = copy.deepcopy(network)
    for name, (least, greatest) in ranges.items():
        layer = network.get_submodule(name)
        layer.register_forward_pre_hook(partial(_round_input, max(-least, greatest), least < 0))
        parametrize.register_parametrization(layer, "weight", _RoundedWeights(layer.get_parameter("weight")))
    return network.eval()


def _gains(name: str, layer: nn.Module) -> bool:
    """The encoder's wide convolutions. Others cost little; and a decoder sees so far that rounding would show tiles."""
    is_wide = isinstance(layer, nn.Conv2d) and min(layer.weight.shape[:2]) >= 8 and layer.kernel_size[0] > 1
    return is_wide and name.startswith("encoder.")


def _round_input(largest: float, is_signed: bool, _: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    lowest, highest = (-128, 127) if is_signed else (0, 255)
    return torch.fake_quantize_per_tensor_affine(inputs[0].float(), largest / highest, 0, lowest, highest)


class _RoundedWeights(nn.Module):
    def __init__(self, weights: torch.Tensor) -> None:
        super().__init__()
        self.steps = weights.detach().float().abs().amax((1, 2, 3)).clamp(min=1e-9) / _WEIGHT_LEVELS
        self.zeros = torch.zeros_like(self.steps, dtype=torch.int32)

    def forward(self, weights: torch.Tensor) -> torch.Tensor:
        return torch.fake_quantize_per_channel_affine(weights, self.steps, self.zeros, 0, -128, 127)
