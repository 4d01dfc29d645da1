"""Reading the images of a prediction job, where one bad file must not stop the others."""

from collections.abc import Iterator, Mapping
from typing import Any

from monai.data import Dataset
from monai.transforms import Transform

from cytosemi.data.images import ReadOptions, read_image
from cytosemi.data.masks import MaskScheme
from cytosemi.data.samples import Sample
from cytosemi.errors import InputError
from cytosemi.inference.scale import ScaleOptions
from cytosemi.jobs.startup import input_error_in
from cytosemi.training.progress import progress


class LoadSample(Transform):
    """From a sample to its `image` ((3, H, W) uint8), `mpp` and `picture`; with a scheme, its true `label` too."""

    def __init__(
        self, read_options: ReadOptions, scale_options: ScaleOptions, scheme: MaskScheme | None = None
    ) -> None:
        self.read_options, self.scale_options, self.scheme = read_options, scale_options, scheme

    def __call__(self, sample: Sample) -> dict[str, Any]:
        picture = read_image(sample.image, self.read_options)
        mpp = self.scale_options.resolve(picture.mpp, sample.name)
        label = self.scheme.read(sample, picture.pixels.shape[1:]) if self.scheme else None
        return {"sample": sample, "picture": picture, "image": picture.pixels, "mpp": mpp, "label": label}


class ForgivingLoader:
    """A data set's items, one at a time. Those that cannot be read are noted in `failures`, and passed over."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.failures: list[str] = []

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for index in progress(range(len(self.dataset)), "predicting"):
            try:
                item = self.dataset[index]
            except Exception as error:
                if (fault := input_error_in(error)) is None:
                    raise
                self.failures.append(str(fault))
            else:
                yield item

    def raise_failures(self) -> None:
        if self.failures:
            done = len(self.dataset) - len(self.failures)
            heading = f"{done} of {len(self.dataset)} images were done. These were not:"
            raise InputError("\n- ".join([heading, *self.failures]))


def image_and_scale(item: Mapping[str, Any], *_: Any) -> tuple[Any, Any, tuple[()], dict[str, Any]]:
    """An evaluator's `prepare_batch`: the inferer moves pixels to the device itself, a tile at a time."""
    return item["image"], item["label"], (), {"mpp": item["mpp"]}
