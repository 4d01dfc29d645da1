"""The smoothness kernel, exp(−|Δposition|² / 2σ²). On a pixel grid it is a separable convolution."""

import math

import numpy as np

from cytosemi.crf.bands import Bands, compiled
from cytosemi.crf.settings import CrfSettings

_CUTOFF_SIGMAS = 3.5


class GaussianKernel:
    """Convolves along the rows on `send`, and down the columns on `receive`. See `mean_field.Kernel`."""

    def __init__(self, shape: tuple[int, ...], settings: CrfSettings, bands: Bands) -> None:
        _, height, width = shape
        self._bands = bands
        self._row_taps, self._row_norm = _taps_and_norm(width, settings.gaussian_sigma)
        self._column_taps, self._column_norm = _taps_and_norm(height, settings.gaussian_sigma)
        self._column_taps *= settings.gaussian_weight
        self._sent, self._mixed = np.empty((2, *shape), np.float32)

    def send(self, band: int, values: np.ndarray) -> None:
        _convolve_rows(values, self._row_taps, self._row_norm, self._bands.rows[band].start, self._sent)

    def mix(self) -> None:
        self._sent, self._mixed = self._mixed, self._sent

    def receive(self, band: int, totals: np.ndarray) -> None:
        _convolve_columns(self._mixed, self._column_taps, self._column_norm, self._bands.rows[band].start, totals)


def _taps_and_norm(length: int, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The kernel along one axis, and that axis's factor of D^(−1/2), which rises near the image's edges."""
    radius = min(math.ceil(_CUTOFF_SIGMAS * sigma), length - 1)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    sums = np.convolve(np.ones(length), taps)[radius : radius + length]
    return taps.astype(np.float32), (sums**-0.5).astype(np.float32)


@compiled
def _convolve_rows(values: np.ndarray, taps: np.ndarray, norm: np.ndarray, first_row: int, out: np.ndarray) -> None:
    channels, rows, width = values.shape
    padded = np.zeros(width + len(taps) - 1, np.float32)
    middle = padded[len(taps) // 2 :]
    for channel in range(channels):
        for row in range(rows):
            source, target = values[channel, row], out[channel, first_row + row]
            for x in range(width):
                middle[x] = source[x] * norm[x]
                target[x] = 0
            for offset in range(len(taps)):
                _add_scaled(target, padded[offset:], taps[offset])
            for x in range(width):
                target[x] *= norm[x]


@compiled
def _convolve_columns(
    values: np.ndarray, taps: np.ndarray, norm: np.ndarray, first_row: int, totals: np.ndarray
) -> None:
    channels, height, _ = values.shape
    radius = len(taps) // 2
    for channel in range(channels):
        for row in range(totals.shape[1]):
            y = first_row + row
            for other in range(max(y - radius, 0), min(y + radius + 1, height)):
                factor = norm[y] * taps[other - y + radius] * norm[other]
                _add_scaled(totals[channel, row], values[channel, other], factor)


@compiled
def _add_scaled(target: np.ndarray, source: np.ndarray, factor: float) -> None:
    for x in range(len(target)):
        target[x] += factor * source[x]
