"""The shipped classifier's training set: CRIC's cells, and what else a segmenter finds in a smear."""

from pathlib import Path

import numpy as np
from PIL import Image
from shipped.marks import dark_spots
from shipped.sources import CRIC_CROP, Sources, far_from, read_rgb

from cytosemi.data.tables import csv_text

OTHER = "other"
_MOST_FROM_A_FIELD = 200


def write_classifier_set(sources: Sources, folder: Path) -> Path:
    """`other` is model-labelled: the dark spots that nobody marked, which are mostly leukocytes and debris.

    Without it, a classifier takes every leukocyte for one of the high-grade cells among which it has seen them.
    """
    rows = [[row["image"], row["label"], row["group"]] for row in sources.rows("cric/classify_all.csv")]
    generator, half = np.random.default_rng(0), CRIC_CROP // 2
    folder.mkdir(parents=True, exist_ok=True)
    for path, marks in sources.marked_fields().items():
        pixels, group = read_rgb(path), Path(path).stem
        padded = np.pad(pixels, ((half, half), (half, half), (0, 0)), mode="symmetric")
        for x, y in generator.permutation(far_from(dark_spots(pixels, 0.13), marks, 32))[:_MOST_FROM_A_FIELD]:
            rows.append([f"{group}_{x}_{y}.png", OTHER, group])
            Image.fromarray(padded[y : y + CRIC_CROP, x : x + CRIC_CROP]).save(folder / rows[-1][0])
    (folder / "manifest.csv").write_text(csv_text(["image", "label", "group"], rows), newline="")
    return folder / "manifest.csv"
