"""The numbers that define the CRF, and how far it looks."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from cytosemi.errors import InputError

# The unary energy is −log of the probability. The floor keeps it finite, so that neighbours can overrule an exact 0.
PROBABILITY_FLOOR = 1e-5

_CONTEXT_SIGMAS = 4


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


@dataclass(frozen=True)
class CrfSettings:
    """Two Potts kernels and the count of mean-field iterations. A weight of 0 switches its kernel off.

    Attributes:
        iterations: mean-field updates.
        gaussian_sigma: reach of the kernel that smooths whatever the colour, in pixels.
        gaussian_weight: its strength, in units of log-probability.
        bilateral_sigma: reach of the kernel that joins pixels of like colour, in pixels.
        color_sigma: how alike those colours must be, in levels of 0–255.
        bilateral_weight: its strength, in units of log-probability.
    """

    iterations: int = 5
    gaussian_sigma: float = 3.0
    gaussian_weight: float = 3.0
    bilateral_sigma: float = 40.0
    color_sigma: float = 13.0
    bilateral_weight: float = 5.0

    def __post_init__(self) -> None:
        if not isinstance(self.iterations, Integral) or self.iterations < 0:
            raise InputError(f"The CRF's iterations must be a whole number, 0 or more, not {self.iterations!r}.")
        for name in ("gaussian_sigma", "bilateral_sigma", "color_sigma"):
            sigma = getattr(self, name)
            if not (_is_finite(sigma) and sigma > 0):
                raise InputError(f"The CRF's {name} must be a number above 0, not {sigma!r}.")
        for name in ("gaussian_weight", "bilateral_weight"):
            weight = getattr(self, name)
            if not (_is_finite(weight) and weight >= 0):
                raise InputError(f"The CRF's {name} must be a number, 0 or more, not {weight!r}.")


DEFAULT_SETTINGS = CrfSettings()


def context_radius(settings: CrfSettings) -> int:
    """The halo, in pixels, that a tile needs on each side for its core to come out as in the whole image.

    In theory each iteration carries influence further. In practice little is left at four sigmas of the wider kernel.
    """
    kernels = [
        (settings.gaussian_sigma, settings.gaussian_weight),
        (settings.bilateral_sigma, settings.bilateral_weight),
    ]
    widest = max((sigma for sigma, weight in kernels if weight and settings.iterations), default=0)
    return math.ceil(_CONTEXT_SIGMAS * widest)
