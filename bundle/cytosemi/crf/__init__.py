"""A fully connected conditional random field that snaps class probabilities to the edges of an image.

Numba loads on the first call. The MONAI transform is in `transform` and the search for settings in `fitting`,
so that importing this package costs no more than NumPy.
"""

from cytosemi.crf.dense import dense_crf
from cytosemi.crf.settings import CrfSettings, context_radius

__all__ = ["CrfSettings", "context_radius", "dense_crf"]
