"""Writing enhanced images, marked so that nothing is measured on them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cytosemi.data.images import is_grey
from cytosemi.data.provenance import ENHANCED_MARK
from cytosemi.data.samples import Sample
from cytosemi.inference.output_handler import OutputHandler

_MICRONS_AN_INCH = 25400


class ImageWriter(OutputHandler):
    """Write `images/<stem>.png`, with the input's scale."""

    def __init__(self, output_dir: Path, samples: Sequence[Sample]) -> None:
        super().__init__(output_dir, list(map(_name, samples)))

    def add(self, batch: Any, output: Any) -> None:
        (item,), pixels, text = batch, np.asarray(output["pred"]), PngInfo()
        text.add_text(*ENHANCED_MARK)
        picture = Image.fromarray(pixels[0] if is_grey(pixels) else np.moveaxis(pixels, 0, -1))
        dpi = item["mpp"] and (_MICRONS_AN_INCH / item["mpp"],) * 2
        with self.outputs.writing(_name(item["sample"])) as path:
            picture.save(path, "PNG", pnginfo=text, dpi=dpi, compress_level=1)


def _name(sample: Sample) -> str:
    return f"images/{sample.output_stem}.png"
