"""Deriving the working scale, crop size and normalisation from the data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from cytosemi.data.images import read_image
from cytosemi.data.masks import IGNORE
from cytosemi.inference.plan import Plan, level_range
from cytosemi.inference.scale import relative_scale
from cytosemi.training.training_set import TrainingSet

_MOST_MASKS = 40
_MOST_MASK_PIXELS = 1 << 24
_WORKING_DIAMETERS = (16, 24)  # nuclei between these sizes are worked on as they are
_MOST_ENLARGEMENT = 2
_WHOLE_CROP = 64  # on a CPU, more steps gain more than finer crops
_CROP_RANGE = (64, 128)


class MaskGeometry(NamedTuple):
    smallest_diameter: float  # of the class with the smallest objects: the nuclei
    largest_diameter: float
    shows_one_cell: bool


_NO_OBJECTS = MaskGeometry(_WORKING_DIAMETERS[1], _WORKING_DIAMETERS[1], False)


def make_plan(training_set: TrainingSet, crop_size: int | None = None, scale: float | None = None) -> Plan:
    """Measure the labelled images. `crop_size` and `scale` overrule what is derived."""
    check = training_set.check
    assert check.scheme is not None
    mpp, grey = training_set.typical_mpp, training_set.is_grey
    labelled = [sample for sample in training_set.samples if sample.mask]

    geometries, contrasts = [], []
    for sample in labelled[:: -(-len(labelled) // _MOST_MASKS)]:
        pixels = read_image(sample.image, check.options).pixels
        contrasts.append(np.ptp(level_range(pixels, grey)))
        pixel_size = relative_scale(training_set.mpp[sample], mpp)
        if geometry := measure_mask(check.scheme.read(sample, pixels.shape[1:]), pixel_size):
            geometries.append(geometry)
    sides = [max(facts.height, facts.width) for facts in check.images.values()]
    return choose_plan(geometries, sides, max(16.0, float(min(contrasts)) / 2), mpp, grey, crop_size, scale)


def choose_plan(
    geometries: Sequence[MaskGeometry],
    sides: Sequence[int],
    least_contrast: float,
    mpp: float | None,
    grey: bool,
    crop_size: int | None = None,
    scale: float | None = None,
) -> Plan:
    """Images of one cell each are resized to one crop. Fields are scaled so that nuclei have a handy size."""
    nucleus, largest, one_cell = np.median(np.array(geometries or [_NO_OBJECTS]), axis=0).tolist()
    if one_cell > 0.5 and scale is None:
        crop_size = crop_size or _WHOLE_CROP
        return Plan(crop_size, crop_size / float(np.median(sides)), 2 * max(sides), nucleus, mpp, grey, least_contrast)
    ideal = min(float(np.clip(nucleus, *_WORKING_DIAMETERS) / nucleus), _MOST_ENLARGEMENT)
    scale = scale or (1.0 if 0.8 < ideal < 1.25 else ideal)  # a slight resampling would only blur
    crop_size = crop_size or int(np.clip(32 * round(max(4 * nucleus, 1.5 * largest) * scale / 32), *_CROP_RANGE))
    return Plan(crop_size, scale, 0, nucleus, mpp, grey, least_contrast)


def measure_mask(mask: np.ndarray, pixel_size: float = 1.0) -> MaskGeometry | None:
    """The size of a mask's objects, or None if it has none."""
    step = max(1, int((mask.size / _MOST_MASK_PIXELS) ** 0.5))
    mask = mask[::step, ::step]
    diameters, counts = [], []
    for value in set(np.unique(mask).tolist()) - {0, IGNORE}:
        areas = np.sort(np.bincount(ndimage.label(mask == value)[0].ravel())[1:])
        # Weighing each object by its diameter discounts specks, without letting one clump decide.
        weights = np.sqrt(areas).cumsum()
        typical_area = areas[np.searchsorted(weights, weights[-1] / 2)]
        diameters.append(2 * np.sqrt(typical_area / np.pi) * step * pixel_size)
        counts.append(np.count_nonzero(areas > areas[-1] / 10))
    if not diameters:
        return None
    objects = ndimage.find_objects(ndimage.label((mask > 0) & (mask != IGNORE))[0])
    covered = max((rows.stop - rows.start) * (columns.stop - columns.start) for rows, columns in objects) / mask.size
    return MaskGeometry(min(diameters), max(diameters), bool(covered > 0.3 and max(counts) <= 3))
