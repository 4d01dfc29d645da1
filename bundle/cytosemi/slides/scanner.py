"""The scanners' own formats, and DICOM pyramids, through OpenSlide."""

from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from cytosemi.data.planes import scale_from
from cytosemi.slides.slide import Slide
from cytosemi.tiles import Window


class ScannerSlide(Slide):
    """Cut to the scanned bounds, as QuPath cuts it, so that coordinates agree with QuPath's."""

    def __init__(self, path: Path) -> None:
        self._path, self._slide = path, openslide.OpenSlide(path)
        properties, (width, height) = self._slide.properties, self._slide.dimensions
        self._left, self._top, width, height = (
            int(properties.get(f"openslide.bounds-{name}", whole))
            for name, whole in (("x", 0), ("y", 0), ("width", width), ("height", height))
        )
        self._steps = self._slide.level_downsamples
        self.levels = [(max(1, round(height / step)), max(1, round(width / step))) for step in self._steps]
        sizes = [float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy"]
        self.mpp = scale_from(*(1 / size for size in sizes), unit="µm") if all(sizes) else None
        self._glass = "#" + properties.get("openslide.background-color", "ffffff")

    def close(self) -> None:
        self._slide.close()

    def _read(self, level: int, window: Window) -> np.ndarray:
        (rows, columns), step = window, self._steps[level]
        corner = self._left + round(columns.start * step), self._top + round(rows.start * step)
        size = columns.stop - columns.start, rows.stop - rows.start
        try:
            region = self._slide.read_region(corner, level, size)
        except openslide.OpenSlideError:
            # After one bad tile a handle fails every read, so the fault may lie in another window.
            self._slide = fresh = openslide.OpenSlide(self._path)
            region = fresh.read_region(corner, level, size)
        picture = Image.new("RGB", size, self._glass)
        picture.paste(region, mask=region)
        return np.stack([np.asarray(band) for band in picture.split()])
