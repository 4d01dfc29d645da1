"""The shipped segmenter's training set: three sources, brought to one scale.

Training draws images evenly, so each source is cut into as many as give it its share.
"""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from shipped.marks import brightness, dark_spots, fill, marks_in_crops, nuclei_at, outline_around
from shipped.sources import BTTFA_MPP, CRIC_CROP, CRIC_MPP, Sources, far_from, read_rgb

from cytosemi.data.masks import IGNORE
from cytosemi.data.tables import csv_text
from cytosemi.screening.instances import split_nuclei

ENLARGEMENT = 1.25  # of BTTFA
WORKING_MPP = BTTFA_MPP / ENLARGEMENT
_CRIC_SCALE = CRIC_MPP / WORKING_MPP
_PITCH, _ACROSS = 80, 6  # of a collage
_TWINS = 4  # in each

Example = tuple[str, np.ndarray, np.ndarray]  # group, (H, W, 3) pixels, (H, W) classes


def write_segmenter_set(sources: Sources, folder: Path) -> Path:
    generator = np.random.default_rng(0)
    fields = [
        (Path(path).stem, *_label_field(read_rgb(path), marks)) for path, marks in sources.marked_fields().items()
    ]
    examples = [
        *(part for row in sources.rows("bttfa/segment_all.csv") for part in _windows(_bttfa(row), 4, 448, generator)),
        *(part for field in fields for part in _windows(_resized(field, _CRIC_SCALE), 7, 288, generator)),
        *(_resized(collage, _CRIC_SCALE) for collage in _collages(sources, fields, generator)),
        *(_dsb(row, generator) for row in sources.rows("dsb2018/segment_all.csv")[::3]),
    ]
    rows = []
    for index, (group, pixels, classes) in enumerate(examples):
        rows.append([f"images/{index:04}.png", f"masks/{index:04}.png", group])
        for name, values in zip(rows[-1], (pixels, _with_cores(classes)), strict=False):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(folder / name, compress_level=1)
    (folder / "manifest.csv").write_text(csv_text(["image", "mask", "group"], rows), newline="")
    return folder / "manifest.csv"


def _bttfa(row: dict[str, str]) -> Example:
    return _resized((row["group"], read_rgb(row["image"]), np.array(Image.open(row["mask"]))), ENLARGEMENT)


def _dsb(row: dict[str, str], generator: np.random.Generator) -> Example:
    """With a gap between touching nuclei. Some dark fields become bright ones, stained as Feulgen would."""
    pixels, ids = read_rgb(row["image"]), np.array(Image.open(row["mask"].replace("/masks/", "/instances/")))
    if np.median(pixels) < 100 and generator.random() < 0.35:
        density = (pixels - np.median(pixels)).clip(0) / max(1, np.percentile(pixels, 99.8) - np.median(pixels))
        pixels = (240 * np.exp(-density * generator.uniform((0.4, 1.0, 0.3), (1.2, 2.0, 1.0)))).astype(np.uint8)
    touches_another = (ndimage.maximum_filter(ids, 3) != ids) & (ids > 0)
    diameter = 2 * np.sqrt(np.count_nonzero(ids) / max(1, len(np.unique(ids)) - 1) / np.pi)
    classes = ((ids > 0) & ~touches_another).astype(np.uint8)
    return _resized((row["group"], pixels, classes), min(ENLARGEMENT, 28 / max(diameter, 1)))


