"""Images as 8-bit RGB, whatever the file's depth and colour model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cytosemi.data.planes import NO_OPTIONS, ReadOptions, check_size
from cytosemi.data.rasters import read_raster
from cytosemi.errors import InputError

__all__ = [
    "Picture",
    "ReadOptions",
    "as_pixels",
    "is_grey",
    "luminance",
    "pick_channels",
    "read_image",
    "to_grey_pixels",
    "to_pixels",
    "value_range",
]

_STRIP_ROWS = 256
_OVERSHOOT = 0.05  # resampling leaves floats this far outside their range


@dataclass
class Picture:
    pixels: np.ndarray  # (3, H, W) uint8; grey is replicated
    is_grey: bool
    mpp: float | None = None  # µm per pixel, from the header
    affine: np.ndarray | None = None  # NIfTI only
    affine_unit: str = "unknown"


def read_image(path: Path, options: ReadOptions = NO_OPTIONS) -> Picture:
    """Read an image upright. The result depends on this file alone; transparency is ignored."""
    raster = read_raster(Path(path), options)
    values = raster.values if raster.palette is None else raster.palette[raster.values[..., 0]]
    pixels = to_pixels(values, options, subject=str(path))
    return Picture(pixels, is_grey(pixels), raster.mpp, raster.affine, raster.affine_unit)


def as_pixels(array: np.ndarray, options: ReadOptions = NO_OPTIONS) -> np.ndarray:
    """(3, H, W) uint8 from an (H, W), (H, W, C) or (C, H, W) array. The shorter end holds the channels."""
    values = np.asarray(array)
    subject = f"The array of shape {values.shape}"
    if values.ndim not in (2, 3):
        raise InputError(f"{subject} is not one image. Give (H, W), (H, W, C) or (C, H, W).")
    if values.ndim == 2:
        values = values[..., None]
    elif values.shape[0] <= values.shape[2]:
        values = np.moveaxis(values, 0, -1)
    if values.shape[2] == 4 and not options.channels:
        values = values[..., :3]
    return to_pixels(values, options, subject)


def is_grey(pixels: np.ndarray) -> bool:
    """Whether the channels of (3, H, W) are all the same. The first row settles it for nearly every colour image."""
    return all(np.array_equal(part[0], part[channel]) for part in (pixels[:, :1], pixels) for channel in (1, 2))


def to_grey_pixels(pixels: np.ndarray) -> np.ndarray:
    """What a model trained on grey images sees of (3, H, W) uint8: the luminance, in all three channels."""
    return np.rint(luminance(pixels)).astype(np.uint8)[None].repeat(3, 0)


def luminance(pixels: np.ndarray) -> np.ndarray:
    """0.299 R + 0.587 G + 0.114 B: from (3, H, W), or a stack of such, to (H, W) float32."""
    if pixels.ndim < 3 or pixels.shape[-3] != 3:
        raise ValueError(f"expected an image of shape (3, H, W), got {pixels.shape}")
    grey = np.multiply(pixels[..., 0, :, :], 0.299, dtype=np.float32)
    grey += np.multiply(pixels[..., 1, :, :], 0.587, dtype=np.float32)
    grey += np.multiply(pixels[..., 2, :, :], 0.114, dtype=np.float32)
    return grey


def to_pixels(
    values: np.ndarray, options: ReadOptions, subject: str, levels: tuple[float, float] | None = None
) -> np.ndarray:
    """From (H, W, C) values. `levels` are those of black and white, if these values are only a part of an image."""
    try:
        check_size(*values.shape[:2])
        if values.dtype.kind not in "buif":
            raise InputError(f"holds {values.dtype} values. Convert it to integers or floats.")
        values = pick_channels(values, options.channels)
    except InputError as error:
        raise InputError(f"{subject} {error}") from None
    black, white = levels or value_range(values)
    pixels = np.zeros((3, *values.shape[:2]), np.uint8)
    filled = pixels[:2] if values.shape[2] == 2 else pixels
    for top in range(0, len(values), _STRIP_ROWS):
        strip = values[top : top + _STRIP_ROWS]
        if strip.dtype != np.uint8:
            strip = np.rint(np.nan_to_num((strip.astype(np.float32) - black) * (255 / (white - black))).clip(0, 255))
        filled[:, top : top + _STRIP_ROWS] = np.moveaxis(strip, -1, 0)
    return pixels


def pick_channels(values: np.ndarray, channels: tuple[int, ...] | None) -> np.ndarray:
    count = values.shape[2]
    if count == 1 or (count == 3 and not channels):
        return values
    if not channels or max(channels) >= count:
        raise InputError(
            f"has {count} channels. Pick up to three with --channels, from 0 to {count - 1}: "
            "one is read as grey, several as red, green and blue."
        )
    return values[..., list(channels)]


def value_range(values: np.ndarray) -> tuple[float, float]:
    """The values that stand for black and white. Files rarely say how many of their 16 bits are in use."""
    if values.dtype == np.uint8:
        return 0, 255
    is_float = values.dtype.kind == "f"
    finite = np.isfinite(values) if is_float else True
    lowest, highest = float(values.min(initial=0, where=finite)), float(values.max(initial=0, where=finite))
    if lowest < -_OVERSHOOT * highest:
        return lowest, highest
    peak = highest / (1 + _OVERSHOOT) if is_float else highest
    if peak <= 1:
        return 0, 1
    if peak > 65535 or (is_float and peak < 16):
        return 0, highest
    bits = next(bits for bits in (8, 10, 12, 14, 16) if peak < 2**bits)
    if bits in (10, 14):
        # A dark 8-bit picture widened to 12 or 16 bits also ends up here, but has at most 65 levels.
        step = max(1, len(values) // 512)
        if len(np.unique(values[::step, ::step])) <= 65:
            bits += 2
    return 0, 2**bits - 1
