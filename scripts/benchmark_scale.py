"""Measure time and memory on ten times the usual data, and on one very large image.

usage: python scripts/benchmark_scale.py [FOLDER]

The sets are made from those in CYTOSEMI_DATA: copies of their training rows, each marked in a corner so that no two
are the same. Training takes a token number of steps, so its time is what lies outside the steps; the pool is as
large as in a default run, so its memory is a default run's.
"""

import json
import os
import shutil
import sys
from dataclasses import asdict
from itertools import cycle
from pathlib import Path

import numpy as np
from benchmark_accuracy import read_rows, run_cytosemi
from PIL import Image

from cytosemi.crf import CrfSettings
from cytosemi.data.tables import csv_text

SETS = {
    "dsb2018/segment_few_0.csv": ("mask", (600, 6000), ["--pixels_per_minute", 4e4]),
    "pbc/classify_few_0.csv": ("label", (4500, 45000), ["--cells_per_minute", 32]),
}


def enlarge(manifest: Path, target: str, count: int, folder: Path) -> Path:
    rows, table = [row for row in read_rows(manifest) if row["split"] == "train"], []
    folder.mkdir(parents=True)
    for index, row in zip(range(count), cycle(rows)):
        pixels = np.array(Image.open(manifest.parent / row["image"]).convert("RGB"))
        pixels[:8, :8] = 8 * (index // len(rows))
        Image.fromarray(pixels).save(folder / f"{index}.jpg", quality=95)
        table.append([f"{index}.jpg", manifest.parent / row["mask"] if row.get("mask") else row[target], row["group"]])
    (folder / "manifest.csv").write_text(csv_text(["image", target, "group"], table), encoding="utf-8", newline="")
    return folder / "manifest.csv"


def segment_large_image(model: Path, field: Path, folder: Path) -> dict[str, float]:
    """Segment a 10,000 × 10,000 mosaic of one field, with the CRF switched on at its widest settings."""
    tile = np.array(Image.open(field).convert("RGB"))
    mosaic = np.tile(tile, (10_000 // tile.shape[0] + 1, 10_000 // tile.shape[1] + 1, 1))[:10_000, :10_000]
    model = shutil.copytree(model, folder / "model")
    Image.fromarray(mosaic).save(folder / "large.jpg")
    description = json.loads((model / "model.json").read_text(encoding="utf-8")) | {"crf": asdict(CrfSettings())}
    (model / "model.json").write_text(json.dumps(description), encoding="utf-8")
    return run_cytosemi("predict", "--model_dir", model, "--dataset_dir", folder / "large.jpg", "--output_dir", folder)


def main() -> None:
    data, root = Path(os.environ["CYTOSEMI_DATA"]).resolve(), Path(sys.argv[1] if sys.argv[1:] else "runs/scale")
    for name, (target, counts, options) in SETS.items():
        for count in counts:
            manifest = enlarge(data / name, target, count, root / f"data_{count}")
            cost = run_cytosemi("train", "--dataset_dir", manifest, "--output_dir", root / f"run_{count}", *options)
            print(json.dumps({"set": name, "images": count, **cost}), flush=True)
    field = min((data / "cric/fields").iterdir())
    print(json.dumps({"image": "10000x10000", **segment_large_image(root / "run_600/model", field, root / "large")}))


if __name__ == "__main__":
    main()