def _label_field(pixels: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Marks and deep spots are nuclei. Not every nucleus is marked, so faint spots are unknown."""
    light, classes = brightness(pixels), np.zeros(pixels.shape[:2], np.uint8)
    faint = np.ones(classes.shape, bool)
    faint[tuple(far_from(dark_spots(pixels, 0.07), marks, 25).T[::-1])] = False
    classes[ndimage.distance_transform_edt(faint) < 20] = IGNORE
    for x, y in far_from(dark_spots(pixels, 0.3), marks, 30):
        if (inside := fill(outline_around(light, x, y), classes.shape)).sum() < 900:
            _paint(classes, inside)
    _paint(classes, nuclei_at(light, marks))
    return pixels, classes


def _label_crop(pixels: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only the marked nuclei are known; elsewhere, what is far lighter than they are is background."""
    light = brightness(pixels)
    inside = (ids := nuclei_at(light, marks)) > 0
    around = ndimage.binary_dilation(inside, iterations=8) & ~inside
    is_light = light > 0.3 * np.median(light[inside]) + 0.7 * np.median(light[around])
    classes = np.where(ndimage.binary_erosion(is_light, iterations=2, border_value=1), 0, IGNORE).astype(np.uint8)
    _paint(classes, ids)
    return pixels, classes


def _paint(classes: np.ndarray, ids: np.ndarray) -> None:
    """Each nucleus in a ring of background, which parts it from any neighbour."""
    classes[ndimage.binary_dilation(ids > 0, iterations=5)] = 0
    classes[(ids > 0) & (ndimage.maximum_filter(ids, 9) == ids)] = 1


def _with_cores(classes: np.ndarray) -> np.ndarray:
    """Class 2 for the inner half of each nucleus, by its depth."""
    ids = split_nuclei(classes == 1)
    depth = ndimage.distance_transform_edt((ids > 0) & (ndimage.maximum_filter(ids, 3) == ids))
    deepest = np.zeros(ids.max() + 1)
    np.maximum.at(deepest, ids, depth)
    return np.where((classes == 1) & (depth > 0.5 * deepest[ids]), 2, classes).astype(np.uint8)


def _collages(sources: Sources, fields: list[Example], generator: np.random.Generator) -> Iterator[Example]:
    """Crops side by side, as one alone is smaller than a training view. Abnormal and crowded cells come again.

    Random windows of the fields lie among them, so that the middle of a patch is no sign of a nucleus.
    """
    crops, abnormal, crowded = [], [], []
    for _, group in groupby(sources.rows("cric/classify_all.csv"), lambda row: row["group"]):
        rows = list(group)
        pictures = [read_rgb(row["image"]) for row in rows]
        for row, pixels, marks in zip(rows, pictures, marks_in_crops(pictures), strict=True):
            abnormal += [len(crops)] * (row["label"] != "NILM")
            crowded += [len(crops)] * (len(marks) > 1)
            crops.append(_label_crop(pixels, marks))
    order = [*range(len(crops)), *abnormal, *crowded]
    count = _ACROSS**2 * 3 // 4 - _TWINS
    for first in range(0, len(order), count):
        patches = [crops[index] for index in order[first : first + count]]
        patches += [_with_twin(*patches[index], generator) for index in generator.choice(len(patches), _TWINS)]
        while len(patches) < _ACROSS**2:
            patches.append(next(_windows(fields[generator.integers(len(fields))], 1, CRIC_CROP, generator))[1:])
        yield f"collage {first}", *_blend([patches[index] for index in generator.permutation(len(patches))])


def _with_twin(
    pixels: np.ndarray, classes: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A turned copy of the nucleus laid partly over it, as in a cell with two. A gap in the label parts them."""
    inside, turns = classes == 1, generator.integers(4)
    around = ndimage.binary_dilation(inside, iterations=8) & ~inside
    if not around.any():
        return pixels, classes
    angle, distance = generator.uniform(0, 2 * np.pi), np.sqrt(inside.sum() / np.pi) * generator.uniform(1.25, 2)
    shift = np.rint(distance / 2 * np.array([np.sin(angle), np.cos(angle)]))

    def moved(values: np.ndarray, sign: int) -> np.ndarray:
        return ndimage.shift(values, (*sign * shift, 0)[: values.ndim], order=0, mode="nearest")

    first, twin = moved(inside, -1), moved(np.rot90(inside[::-1], turns), 1)
    under, over = moved(pixels, -1).astype(float), moved(np.rot90(pixels[::-1], turns), 1).astype(float)
    # Stains add up where nuclei overlap, though less than they would in one plane.
    doubled = np.minimum(under, over) * (np.maximum(under, over) / np.median(pixels[around], 0)).clip(
        0.2, 1
    ) ** generator.uniform(0, 0.6)
    opacity = ndimage.gaussian_filter(twin.astype(float), 1.2)[..., None]
    both = under + opacity * (np.where(first[..., None], doubled, over) - under)
    classes = np.where(moved(classes, -1) == IGNORE, IGNORE, 0).astype(np.uint8)
    _paint(classes, first | twin)
    depths = [ndimage.distance_transform_edt(each) - ndimage.distance_transform_edt(~each) for each in (first, twin)]
    classes[(first | twin) & (np.abs(depths[0] - depths[1]) < 4.5)] = 0
    return both.clip(0, 255).astype(np.uint8), classes


def _blend(patches: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    overlap = CRIC_CROP - _PITCH
    side, ramp = _ACROSS * _PITCH + overlap, np.minimum(np.arange(CRIC_CROP), np.arange(CRIC_CROP)[::-1]) + 0.5
    weight = np.outer(*[(ramp / overlap).clip(max=1)] * 2)[..., None]
    total, weights, classes = np.zeros((side, side, 3)), np.zeros((side, side, 1)), np.full((side, side), IGNORE)
    for index, (pixels, known) in enumerate(patches):
        window = tuple(slice(place * _PITCH, place * _PITCH + CRIC_CROP) for place in divmod(index, _ACROSS))
        total[window] += pixels * weight
        weights[window] += weight
        np.copyto(classes[window], known, where=weight[..., 0] > 0.5)
    return np.rint(total / weights).astype(np.uint8), classes.astype(np.uint8)


def _windows(example: Example, count: int, side: int, generator: np.random.Generator) -> Iterator[Example]:
    group, pixels, classes = example
    for _ in range(count):
        window = tuple(slice(start, start + side) for start in generator.integers(np.array(classes.shape) - side + 1))
        yield group, pixels[window], classes[window]


def _resized(example: Example, scale: float) -> Example:
    group, pixels, classes = example
    size = round(classes.shape[1] * scale), round(classes.shape[0] * scale)

    def resize(values: np.ndarray) -> np.ndarray:
        return np.array(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR))

    values = np.unique(classes)
    return group, resize(pixels), values[np.argmax([resize((classes == v).astype(np.float32)) for v in values], 0)]
