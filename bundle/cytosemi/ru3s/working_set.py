"""The training images in memory, at the working scale, within a budget that does not grow with the data."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cytosemi.data.images import read_image
from cytosemi.data.masks import IGNORE
from cytosemi.data.samples import Sample
from cytosemi.data.splits import hold_out
from cytosemi.inference.plan import Plan
from cytosemi.inference.tiling import most_likely
from cytosemi.resampling import resample
from cytosemi.tiles import Shape, Window, window_around
from cytosemi.training.progress import progress
from cytosemi.training.training_set import TrainingSet

_LABELLED_PIXELS = 150_000_000  # about as many as ten minutes of steps can look at
_VALIDATION_PIXELS = 1_500_000
_MOST_VALIDATION_IMAGES = 64
_MOST_NATIVE_PIXELS = 16_000_000


@dataclass
class WorkingImage:
    """A (3, h, w) uint8 image, or a window of one, with its true or model-labelled (h, w) classes."""

    sample: Sample
    pixels: np.ndarray
    levels: tuple[float, float]
    mask: np.ndarray | None = None
    objects: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))  # some foreground (row, column)s

    def set_mask(self, mask: np.ndarray) -> "WorkingImage":
        self.mask, self.objects = mask, _foreground_points(mask)
        return self


class WorkingSet:
    """Labelled images, validation cases and the unlabelled pool.

    Attributes:
        labelled: What training starts from.
        held_out: Validation images that were cut from the labelled rows, and may rejoin them at the end.
        validation: Dictionaries of `image` and `label` at the image's own resolution, `mpp` and `name`.
        pool: Unlabelled images. If there are more pixels than `pool_pixels`, a random window of each, or of some.
    """

    def __init__(
        self, training_set: TrainingSet, plan: Plan, pool_pixels: float, validation_share: float, seed: int
    ) -> None:
        assert training_set.check.scheme is not None
        self.training_set, self.plan, self.scheme = training_set, plan, training_set.check.scheme
        self.class_names = list(self.scheme.class_names)
        self._generator = np.random.default_rng(seed)
        self.held_out: list[WorkingImage] = []
        rows = training_set.samples
        masked = [row for row in rows if row.mask and row.split == "train"]
        given = [row for row in rows if row.mask and row.split == "val"]
        if not masked:
            masked, given = given, []
        self.labelled = self._load(masked, _LABELLED_PIXELS)
        if given:
            self.validation = self._validation_cases(given)
        else:
            self._cut_validation(validation_share, seed)
        self.pool = self._load([row for row in rows if not row.mask and row.split == "train"], int(pool_pixels))

    def _cut_validation(self, share: float, seed: int) -> None:
        present = np.array([np.isin(range(len(self.class_names)), np.unique(_mask(image))) for image in self.labelled])
        held = hold_out([image.sample.group for image in self.labelled], present, share, seed)
        if held.any():
            self.held_out = [image for image, is_held in zip(self.labelled, held, strict=True) if is_held]
            self.labelled = [image for image, is_held in zip(self.labelled, held, strict=True) if not is_held]
            self.validation = self._validation_cases([image.sample for image in self.held_out])
            return
        # No image can be spared, so the right-hand strip of each is, with a quarter of its objects.
        self.held_out, self.labelled, self.validation = self.labelled, [], []
        for image in self.held_out:
            mask = _mask(image).copy()
            edge = int(np.quantile(image.objects[:, 1], 0.75)) if len(image.objects) else mask.shape[1] * 3 // 4
            mask[:, edge:] = IGNORE
            self.labelled.append(replace(image).set_mask(mask))
            self.validation += self._validation_cases([image.sample], from_share=edge / mask.shape[1])

    def _load(self, samples: list[Sample], budget: int) -> list[WorkingImage]:
        count = min(len(samples), budget // (self.plan.crop_size * (1 if self.plan.whole_up_to else 2)) ** 2 or 1)
        chosen = [samples[index] for index in np.sort(self._generator.permutation(len(samples))[:count])]
        most_pixels = max(
            _fair_share([np.prod(self._working_shape(s)) for s in chosen], budget), self.plan.crop_size**2
        )
        return [self._load_one(sample, most_pixels) for sample in progress(chosen, "reading")]

    def _load_one(self, sample: Sample, most_pixels: int) -> WorkingImage:
        pixels, shape = read_image(sample.image, self.training_set.check.options).pixels, self._working_shape(sample)
        mask = self.scheme.read(sample, pixels.shape[1:]) if sample.mask else None
        window = window_around(self._pick_centre(mask, shape), shape, most_pixels)
        image = WorkingImage(sample, self.plan.working_pixels(pixels, shape, window).copy(), self.plan.levels(pixels))
        return image if mask is None else image.set_mask(_resample_mask(mask, shape, window))

    def _validation_cases(self, samples: list[Sample], from_share: float = 0) -> list[dict[str, Any]]:
        samples, cases = samples[:: -(-len(samples) // _MOST_VALIDATION_IMAGES)], []
        for sample in samples:
            pixels = read_image(sample.image, self.training_set.check.options).pixels
            shape, mask = pixels.shape[1:], self.scheme.read(sample, pixels.shape[1:]).copy()
            mask[:, : int(np.ceil(from_share * shape[1]))] = IGNORE
            affordable = min(_VALIDATION_PIXELS * mask.size / np.prod(self._working_shape(sample)), _MOST_NATIVE_PIXELS)
            most_pixels = mask.size if self.plan.whole_up_to else int(affordable / len(samples))
            window = window_around(self._pick_centre(mask, shape), shape, most_pixels)
            image, label, mpp = pixels[:, *window].copy(), mask[window].copy(), self.training_set.mpp[sample]
            cases.append({"image": image, "label": label, "mpp": mpp, "name": sample.name})
        return cases

    def _working_shape(self, sample: Sample) -> Shape:
        facts = self.training_set.check.images[sample.image]
        return self.plan.working_shape((facts.height, facts.width), self.training_set.mpp[sample])

    def _pick_centre(self, mask: np.ndarray | None, shape: Shape) -> Shape:
        """A random point of `shape`, on an object if the mask has one."""
        if mask is not None and len(points := _foreground_points(mask)):
            return self._generator.choice(points) * shape // mask.shape
        return tuple(self._generator.integers(shape))


def _mask(image: WorkingImage) -> np.ndarray:
    assert image.mask is not None
    return image.mask


def _foreground_points(mask: np.ndarray, most: int = 500) -> np.ndarray:
    step = max(1, int((mask.size / 4e6) ** 0.5))
    sparse = mask[::step, ::step]
    points = np.argwhere((sparse > 0) & (sparse != IGNORE)) * step
    return points[np.linspace(0, len(points) - 1, min(most, len(points)), dtype=int)]


def _fair_share(sizes: list[Any], budget: int) -> int:
    """The largest cap on each size that keeps their sum within the budget."""
    for index, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - index) > budget:
            return int(budget // (len(sizes) - index))
        budget -= size
    return int(max(sizes, default=0))


def _resample_mask(mask: np.ndarray, shape: Shape, window: Window) -> np.ndarray:
    """Resize each class as a picture and take the strongest: smoother borders than nearest neighbours give."""
    if shape == mask.shape:
        return mask[window].copy()
    values = np.unique(mask)
    planes = [resample((mask == value)[None] * np.uint8(255), mask.shape, shape, window)[0] for value in values]
    return values[most_likely(np.stack(planes))]
