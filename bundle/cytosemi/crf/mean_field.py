"""Mean-field inference for the energy of Eq. 14 in Pan et al. 2024 (Krähenbühl and Koltun 2011).

Starting from the network's probabilities P, each iteration sets, at every pixel at once,

    Q ← softmax(log P + Σ_kernels w · D^(−1/2) K D^(−1/2) Q)

where K holds the kernel's value for every pair of pixels, and D its row sums. A softmax ignores what is added to all
classes alike, so only each class's lead over class 0 is filtered: one channel fewer than there are classes.
"""

from functools import partial
from typing import Protocol

import numpy as np

from cytosemi.crf.bands import Bands
from cytosemi.crf.bilateral import BilateralKernel
from cytosemi.crf.gaussian import GaussianKernel
from cytosemi.crf.settings import PROBABILITY_FLOOR, CrfSettings


class Kernel(Protocol):
    """One term w · D^(−1/2) K D^(−1/2), applied in three steps, of which only `mix` spans the bands."""

    def send(self, band: int, values: np.ndarray) -> None:
        """Take in one band's (channels, rows, W) values."""

    def mix(self) -> None:
        """Turn what all the bands have sent into messages, which later calls of `send` leave alone."""

    def receive(self, band: int, totals: np.ndarray) -> None:
        """Add one band's messages to its (channels, rows, W) totals."""


def solve_mean_field(
    image: np.ndarray, probabilities: np.ndarray, settings: CrfSettings, origin: tuple[int, int]
) -> np.ndarray:
    """Refine (C, H, W) probabilities, for a (3, H, W) image whose first pixel lies at `origin` (row, column)."""
    # Holds log P until the last iteration overwrites it with Q.
    result = np.empty(probabilities.shape, np.float32)
    with Bands(*image.shape[1:]) as bands:
        kernels = _build_kernels(image, len(probabilities) - 1, settings, origin, bands)
        last_iteration = settings.iterations if kernels else 0

        def update(iteration: int, band: int) -> None:
            rows = bands.rows[band]
            if iteration == 0:
                np.log(np.maximum(probabilities[:, rows], PROBABILITY_FLOOR, dtype=np.float32), out=result[:, rows])
            scores = result[:, rows].copy()
            if iteration > 0:
                for kernel in kernels:
                    kernel.receive(band, scores[1:])
            _softmax_in_place(scores)
            if iteration == last_iteration:
                result[:, rows] = scores
                return
            scores[1:] -= scores[0]
            for kernel in kernels:
                kernel.send(band, scores[1:])

        bands.map(partial(update, 0))
        for iteration in range(1, last_iteration + 1):
            for kernel in kernels:
                kernel.mix()
            bands.map(partial(update, iteration))
    return result


def _build_kernels(
    image: np.ndarray, channels: int, settings: CrfSettings, origin: tuple[int, int], bands: Bands
) -> list[Kernel]:
    kernels: list[Kernel] = []
    if settings.gaussian_weight:
        kernels.append(GaussianKernel((channels, *image.shape[1:]), settings, bands))
    if settings.bilateral_weight:
        kernels.append(BilateralKernel(image, channels, settings, origin, bands))
    return kernels


def _softmax_in_place(scores: np.ndarray) -> None:
    # In NumPy, whose exp is vectorised; Numba's is not.
    scores -= scores.max(axis=0)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=0)
