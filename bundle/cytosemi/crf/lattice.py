"""Geometry of the permutohedral lattice (Adams, Baek and Davis 2010) for the features (x, y, red, green, blue).

Features are lifted onto the plane Σ = 0 in six dimensions, which the lattice fills with simplices. Each pixel lies in
one, and is a weighted mean of its six corners. Neighbouring vertices differ by one of six steps, (1, …, 1) − 6·eᵢ.

A vertex is named by a 64-bit key: the wrapping sum of one random number for each step on a path from the origin.
The six numbers sum to 0, as the steps do, so the path does not matter. A neighbour's key is then one addition away,
the key is its own hash, and no coordinate can overflow, however small the sigmas or large the image. The price is a
chance of under 1 in 300,000 that any two among ten million vertices share a key.
"""

import numpy as np

from cytosemi.crf.bands import compiled

FEATURES = 5
CORNERS = FEATURES + 1
NO_VERTEX = 0  # vertices are numbered from 1

_RANDOM_KEYS = [0x6A09E667F3BCC909, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B, 0xA54FF53A5F1D36F1, 0x510E527FADE682D1]
_STEP_KEYS = np.array([*_RANDOM_KEYS, -sum(_RANDOM_KEYS) % 2**64], np.uint64).view(np.int64)


def lifting_matrix(position_sigma: float, color_sigma: float) -> np.ndarray:
    """The (6, 5) map from features to the lattice's plane, in units of 6.

    Its columns are orthogonal. Their length √(2/3) makes splatting, blurring and slicing add up to one sigma.
    """
    basis = np.triu(np.ones((CORNERS, FEATURES)))
    basis[np.arange(1, CORNERS), np.arange(FEATURES)] = -np.arange(1, CORNERS)
    sigmas = np.array([position_sigma] * 2 + [color_sigma] * 3)
    return basis / np.linalg.norm(basis, axis=0) * np.sqrt(2 / 3) / sigmas


class VertexTable:
    """A hash table that numbers vertex keys in the order of their first appearance."""

    def __init__(self, most_keys: int) -> None:
        self._slots = np.zeros(1 << (most_keys * 5 // 4).bit_length(), np.uint32)
        self._keys = np.empty(most_keys + 1, np.int64)
        self.count = 0

    @property
    def keys(self) -> np.ndarray:
        """The keys of vertices 1, 2, and so on."""
        return self._keys[1 : self.count + 1]

    def number(self, keys: np.ndarray, vertices: np.ndarray) -> None:
        """Write the vertex of each key into `vertices`, adding those that are new."""
        self.count = _number_keys(keys, self._slots, self._keys, self.count, vertices)

    def neighbors(self, axis: int) -> np.ndarray:
        """(count + 1, 2): the vertex one step ahead of each vertex and the one behind it, or NO_VERTEX."""
        neighbors = np.zeros((self.count + 1, 2), np.uint32)
        _link_neighbors(self._slots, self._keys, _STEP_KEYS[axis], neighbors)
        return neighbors


@compiled
def find_simplices(
    colors: np.ndarray, top: int, left: int, lifting: np.ndarray, keys: np.ndarray, weights: np.ndarray
) -> None:
    """Write the corners' keys and barycentric weights, both (rows, W, 6), for (3, rows, W) colours at (top, left).

    All but the last stage are simple loops along the row, which the compiler vectorises.
    """
    _, rows, width = colors.shape
    nearest = np.empty((CORNERS, width), np.float64)
    residuals = np.empty((CORNERS, width), np.float32)
    ranks = np.empty((CORNERS, width), np.int32)
    excess = np.empty(width, np.float64)
    ranked_residuals = np.empty(CORNERS, np.float32)
    ranked_steps = np.empty(CORNERS, np.int64)
    for row in range(rows):
        # Round each lifted coordinate. The rounded point is off the plane by `excess`.
        red, green, blue = colors[0, row], colors[1, row], colors[2, row]
        for x in range(width):
            excess[x] = 0
        for axis in range(CORNERS):
            by_x, by_y = lifting[axis, 0], lifting[axis, 1]
            by_red, by_green, by_blue = lifting[axis, 2], lifting[axis, 3], lifting[axis, 4]
            for x in range(width):
                lifted = by_y * (top + row) + by_x * np.int32(left + x)
                lifted += by_red * red[x] + by_green * green[x] + by_blue * blue[x]
                rounded = np.rint(lifted)
                nearest[axis, x] = rounded
                residuals[axis, x] = lifted - rounded
                excess[x] += rounded

        # Rank the residuals from the largest, ties by axis. Their order picks the simplex.
        for axis in range(CORNERS):
            for x in range(width):
                ranks[axis, x] = np.int32(excess[x])
            for other in range(axis):
                for x in range(width):
                    is_larger = residuals[axis, x] > residuals[other, x]
                    ranks[other, x] += is_larger
                    ranks[axis, x] += not is_larger

        # Return to the plane: the coordinates whose rank the excess pushed out of range are rounded the other way.
        for axis in range(CORNERS):
            for x in range(width):
                shift = np.int32(np.int32(ranks[axis, x] < 0) - np.int32(ranks[axis, x] >= CORNERS))
                ranks[axis, x] += CORNERS * shift
                nearest[axis, x] += shift
                residuals[axis, x] -= np.float32(shift)

        # Walk round the simplex, stepping along the axis of the smallest residual first.
        for x in range(width):
            key = 0
            for axis in range(CORNERS):
                key -= np.int64(nearest[axis, x]) * _STEP_KEYS[axis]
                rank = np.uint32(ranks[axis, x])
                ranked_residuals[rank] = residuals[axis, x]
                ranked_steps[rank] = _STEP_KEYS[axis]
            keys[row, x, 0] = key
            weights[row, x, 0] = np.float32(1) + ranked_residuals[FEATURES] - ranked_residuals[0]
            for corner in range(1, CORNERS):
                key += ranked_steps[CORNERS - corner]
                keys[row, x, corner] = key
                weights[row, x, corner] = ranked_residuals[FEATURES - corner] - ranked_residuals[CORNERS - corner]


@compiled
def _number_keys(keys: np.ndarray, slots: np.ndarray, known: np.ndarray, count: int, vertices: np.ndarray) -> int:
    for index in range(len(keys)):
        slot = _find_slot(keys[index], slots, known)
        if slots[slot] == NO_VERTEX:
            count += 1
            slots[slot] = count
            known[count] = keys[index]
        vertices[index] = slots[slot]
    return count


@compiled
def _link_neighbors(slots: np.ndarray, known: np.ndarray, step: int, neighbors: np.ndarray) -> None:
    for vertex in range(1, len(neighbors)):
        ahead = slots[_find_slot(known[vertex] + step, slots, known)]
        if ahead != NO_VERTEX:
            neighbors[vertex, 0] = ahead
            neighbors[ahead, 1] = vertex


@compiled
def _find_slot(key: int, slots: np.ndarray, known: np.ndarray) -> np.uint64:
    """The slot that holds the key's vertex, or else the free one where it belongs."""
    mask = np.uint64(len(slots) - 1)
    slot = np.uint64(key >> 32) & mask
    while slots[slot] != NO_VERTEX and known[slots[slot]] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot
