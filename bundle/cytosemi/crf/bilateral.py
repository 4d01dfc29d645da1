"""The appearance kernel, exp(−|Δposition|² / 2σ² − |Δcolour|² / 2σ_c²), in time linear in the pixel count.

Pixels are splatted onto the corners of their lattice simplices, the lattice is blurred along its six axes, and each
pixel is sliced back out of its corners. Every band numbers and fills its own vertices, so threads share nothing that
they write; the bands are summed, in order, into the whole lattice for the blur.
"""

import numpy as np

from cytosemi.crf.bands import Bands, compiled
from cytosemi.crf.lattice import CORNERS, VertexTable, find_simplices, lifting_matrix
from cytosemi.crf.settings import CrfSettings


class BilateralKernel:
    """Splats on `send`, blurs on `mix` and slices on `receive`. See `mean_field.Kernel`."""

    def __init__(
        self, image: np.ndarray, channels: int, settings: CrfSettings, origin: tuple[int, int], bands: Bands
    ) -> None:
        self._bands = bands
        self._corners = np.empty((*image.shape[1:], CORNERS), np.uint32)
        self._weights = np.empty((*image.shape[1:], CORNERS), np.float32)
        lifting = lifting_matrix(settings.bilateral_sigma, settings.color_sigma)
        self._join_bands(bands.map(lambda band: self._embed(image, origin, lifting, bands.rows[band])))
        self._normalize(settings.bilateral_weight)
        self._allocate(channels)

    def send(self, band: int, values: np.ndarray) -> None:
        rows = self._bands.rows[band]
        self._sent[band].fill(0)
        _splat(values, self._corners[rows], self._weights[rows], self._sent[band])

    def mix(self) -> None:
        self._bands.map(self._blur_channel, range(len(self._mixed)))

    def receive(self, band: int, totals: np.ndarray) -> None:
        rows = self._bands.rows[band]
        _slice(self._mixed.take(self._shared_vertices[band], axis=1), self._corners[rows], self._weights[rows], totals)

    def _embed(self, image: np.ndarray, origin: tuple[int, int], lifting: np.ndarray, rows: slice) -> np.ndarray:
        """Fill in a band's corners and weights, and return the keys of its vertices."""
        corners = self._corners[rows]
        keys = np.empty(corners.shape, np.int64)
        find_simplices(image[:, rows].copy(), origin[0] + rows.start, origin[1], lifting, keys, self._weights[rows])
        table = VertexTable(keys.size)
        table.number(keys.ravel(), corners.ravel())
        return table.keys.copy()

    def _join_bands(self, band_keys: list[np.ndarray]) -> None:
        """Give each band's vertices their numbers in the whole lattice, and find their neighbours there."""
        table = VertexTable(sum(map(len, band_keys)))
        self._shared_vertices = [np.zeros(len(keys) + 1, np.uint32) for keys in band_keys]
        for vertices in self._shared_vertices:
            table.number(band_keys.pop(0), vertices[1:])  # popped to free it before the neighbours are allocated
        self._neighbors = self._bands.map(table.neighbors, range(CORNERS))

    def _allocate(self, channels: int) -> None:
        self._sent = [np.empty((channels, len(vertices)), np.float32) for vertices in self._shared_vertices]
        self._mixed = np.empty((channels, len(self._neighbors[0])), np.float32)

    def _normalize(self, weight: float) -> None:
        """Fold √(w / D) into the pixels' weights. They act twice, in splatting and in slicing."""

        def band_shape(band: int) -> tuple[int, ...]:
            return (1, *self._weights[self._bands.rows[band]].shape[:2])

        def rescale(band: int) -> None:
            sums = np.zeros(band_shape(band), np.float32)
            self.receive(band, sums)
            _scale_pixels(self._weights[self._bands.rows[band]], np.sqrt(np.float32(weight) / sums[0]))

        self._allocate(channels=1)
        self._bands.map(lambda band: self.send(band, np.ones(band_shape(band), np.float32)))
        self.mix()
        self._bands.map(rescale)

    def _blur_channel(self, channel: int) -> None:
        values, spare = self._mixed[channel], np.empty_like(self._mixed[channel])
        values.fill(0)
        for vertices, sent in zip(self._shared_vertices, self._sent, strict=True):
            _add_at(values, vertices, sent[channel])
        for neighbors in self._neighbors:  # an even count of swaps, so the result ends where it began
            _blur_axis(values, neighbors, spare)
            values, spare = spare, values


@compiled
def _splat(values: np.ndarray, corners: np.ndarray, weights: np.ndarray, lattice: np.ndarray) -> None:
    channels, rows, width = values.shape
    for row in range(rows):
        row_corners, row_weights = corners[row].reshape(-1), weights[row].reshape(-1)
        for channel in range(channels):
            source, target = values[channel, row], lattice[channel]
            for x in range(width):
                value = source[x]
                for corner in range(CORNERS):
                    entry = np.uint64(x * CORNERS + corner)
                    target[row_corners[entry]] += row_weights[entry] * value


@compiled
def _slice(lattice: np.ndarray, corners: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    channels, rows, width = totals.shape
    for row in range(rows):
        row_corners, row_weights = corners[row].reshape(-1), weights[row].reshape(-1)
        for channel in range(channels):
            source, target = lattice[channel], totals[channel, row]
            for x in range(width):
                total = target[x]
                for corner in range(CORNERS):
                    entry = np.uint64(x * CORNERS + corner)
                    total += row_weights[entry] * source[row_corners[entry]]
                target[x] = total


@compiled
def _blur_axis(values: np.ndarray, neighbors: np.ndarray, blurred: np.ndarray) -> None:
    # A missing neighbour is vertex 0, whose value stays 0.
    for vertex in range(len(values)):
        around = values[neighbors[vertex, 0]] + values[neighbors[vertex, 1]]
        blurred[vertex] = values[vertex] + np.float32(0.5) * around


@compiled
def _add_at(totals: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    for entry in range(len(indices)):
        totals[indices[entry]] += values[entry]


@compiled
def _scale_pixels(weights: np.ndarray, factors: np.ndarray) -> None:
    rows, width = factors.shape
    for row in range(rows):
        for x in range(width):
            for corner in range(CORNERS):
                weights[row, x, corner] *= factors[row, x]
