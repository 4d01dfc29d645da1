"""Which device to compute on, and at what precision."""

import os
from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from monai.utils import set_determinism
from torch import nn

from cytosemi import ranks
from cytosemi.errors import InputError
from cytosemi.inference.saved_model import SavedModel


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The device named, or else CUDA where there is one. The ranks of one machine take its GPUs in turn."""
    if str(name) in ("None", "cuda") and torch.cuda.is_available():
        if ranks.count() > 1:
            torch.cuda.set_device(ranks.local_rank() % torch.cuda.device_count())
        return torch.device("cuda", torch.cuda.current_device())
    if name is None:
        return torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"--device {name} is not available here. Leave it out, or give --device cpu.") from error


def place_network(network: nn.Module, device: torch.device, start: SavedModel | None = None) -> nn.Module:
    """Move a network to the device, in the layout that convolves fastest, with the weights of `start` if given."""
    if start is not None:
        start.load_weights(network)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is ten times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def fix_randomness(seed: int) -> None:
    """Make one seed give one model on one machine."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    set_determinism(seed)


class AutocastInferer(Inferer):
    """Run a network in bfloat16 where the hardware has it, and return float32. MONAI's `amp` is for CUDA alone."""

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=has_bf16(inputs.device)):
            return network(inputs, *args, **kwargs).float()
