"""What every image format shares: size limits, scale, orientation, and the choice of a plane."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytosemi.data.text import fold
from cytosemi.errors import InputError

MAX_PIXELS = 200_000_000
MAX_DECODED_BYTES = 2 * 1024**3
MPP_RANGE = (0.05, 5.0)  # outside it, a header's figure is a printer's setting such as 72 dpi

_MICRONS = {"nm": 1e-3, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "inch": 25400, "meter": 1e6}
_MICRONS |= dict.fromkeys(map(fold, ("µm", "um", "micron", "microns", "micrometer", r"\u00B5m")), 1.0)


@dataclass(frozen=True)
class ReadOptions:
    """Which channels of a many-channel image, and which plane of a stack, to read. Both count from 0."""

    channels: Any = None  # a number, a sequence or "0,1,2"; kept as a tuple
    plane: Any = None

    def __post_init__(self) -> None:
        channels, plane = _numbers(self.channels, "channels", most=3), _numbers(self.plane, "plane", most=1)
        object.__setattr__(self, "channels", channels)
        object.__setattr__(self, "plane", plane[0] if plane else None)


def _numbers(value: Any, option: str, most: int) -> tuple[int, ...] | None:
    if value is None or value == "":
        return None
    words = re.findall(r"[^\s,()\[\]']+", str(value))
    if not 1 <= len(words) <= most or not all(word.isdecimal() for word in words):
        wanted = "one number" if most == 1 else f"up to {most} numbers, such as 0,1,2"
        raise InputError(f"--{option} takes {wanted}, counted from 0; it was given {value}.")
    return tuple(map(int, words))


NO_OPTIONS = ReadOptions()

# The messages below lack their subject: whoever knows the file's name puts it in front.


def check_size(height: int, width: int, decoded_bytes: int = 0) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"is {width} × {height}, over the limit of {MAX_PIXELS:,} pixels. Cut it into tiles.")
    if decoded_bytes > MAX_DECODED_BYTES:
        raise InputError(f"unpacks to over the limit of {MAX_DECODED_BYTES >> 30} GB. Export only the plane needed.")
    if height * width == 0:
        raise InputError("has no pixels. Export it again, or leave it out.")


def pick_plane(count: int, options: ReadOptions, hint: str = "") -> int:
    if count == 1:
        return 0
    if options.plane is None or options.plane >= count:
        raise InputError(f"is a stack of {count} planes. Pick one with --plane, from 0 to {count - 1}{hint}.")
    return options.plane


def take_plane(values: np.ndarray, axes: str, options: ReadOptions) -> np.ndarray:
    """One (H, W, C) plane of an array whose axes are named as by tifffile: C and S are channels, Q and I unknown."""
    long_axes = [index for index, axis in enumerate(axes) if axis not in "YX" and values.shape[index] > 1]
    channel_axes = [index for index in long_axes if axes[index] in "CS"]
    unknown_axes = [] if channel_axes else [index for index in long_axes if axes[index] in "QI"]
    if options.channels and unknown_axes and (options.plane is None or len(long_axes) > 1):
        channel_axes = unknown_axes[-1:]
    plane_axes = [index for index, axis in enumerate(axes) if axis not in "YX" and index not in channel_axes]
    values = values.transpose(*plane_axes, axes.index("Y"), axes.index("X"), *channel_axes)
    planes = values.shape[: len(plane_axes)]
    hint = "; if they are channels, pick up to three with --channels" if unknown_axes and not channel_axes else ""
    plane = values[np.unravel_index(pick_plane(math.prod(planes), options, hint), planes)] if planes else values
    return plane.reshape(*plane.shape[:2], -1)


def orient(values: np.ndarray, orientation: int) -> np.ndarray:
    """Turn an (H, W, C) array as its EXIF or TIFF orientation tag says."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def scale_from(x_density: float = 0, y_density: float = 0, *, unit: str) -> float | None:
    """µm per pixel from pixels per unit, if pixels are square and the result is a microscope's."""
    if not x_density > 0 or not math.isclose(x_density, y_density, rel_tol=0.05):
        return None
    mpp = round(_MICRONS.get(fold(unit), 0) / float(x_density), 6)
    return mpp if MPP_RANGE[0] <= mpp <= MPP_RANGE[1] else None
