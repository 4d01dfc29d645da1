"""The paper's grey-level transforms, which make the copies of a rare cell differ. Images are in 0–1."""

import math
from collections.abc import Callable, Sequence

import torch

from cytosemi.errors import InputError


def stretch(images: torch.Tensor, strength: torch.Tensor) -> torch.Tensor:
    """Move each image's levels, by the share `strength`, towards (x − min) / (max − min)."""
    low, high = images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True)
    stretched = torch.where(high > low, (images - low) / (high - low), images)
    return torch.lerp(images, stretched, strength)


def invert(images: torch.Tensor, strength: torch.Tensor) -> torch.Tensor:
    """1 − x, at any strength. It destroys the stain's density, so only the paper's preset asks for it."""
    return 1 - images


def log(images: torch.Tensor, strength: torch.Tensor) -> torch.Tensor:
    """ln(1 + v x) / ln(1 + v), with v = e^strength − 1: brightens the dark levels."""
    return torch.log1p(torch.expm1(strength) * images) / strength


def inverse_log(images: torch.Tensor, strength: torch.Tensor) -> torch.Tensor:
    """((1 + v)ˣ − 1) / v, which undoes `log`."""
    return torch.expm1(strength * images) / torch.expm1(strength)


def gamma(images: torch.Tensor, strength: torch.Tensor) -> torch.Tensor:
    """x^γ, with γ from 2/3 to 3/2 as `strength` goes from 0 to 1."""
    return images ** torch.exp((2 * strength - 1) * math.log(1.5))


TRANSFORMS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    transform.__name__: transform for transform in (stretch, invert, log, inverse_log, gamma)
}


def random_grey(images: torch.Tensor, names: Sequence[str], generator: torch.Generator | None = None) -> torch.Tensor:
    """Give each image of (batch, 3, H, W) one of the named transforms, at a random strength. No names, no change."""
    if unknown := set(names) - set(TRANSFORMS):
        raise InputError(f"Unknown grey transform '{min(unknown)}'. Choose from: {', '.join(TRANSFORMS)}.")
    if not names:
        return images
    choices = torch.randint(len(names), (len(images),), generator=generator).to(images.device)
    strengths = torch.empty(len(images), 1, 1, 1).uniform_(0.01, 1, generator=generator).to(images)
    result = torch.empty_like(images)
    for choice, name in enumerate(names):
        chosen = choices == choice
        result[chosen] = TRANSFORMS[name](images[chosen], strengths[chosen])
    return result
