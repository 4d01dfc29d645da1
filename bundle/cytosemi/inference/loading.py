"""Reading the images of a prediction job, where one bad file must not stop the others."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import Dataset
from monai.transforms import Transform
from PIL import Image, ImageOps

from cytosemi import ranks
from cytosemi.data.images import ReadOptions, as_pixels, read_image
from cytosemi.data.masks import MaskScheme
from cytosemi.data.samples import Sample
from cytosemi.errors import InputError
from cytosemi.inference.scale import ScaleOptions
from cytosemi.jobs.startup import input_error_in
from cytosemi.training.progress import progress

AnyImage = str | Path | np.ndarray | Image.Image


def pixels_and_scale(
    image: AnyImage, read_options: ReadOptions, scale_options: ScaleOptions
) -> tuple[np.ndarray, float | None]:
    """(3, H, W) uint8, and µm per pixel if known."""
    if isinstance(image, str | Path):
        picture = read_image(Path(image), read_options)
        return picture.pixels, scale_options.resolve(picture.mpp, str(image))
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        # The values of a palette or CMYK image are not its colours; those of a deep grey one must not be clipped.
        image = np.asarray(upright if upright.mode[0] in "IF" else upright.convert("RGB"))
    return as_pixels(image, read_options), scale_options.mpp


class LoadSample(Transform):
    """From a sample to its `image` ((3, H, W) uint8), `mpp` and `affine`; with a scheme, its true `label` too."""

    def __init__(
        self, read_options: ReadOptions, scale_options: ScaleOptions, scheme: MaskScheme | None = None
    ) -> None:
        self.read_options, self.scale_options, self.scheme = read_options, scale_options, scheme

    def __call__(self, sample: Sample) -> dict[str, Any]:
        picture = read_image(sample.image, self.read_options)
        mpp = self.scale_options.resolve(picture.mpp, sample.name)
        label = self.scheme.read(sample, picture.pixels.shape[1:]) if self.scheme else None
        geometry = {"affine": picture.affine, "affine_unit": picture.affine_unit}
        return {"sample": sample, "image": picture.pixels, "mpp": mpp, "label": label, **geometry}


class ForgivingLoader:
    """A data set's items, in lists of `batch_size`. Unreadable ones are noted in `failures`, and passed over.

    Ranks take the lists in turn.
    """

    def __init__(self, dataset: Dataset, batch_size: int = 1) -> None:
        self.dataset, self.batch_size = dataset, batch_size
        self.failures: list[str] = []

    def __iter__(self) -> Iterator[list[dict[str, Any]]]:
        starts = range(0, len(self.dataset), self.batch_size)[ranks.rank() :: ranks.count()]
        for start in progress(starts, "predicting"):
            if batch := list(self._readable(range(len(self.dataset))[start : start + self.batch_size])):
                yield batch

    def _readable(self, indices: range) -> Iterator[dict[str, Any]]:
        for index in indices:
            try:
                item = self.dataset[index]
            except Exception as error:
                if (fault := input_error_in(error)) is None:
                    raise
                self.failures.append(str(fault))
            else:
                yield item

    def raise_failures(self) -> None:
        if self.failures and ranks.is_first():
            done = len(self.dataset) - len(self.failures)
            heading = f"{done} of {len(self.dataset)} images were done. These were not:"
            raise InputError("\n- ".join([heading, *self.failures]))


def image_and_scale(batch: Sequence[Mapping[str, Any]], *_: Any) -> tuple[Any, Any, tuple[()], dict[str, Any]]:
    """A segmenter's `prepare_batch`: the inferer moves pixels to the device itself, a tile at a time."""
    (item,) = batch
    return item["image"], item["label"], (), {"mpp": item["mpp"]}


def canvases_and_sizes(batch: Sequence[Mapping[str, Any]], *_: Any) -> tuple[Any, None, tuple[Any], dict[str, Any]]:
    """A classifier's `prepare_batch`."""
    canvases, sizes = (np.stack([item[key] for item in batch]) for key in ("canvas", "size"))
    return canvases, None, (sizes,), {}
