"""Tiled TIFF, plain, OME or Aperio. tifffile decodes these several times faster than OpenSlide does."""

from pathlib import Path

import numpy as np
import tifffile
import zarr

from cytosemi.data.images import ReadOptions, pick_channels, to_pixels, value_range
from cytosemi.data.planes import take_plane
from cytosemi.data.tiff import interpret, pick_scene, tiff_scale
from cytosemi.slides.slide import Slide
from cytosemi.tiles import Window, window_around

_RANGE_WINDOWS, _RANGE_PIXELS = 8, 256 * 256  # a side, and each


class TiffSlide(Slide):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._file = path, tifffile.TiffFile(path)
        self._file.filehandle.set_lock(True)
        series, self._options = pick_scene(self._file, options)
        self._axes, self._page = series.axes, series.keyframe
        self._arrays = [zarr.open_array(series.aszarr(level=level), mode="r") for level in range(len(series.levels))]
        self.levels = [(each.shape[self._axes.index("Y")], each.shape[self._axes.index("X")]) for each in self._arrays]
        self.mpp = tiff_scale(self._file, self._page)
        starts, lengths = np.array(self._page.dataoffsets), np.array(self._page.databytecounts)
        self.missing_share = float(((lengths == 0) | (starts + lengths > self._file.filehandle.size)).mean())
        # A stack or a many-channel image is refused now, and not taken for damage tile by tile.
        dot = np.zeros(
            [1 if axis in "YX" else size for axis, size in zip(self._axes, series.shape, strict=True)], np.uint8
        )
        pick_channels(interpret(take_plane(dot, self._axes, self._options), self._page).values, options.channels)
        self._range = (0.0, 255.0) if series.dtype == np.uint8 else self._sampled_range()

    def close(self) -> None:
        self._file.close()

    def _read(self, level: int, window: Window) -> np.ndarray:
        return to_pixels(self._values(level, window), self._options, str(self._path), self._range)

    def _values(self, level: int, window: Window) -> np.ndarray:
        spans = dict(zip("YX", window, strict=True))
        block = np.asarray(self._arrays[level][tuple(spans.get(axis, slice(None)) for axis in self._axes)])
        raster = interpret(take_plane(block, self._axes, self._options), self._page)
        return raster.values if raster.palette is None else raster.palette[raster.values[..., 0]]

    def _sampled_range(self) -> tuple[float, float]:
        """One range for the whole slide, so that a dark region is not brightened."""
        shape = self.levels[-1]
        centres = (np.argwhere(np.ones((_RANGE_WINDOWS,) * 2)) + 0.5) * shape / _RANGE_WINDOWS
        windows = [window_around(centre, shape, _RANGE_PIXELS) for centre in centres]
        return value_range(np.concatenate([self._values(-1, window) for window in windows]))
