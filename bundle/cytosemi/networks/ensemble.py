"""The voting classifiers as one module, so that they train on the same batches and are saved together."""

import copy
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from cytosemi.errors import InputError
from cytosemi.networks.depthwise import with_float32_depthwise
from cytosemi.networks.pretrained import create_backbone
from cytosemi.networks.resnext29 import ResNeXt29

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MEMBER_KEYS = ("name", "level", "enlarge", "frozen", "learning_rate")
_SIZE_FEATURES = 2
# Two inputs among hundreds of image features would hardly count in a short run; the gain makes them learn faster.
_SIZE_GAIN = 4.0


class Ensemble(nn.Module):
    """Independent classifiers, each a backbone with a linear head on its pooled features and the cell's size.

    Args:
        members: one mapping a member, with the keys
            name: a timm network, or `resnext29_<cardinality>x<width>d`, which always starts from scratch;
            level: optional, the timm feature level after which the network is cut;
            enlarge: optional, a factor on the images' size, which brings fine texture within the network's reach;
            frozen: optional, names of the backbone's modules to leave untrained;
            learning_rate: optional, the backbone's own, for `parameter_groups`.
        class_count: how many classes.
        pretrained: whether to fetch ImageNet weights. False when saved weights will be loaded.
    """

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, members: Sequence[Mapping[str, Any]], class_count: int, pretrained: bool = True) -> None:
        super().__init__()
        if not members:
            raise InputError("The ensemble needs at least one member.")
        if class_count < 2:
            raise InputError(f"A classifier needs labels of at least two classes, but there are {class_count}.")
        for member in members:
            if not isinstance(member, Mapping) or "name" not in member or set(member) - set(_MEMBER_KEYS):
                raise InputError(f"A member needs a name, and takes only {', '.join(_MEMBER_KEYS)}; got {member}.")
        self.members = nn.ModuleList(_Member(class_count, pretrained, **member) for member in members)
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(_IMAGENET_DEVIATION).view(3, 1, 1))

    def forward(self, images: torch.Tensor, sizes: torch.Tensor | None = None) -> torch.Tensor:
        """Logits, (batch, members, classes).

        Args:
            images: (batch, 3, H, W) in 0–1.
            sizes: (batch, 2) from `Sizing.size_features`. Left out, every cell counts as of the usual size.
        """
        inputs = self.head_inputs(images, sizes)
        return torch.stack([head(features) for head, features in zip(self.heads, inputs, strict=True)], dim=1)

    @cached_property
    def first_member(self) -> "Ensemble":
        """An ensemble of that one alone, with the same weights."""
        part = copy.copy(self)
        part._modules = {"members": self.members[:1]}
        return part

    @property
    def heads(self) -> list[nn.Linear]:
        return [member.head for member in self.members]  # type: ignore[misc]

    def head_inputs(self, images: torch.Tensor, sizes: torch.Tensor | None = None) -> list[torch.Tensor]:
        """Each member's (batch, features)."""
        images = ((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)
        if sizes is None:
            sizes = images.new_zeros(images.shape[0], _SIZE_FEATURES)
        return [member(images, sizes) for member in self.members]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For an optimiser. The heads, and backbones with no rate of their own, take the optimiser's rate."""
        return [group for member in self.members if isinstance(member, _Member) for group in member.parameter_groups()]


class EnsembleLoss(nn.Module):
    """Σ over members of the cross-entropy, so that each learns as it would alone."""

    def __init__(self, label_smoothing: float = 0.0) -> None:
        super().__init__()
        self.label_smoothing = label_smoothing

    def forward(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """`logits` is (batch, members, classes); `targets` is (batch,) indices or (batch, classes) probabilities."""
        losses = [
            functional.cross_entropy(member, targets, label_smoothing=self.label_smoothing)
            for member in logits.unbind(1)
        ]
        return torch.stack(losses).sum()


class _Member(nn.Module):
    def __init__(
        self,
        class_count: int,
        pretrained: bool,
        name: str,
        level: int | None = None,
        enlarge: float = 1.0,
        frozen: Sequence[str] = (),
        learning_rate: float | None = None,
    ) -> None:
        super().__init__()
        self.enlarge, self.learning_rate = float(enlarge), learning_rate
        self.backbone, channels = _create_features(name, level, pretrained)
        modules = {path.removeprefix("model."): module for path, module in self.backbone.named_modules()}
        for path in frozen:
            if path not in modules:
                raise InputError(f"The member {name} has no module '{path}' to freeze.")
            modules[path].requires_grad_(False)
        self.head = nn.Linear(channels + _SIZE_FEATURES, class_count)
        # A random head would send noise into the pretrained features, and give weight to a size that never varied.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, images: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
        """What the head takes."""
        if self.enlarge != 1:
            images = functional.interpolate(images, scale_factor=self.enlarge, mode="bilinear")
        features = self.backbone(images)
        pooled = (features[-1] if isinstance(features, list) else features).mean((2, 3))
        # Backbones differ widely in the scale of their features; normalised, one learning rate suits every head.
        pooled = functional.layer_norm(pooled, [self.head.in_features - _SIZE_FEATURES])
        return torch.cat([pooled, _SIZE_GAIN * sizes], dim=1)

    def parameter_groups(self) -> list[dict[str, Any]]:
        trained = [parameter for parameter in self.backbone.parameters() if parameter.requires_grad]
        rate = {} if self.learning_rate is None else {"lr": self.learning_rate}
        return [{"params": trained, **rate}, {"params": list(self.head.parameters())}]


def _create_features(name: str, level: int | None, pretrained: bool) -> tuple[nn.Module, int]:
    """A network without its classifier, and how many channels it ends with."""
    if shape := re.fullmatch(r"resnext29_(\d+)x(\d+)d", name):
        return ResNeXt29(*map(int, shape.groups())), ResNeXt29.out_channels
    # Of timm's feature wrappers only "getter" removes the later layers of every family, but VGG does not support it.
    cut = {"out_indices": [-1]} if level is None else {"out_indices": [level], "feature_cls": "getter"}
    backbone: Any = create_backbone(name, pretrained, features_only=True, **cut)
    return with_float32_depthwise(backbone), backbone.feature_info.channels()[-1]
