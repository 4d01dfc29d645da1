"""timm networks, with pretrained weights or a message that says how to supply them."""

import os
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn

from cytosemi.errors import InputError

WEIGHTS_VARIABLE = "CYTOSEMI_WEIGHTS"
_LONGEST_WAIT = 86_400  # seconds; the hub's client overflows on a time-out that is set to mean "never"


def create_backbone(name: str, pretrained: bool, **timm_options: Any) -> nn.Module:
    """Build a timm network. Its weights come from `$CYTOSEMI_WEIGHTS/<name>.safetensors`, the cache or the hub."""
    import timm  # takes seconds, which a job that fails its checks need not wait for

    if not timm.is_model(name):
        raise InputError(f"timm has no network named '{name}'. timm.list_models(pretrained=True) lists them.")
    if not pretrained:
        return timm.create_model(name, pretrained=False, **timm_options)
    try:
        source = {"file": str(_weights_file(name))}
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **timm_options)
    except Exception as error:  # the hub's client, its HTTP library and safetensors share no narrower base
        raise InputError(
            f"The pretrained weights of {name} could not be loaded ({type(error).__name__}). On a connected machine, "
            f"download https://huggingface.co/timm/{name}/resolve/main/model.safetensors, save it in a folder as "
            f"{name}.safetensors, and set the variable {WEIGHTS_VARIABLE} to that folder."
        ) from error


def _weights_file(name: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if folder := os.environ.get(WEIGHTS_VARIABLE):
        return _checked(Path(folder) / f"{name}.safetensors", name)
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    # Asking the cache first spares a request on every run, and its time-out on a machine that is offline.
    cached = try_to_load_from_cache(f"timm/{name}", "model.safetensors")
    return Path(cached if isinstance(cached, str) else hf_hub_download(f"timm/{name}", "model.safetensors"))


def _checked(path: Path, name: str) -> Path:
    """timm loads a feature extractor leniently, so another network's file would leave it random."""
    import timm

    with torch.device("meta"), safe_open(path, "pt") as file:
        missing = dict(timm.create_model(name).named_parameters()).keys() - set(file.keys())
    if missing:
        raise KeyError(f"{path} lacks {min(missing)}")
    return path
