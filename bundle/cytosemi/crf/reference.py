"""The pydensecrf backend: the reference that the Numba backend is tested and timed against."""

import numpy as np
from pydensecrf.densecrf import DenseCRF2D
from pydensecrf.utils import unary_from_softmax

from cytosemi.crf.settings import PROBABILITY_FLOOR, CrfSettings


def solve_with_pydensecrf(
    image: np.ndarray, probabilities: np.ndarray, settings: CrfSettings, origin: tuple[int, int]
) -> np.ndarray:
    """Refine (C, H, W) probabilities. `origin` is unused, since pydensecrf counts pixels from the array's corner."""
    class_count, height, width = probabilities.shape
    field = DenseCRF2D(width, height, class_count)
    field.setUnaryEnergy(unary_from_softmax(np.ascontiguousarray(probabilities, np.float32), clip=PROBABILITY_FLOOR))
    if settings.gaussian_weight:
        field.addPairwiseGaussian(sxy=settings.gaussian_sigma, compat=settings.gaussian_weight)
    if settings.bilateral_weight:
        field.addPairwiseBilateral(
            sxy=settings.bilateral_sigma,
            srgb=settings.color_sigma,
            rgbim=image.transpose(1, 2, 0).copy(),
            compat=settings.bilateral_weight,
        )
    return np.ascontiguousarray(field.inference(settings.iterations), np.float32).reshape(probabilities.shape)
