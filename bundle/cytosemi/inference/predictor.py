"""Prediction from Python, by the components of the model's own inference config."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from monai.bundle import ConfigParser
from PIL import Image, ImageOps

from cytosemi.data.images import as_pixels, read_image
from cytosemi.inference.saved_model import open_model
from cytosemi.jobs.configs import config_file
from cytosemi.jobs.options import refuse_unknown_options, refuse_wrong_values


class Predictor:
    """What `cytosemi.load` returns."""

    def __init__(self, model_dir: Path, options: dict[str, Any]) -> None:
        model = open_model(model_dir)
        parser = ConfigParser()
        parser.read_config(config_file("predict", model.task))
        parser.update({**options, "model_dir": model_dir})
        parser.parse()
        refuse_unknown_options(parser)
        refuse_wrong_values(parser)
        self.task, self.class_names = model.task, model.class_names
        self.network, self._inferer, self._read_options, self._scale_options = (
            parser.get_parsed_content(name) for name in ("network", "inferer", "read_options", "scale_options")
        )

    def predict(self, image: str | Path | np.ndarray | Image.Image, mpp: float | None = None) -> Any:
        """A segmenter's (H, W) uint8 class indices for a file, a Pillow image, or an array with channels at an end."""
        header_mpp, name = None, "The image"
        if isinstance(image, str | Path):
            picture = read_image(Path(image), self._read_options)
            pixels, header_mpp, name = picture.pixels, picture.mpp, str(image)
        else:
            pixels = as_pixels(_array_of(image), self._read_options)
        scale_options = replace(self._scale_options, mpp=mpp or self._scale_options.mpp)
        return self._inferer(pixels, self.network, mpp=scale_options.resolve(header_mpp, name))


def _array_of(image: np.ndarray | Image.Image) -> np.ndarray:
    if not isinstance(image, Image.Image):
        return image
    upright = ImageOps.exif_transpose(image)
    # The values of a palette or CMYK image are not its colours; those of a deep grey one must not be clipped.
    return np.asarray(upright if upright.mode[0] in "IF" else upright.convert("RGB"))
