"""An image's scale, from its header and the user's options."""

import math
from dataclasses import dataclass

from cytosemi.errors import InputError


@dataclass(frozen=True)
class ScaleOptions:
    """`mpp` fills in where a header gives no µm per pixel; with `force_mpp` it also overrules one."""

    mpp: float | None = None
    force_mpp: bool = False

    def resolve(self, header_mpp: float | None, name: str) -> float | None:
        if self.mpp is None or header_mpp is None or self.force_mpp:
            return self.mpp or header_mpp
        if not math.isclose(self.mpp, header_mpp, rel_tol=0.05):
            raise InputError(
                f"{name} gives its scale as {header_mpp:g} µm per pixel, but --mpp is {self.mpp:g}. "
                "Leave --mpp out, or add --force_mpp true if the file is wrong."
            )
        return header_mpp


def relative_scale(mpp: float | None, model_mpp: float | None) -> float:
    """Training pixels for each pixel of an image. With no scale, it is taken to be like the training images."""
    return mpp / model_mpp if mpp and model_mpp else 1.0
