"""DNA ploidy under Feulgen stain, where a nucleus's integrated optical density measures its DNA."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from cytosemi.errors import InputError
from cytosemi.screening.classes import named_classes

ABNORMAL_INDEX = 2.5
LEAST_REFERENCE_NUCLEI = 30
_BIN, _PEAK_WIDTH = 0.005, 0.06  # in ln IOD; a diploid peak is about that wide


def reference_classes(ploidy: bool, reference_class: object, class_names: Sequence[str]) -> list[str]:
    """The classes whose nuclei are taken to be diploid; none if ploidy was not asked for."""
    if bool(ploidy) != bool(reference_class):
        raise InputError(
            "DNA ploidy holds for Feulgen stain alone. To measure it, give both --ploidy true and --reference_class, "
            f"the normal cells among: {', '.join(class_names)}."
        )
    return named_classes(reference_class, class_names, "reference_class") if ploidy else []


def diploid_density(densities: np.ndarray) -> float | None:
    """The mode of the reference nuclei's IOD, which dividing and abnormal cells do not move as they do the mean."""
    logarithms = np.log(densities[densities > 0])
    if len(logarithms) < LEAST_REFERENCE_NUCLEI:
        return None
    counts = np.bincount(np.rint((logarithms - logarithms.min()) / _BIN).astype(int)).astype(float)
    peak = ndimage.gaussian_filter1d(counts, _PEAK_WIDTH / _BIN, mode="constant").argmax()
    return float(np.exp(logarithms.min() + peak * _BIN))
