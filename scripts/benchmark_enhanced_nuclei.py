"""What an enhancer does to the nuclei that the shipped segmenter finds, on sharp and on damaged test fields.

usage: python scripts/benchmark_enhanced_nuclei.py cric|bttfa ENHANCER [--output FOLDER]

CYTOSEMI_DATA names the folder of the sets. CRIC is scored by its marks, and BTTFA by its masks.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
from benchmark_screening import MARK_REACH, match, points, read_rows, screen
from PIL import Image
from shipped.sources import BTTFA_MPP, CRIC_MPP

import cytosemi
from cytosemi.data.images import read_image
from cytosemi.enhancer.validation import DAMAGE, HEADLINE, degrade

SETS = {"cric": ("field_cells.csv", CRIC_MPP), "bttfa": ("segment_all.csv", BTTFA_MPP)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("enhancer")
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark/enhanced_nuclei"))
    arguments = parser.parse_args()
    root, (manifest, mpp) = Path(os.environ["CYTOSEMI_DATA"]).resolve() / arguments.set, SETS[arguments.set]
    rows = [row for row in read_rows(root / manifest) if row["split"] == "test"]
    names, generator = list(dict.fromkeys(row["image"] for row in rows)), np.random.default_rng(0)
    enhancer, segmenter = cytosemi.load(arguments.enhancer), cytosemi.load()

    kinds = {"sharp": [read_image(root / name).pixels for name in names]}
    kinds["damaged"] = [degrade(pixels, *DAMAGE[HEADLINE], generator) for pixels in kinds["sharp"]]
    for kind, images in list(kinds.items()):
        kinds[f"{kind}, enhanced"] = [np.moveaxis(enhancer.predict(pixels), -1, 0) for pixels in images]
    scores = {}
    for kind, images in kinds.items():
        (folder := arguments.output.resolve() / arguments.set / kind.replace(", ", "_")).mkdir(
            parents=True, exist_ok=True
        )
        paths = [folder / f"{Path(name).stem}.bmp" for name in names]
        for path, pixels in zip(paths, images, strict=True):
            Image.fromarray(np.moveaxis(pixels, 0, -1)).save(path)
        found = screen(paths, mpp, folder, ["--classifier_dir=none"])
        scores[kind] = {"nuclei": sum(map(len, found))}
        if arguments.set == "cric":
            marks = [points([row for row in rows if row["image"] == name]) for name in names]
            hits = [match(own, points(cells), MARK_REACH) for own, cells in zip(marks, found, strict=True)]
            scores[kind]["marks found"] = sum(map(len, hits))
        else:
            true = np.stack([np.array(Image.open(root / row["mask"])) == 1 for row in rows])
            guess = np.stack([segmenter.predict(pixels) == 1 for pixels in images])
            scores[kind]["nucleus IoU"] = round(100 * (true & guess).sum() / (true | guess).sum(), 1)
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
