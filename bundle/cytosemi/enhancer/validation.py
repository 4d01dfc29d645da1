"""Scoring an enhancer on damaged copies of images that it has not seen."""

from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from scipy import ndimage
from skimage.metrics import structural_similarity

from cytosemi.data.images import is_grey
from cytosemi.enhancer.inferer import EnhancingInferer
from cytosemi.enhancer.sharp_set import SharpSet
from cytosemi.training.optimising import WeightAverage

# Blur in pixels and noise in levels, both as σ.
DAMAGE = {"none": (0.0, 0.0), "slight": (0.8, 2.0), "moderate": (1.5, 5.0), "severe": (2.3, 9.0)}
HEADLINE = "moderate"
_LEAST_ERROR = 1 / 12  # that of rounding to whole levels; it keeps the PSNR of equal images finite


def degrade(pixels: np.ndarray, blur: float, noise: float, generator: np.random.Generator) -> np.ndarray:
    light = ndimage.gaussian_filter(pixels.astype(np.float32), (0, blur, blur))
    return np.rint(light + generator.normal(0, noise, pixels.shape[is_grey(pixels) :])).clip(0, 255).astype(np.uint8)


def psnr(pixels: np.ndarray, sharp: np.ndarray) -> float:
    """10 log₁₀(255² / mean squared error), in dB."""
    return float(10 * np.log10(255**2 / max(np.square(pixels.astype(np.float32) - sharp).mean(), _LEAST_ERROR)))


def ssim(pixels: np.ndarray, sharp: np.ndarray) -> float:
    return float(structural_similarity(pixels, sharp, channel_axis=0, data_range=255))


class ValidationHandler:
    """After each epoch, score the averaged generator at the headline's damage."""

    def __init__(self, data: SharpSet, average: WeightAverage) -> None:
        self.data, self.generator = data, average.network

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._validate)

    def cases(self, damage: str) -> list[dict[str, Any]]:
        """Each validation image's `name`, and its pixels: `sharp`, `before` and `after`."""
        generator, cases = np.random.default_rng(0), []
        for name, sharp in self.data.validation:
            before = degrade(sharp, *DAMAGE[damage], generator)
            cases.append(
                {"name": name, "sharp": sharp, "before": before, "after": EnhancingInferer()(before, self.generator)}
            )
        return cases

    def _validate(self, engine: Engine) -> None:
        scores = mean_scores(self.cases(HEADLINE))
        engine.state.metrics.update(
            {"val_psnr_gain": scores["psnr_after"] - scores["psnr_before"], "val_ssim": scores["ssim_after"]}
        )


def mean_scores(cases: list[dict[str, Any]]) -> dict[str, float]:
    return {
        f"{measure.__name__}_{when}": float(np.mean([measure(case[when], case["sharp"]) for case in cases]))
        for measure in (psnr, ssim)
        for when in ("before", "after")
    }
