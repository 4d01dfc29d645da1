"""Prediction from Python, by the components of the model's own inference config."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from monai.bundle import ConfigParser
from PIL import Image, ImageOps

from cytosemi.data.images import as_pixels, read_image
from cytosemi.inference.saved_model import open_model
from cytosemi.jobs.configs import config_file
from cytosemi.jobs.options import refuse_unknown_options, refuse_wrong_values

AnyImage = str | Path | np.ndarray | Image.Image


@dataclass(frozen=True)
class Classification:
    """A row of `predictions.csv`. `flag` says what is wrong with a poor image, and is otherwise empty."""

    label: str
    confidence: float
    probabilities: dict[str, float]
    flag: str


class Predictor:
    """What `cytosemi.load` returns."""

    def __init__(self, model_dir: Path | None, task: str | None, options: dict[str, Any]) -> None:
        model = open_model(model_dir, task)
        parser = ConfigParser()
        parser.read_config(config_file("predict", model.task))
        parser.update({**options, "model_dir": model.folder})
        parser.parse()
        refuse_unknown_options(parser)
        refuse_wrong_values(parser)
        self.task, self.class_names = model.task, model.class_names
        self.network, self._inferer, self._read_options, self._scale_options = (
            parser.get_parsed_content(name)
            for name in ("network", "evaluator::inferer", "read_options", "scale_options")
        )
        self._prepare_cell = parser.get_parsed_content("cell_preprocessing", default=None)

    def predict(self, image: AnyImage, mpp: float | None = None) -> np.ndarray | Classification:
        """A segmenter's (H, W) uint8 class indices, a classifier's `Classification`, or an enhancer's (H, W, 3) uint8.

        Args:
            image: A file, a Pillow image, or an (H, W), (H, W, C) or (C, H, W) array.
            mpp: Its µm per pixel, if its file does not say.
        """
        pixels, mpp = self._read(image, mpp)
        if self.task == "segment":
            return self._inferer(pixels, self.network, mpp=mpp)
        if self.task == "enhance":
            return np.moveaxis(self._inferer(pixels, self.network), 0, -1)
        cell = self._prepare_cell({"image": pixels, "mpp": mpp})
        (found,) = self._inferer(cell["canvas"][None], self.network, cell["size"][None])
        probabilities = dict(zip(self.class_names, found.tolist(), strict=True))
        return Classification(self.class_names[found.argmax()], float(found.max()), probabilities, cell["image_fault"])

    def _read(self, image: AnyImage, mpp: float | None) -> tuple[np.ndarray, float | None]:
        scale_options = replace(self._scale_options, mpp=mpp or self._scale_options.mpp)
        if isinstance(image, str | Path):
            picture = read_image(Path(image), self._read_options)
            return picture.pixels, scale_options.resolve(picture.mpp, str(image))
        if isinstance(image, Image.Image):
            upright = ImageOps.exif_transpose(image)
            # The values of a palette or CMYK image are not its colours; those of a deep grey one must not be clipped.
            image = np.asarray(upright if upright.mode[0] in "IF" else upright.convert("RGB"))
        return as_pixels(image, self._read_options), scale_options.mpp
