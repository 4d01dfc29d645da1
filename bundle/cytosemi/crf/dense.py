"""The entry point: check the arguments, choose the backend, and tile what is too large to solve at once."""

from collections.abc import Callable

import numpy as np

from cytosemi.crf.settings import DEFAULT_SETTINGS, CrfSettings, context_radius
from cytosemi.errors import InputError
from cytosemi.jobs.extras import needing_extra
from cytosemi.tiles import cut_tiles

Solver = Callable[[np.ndarray, np.ndarray, CrfSettings, tuple[int, int]], np.ndarray]

WHOLE_IMAGE_PIXELS = 4_000_000
_SMALLEST_CORE, _LARGEST_CORE = 512, 1100
_ROUNDING_SLACK = 0.01  # probabilities blended in half precision overshoot 1 a little


def dense_crf(
    image: np.ndarray,
    probabilities: np.ndarray,
    settings: CrfSettings = DEFAULT_SETTINGS,
    backend: str = "numba",
    *,
    origin: tuple[int, int] = (0, 0),
) -> np.ndarray:
    """Refine class probabilities by mean-field inference in a fully connected CRF.

    Args:
        image: (3, H, W) uint8.
        probabilities: (C, H, W) float32, with at least two classes.
        settings: the kernels and the iteration count.
        backend: "numba" or "pydensecrf".
        origin: (row, column) of this image's first pixel, if it is a tile of a larger one. The Numba backend then
            puts all tiles on one lattice, so that they match where they meet. pydensecrf ignores it.

    Returns:
        (C, H, W) float32, which sums to 1 over the classes.
    """
    image, probabilities = np.asarray(image), np.asarray(probabilities)
    _check_arrays(image, probabilities)
    solve = load_backend(backend)
    _, height, width = image.shape
    if height * width <= WHOLE_IMAGE_PIXELS:
        return solve(image, probabilities, settings, origin)

    refined = np.empty(probabilities.shape, np.float32)
    halo = context_radius(settings)
    # A narrow kernel makes many lattice vertices but needs little halo, so it gets small tiles at no loss of speed.
    for tile in cut_tiles((height, width), min(max(16 * halo, _SMALLEST_CORE), _LARGEST_CORE), halo):
        corner = (origin[0] + tile.origin[0], origin[1] + tile.origin[1])
        solved = solve(image[:, *tile.window], probabilities[:, *tile.window], settings, corner)
        refined[:, *tile.core] = solved[:, *tile.inner]
        del solved  # or two tiles' results would be alive at once
    return refined


def load_backend(name: str) -> Solver:
    """Import a backend, or say why it cannot be used."""
    if name == "numba":
        from cytosemi.crf.mean_field import solve_mean_field

        return solve_mean_field
    if name == "pydensecrf":
        with needing_extra("pydensecrf"):
            from cytosemi.crf.reference import solve_with_pydensecrf
        return solve_with_pydensecrf
    raise InputError(f'There is no CRF backend {name!r}. Use "numba" or "pydensecrf".')


def _check_arrays(image: np.ndarray, probabilities: np.ndarray) -> None:
    if image.ndim != 3 or len(image) != 3 or image.dtype != np.uint8 or not image.size:
        raise InputError(f"The CRF needs a (3, H, W) uint8 image, not {image.shape} {image.dtype}.")
    if probabilities.shape[1:] != image.shape[1:] or len(probabilities) < 2:
        raise InputError(
            f"The CRF needs probabilities of shape (C, {image.shape[1]}, {image.shape[2]}) to match the image, "
            f"with at least 2 classes, not {probabilities.shape}."
        )
    lowest, highest = probabilities.min(), probabilities.max()
    if not (lowest >= -_ROUNDING_SLACK and highest <= 1 + _ROUNDING_SLACK):  # NaN fails this too
        raise InputError(
            f"The CRF needs probabilities from 0 to 1, but these run from {lowest:g} to {highest:g}. "
            "If they are logits, apply a softmax first."
        )
