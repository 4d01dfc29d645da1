"""Screen a pyramid that is tiled from CRIC's fields, and print the time of each stage and the peak memory.

usage: python scripts/benchmark_slide.py [--gigapixels 1] [--shifted] [--output FOLDER] [-- --option value]

CYTOSEMI_DATA names the folder of the sets. With --shifted, the slide is screened again on another grid of tiles.
"""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from benchmark_accuracy import read_rows, run_cytosemi
from benchmark_screening import points
from PIL import Image
from scipy.spatial import KDTree
from shipped.sources import CRIC_MPP

TILE, FIELD = 256, (896, 1280)  # each field is cut to this height and width
SHRINKS = (1, 4, 16, 64)  # as in an Aperio slide


def write_pyramid(path: Path, fields: list[Path], gigapixels: float) -> None:
    side = round((gigapixels * 1e9) ** 0.5 / TILE + 0.5) * TILE
    order = np.random.default_rng(0).integers(len(fields), size=(side // FIELD[0] + 1, side // FIELD[1] + 1))
    pictures = [Image.open(field).convert("RGB").crop((0, 0, *FIELD[::-1])) for field in fields]

    def tiles(shrink: int) -> Iterator[np.ndarray]:
        small, length = [np.array(picture.reduce(shrink)) for picture in pictures], side // shrink
        height = FIELD[0] // shrink
        for top in range(0, length, TILE):
            rows = order[top // height : (top + TILE) // height + 1]
            band = np.vstack([np.hstack([small[index] for index in row]) for row in rows])[top % height :][:TILE]
            yield from (band[:, left : min(left + TILE, length)] for left in range(0, length, TILE))

    layout = {"tile": (TILE, TILE), "compression": "jpeg", "compressionargs": {"level": 90}, "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for shrink in SHRINKS:
            scale = {"resolution": (1e4 / CRIC_MPP / shrink,) * 2, "resolutionunit": "centimeter"}
            shape = side // shrink, side // shrink, 3
            file.write(tiles(shrink), shape=shape, dtype=np.uint8, subfiletype=int(shrink > 1), **layout, **scale)


def changed_share(first: Path, second: Path) -> dict[str, float]:
    """A cell is the same if the other run has one of its class within 1 µm, with an area within 10%."""
    tables, shares = (read_rows(first), read_rows(second)), {}
    for name, (own, other) in zip(("first", "second"), (tables, tables[::-1]), strict=True):
        distances, nearest = KDTree(points(other)).query(points(own))
        is_same = [
            distance * CRIC_MPP <= 1
            and cell["label"] == other[place]["label"]
            and abs(float(cell["area_um2"]) / float(other[place]["area_um2"]) - 1) <= 0.1
            for cell, distance, place in zip(own, distances, nearest, strict=True)
        ]
        shares[f"% of the {name} run's {len(own)}"] = round(100 * (1 - np.mean(is_same)), 3)
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigapixels", type=float, default=1.0)
    parser.add_argument("--shifted", action="store_true")
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark/slide"))
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, options = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    slide = arguments.output / f"pyramid_{arguments.gigapixels:g}.tif"
    if not slide.exists():
        slide.parent.mkdir(parents=True, exist_ok=True)
        write_pyramid(slide, sorted(Path(os.environ["CYTOSEMI_DATA"]).glob("cric/fields/*")), arguments.gigapixels)

    def screen(name: str, *more: object) -> tuple[Path, dict[str, float]]:
        shutil.rmtree(folder := arguments.output / name / slide.stem, ignore_errors=True)
        return folder, run_cytosemi("screen", "--dataset_dir", slide, "--output_dir", folder.parent, *options, *more)

    folder, scores = screen("first")
    summary = json.loads((folder / "summary.json").read_text())["summary"]
    scores |= {"nuclei": sum(summary["counts"].values()), "seconds": summary["seconds"]}
    scores["megabytes"] = {path.name: round(path.stat().st_size / 1e6, 2) for path in folder.glob("[cr]*")}
    if arguments.shifted:
        other, _ = screen("second", "--screener#tile_size", 640)
        scores["changed"] = changed_share(folder / "cells.csv", other / "cells.csv")
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
