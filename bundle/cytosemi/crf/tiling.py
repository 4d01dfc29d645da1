"""Overlapping tiles, which bound the CRF's memory on a large image."""

import math
from itertools import pairwise
from typing import NamedTuple

WHOLE_IMAGE_PIXELS = 4_000_000

# A narrow kernel makes many lattice vertices a pixel, but needs little halo: it gets small tiles at no loss of speed.
_CORE_HALOS = 16
_SMALLEST_CORE = 512
_LARGEST_CORE = 1100


class Span(NamedTuple):
    """One tile along one axis: the `core` that it writes, and the wider `window` that it reads."""

    core: slice
    window: slice

    @property
    def inner(self) -> slice:
        """The core, counted from the start of the window."""
        return slice(self.core.start - self.window.start, self.core.stop - self.window.start)


def split_axis(length: int, halo: int) -> list[Span]:
    """Cover `length` pixels with cores of about equal size, each with `halo` more on both sides where there is room."""
    count = math.ceil(length / min(max(_CORE_HALOS * halo, _SMALLEST_CORE), _LARGEST_CORE))
    edges = [length * index // count for index in range(count + 1)]
    return [
        Span(slice(start, stop), slice(max(start - halo, 0), min(stop + halo, length)))
        for start, stop in pairwise(edges)
    ]
