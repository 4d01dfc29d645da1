"""Score screening against CRIC's marks and BTTFA's masks.

usage: python scripts/benchmark_screening.py [--groups GROUP ...] [--output FOLDER] [-- --option value]

CYTOSEMI_DATA names the folder of the sets. The test rows are scored, or with --groups those training groups.
"""

import argparse
import csv
import json
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, stats
from scipy.optimize import linear_sum_assignment
from shipped.sources import BTTFA_MPP, CRIC_MPP

from cytosemi.cli import main as cytosemi

MARK_REACH = 20  # pixels
Rows = list[dict[str, str]]


def read_rows(path: Path) -> Rows:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def points(rows: Rows) -> np.ndarray:
    return np.array([(float(row["x"]), float(row["y"])) for row in rows]).reshape(-1, 2)


def match(first: np.ndarray, second: np.ndarray, reach: float) -> dict[int, int]:
    """As many one-to-one pairs within `reach` as there can be."""
    distances = np.linalg.norm(first[:, None] - second, axis=2)
    pairs = zip(*linear_sum_assignment(np.where(distances <= reach, distances, 1e6)), strict=True)
    return {a: b for a, b in pairs if distances[a, b] <= reach}


def screen(images: list[Path], mpp: float, folder: Path, options: list[str]) -> list[Rows]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "slides.csv").write_text("\n".join(["image", *map(str, images)]))
    if cytosemi(
        ["screen", f"--dataset_dir={folder / 'slides.csv'}", f"--output_dir={folder}", f"--mpp={mpp}", *options]
    ):
        sys.exit("screening failed")
    return [read_rows(folder / image.stem / "cells.csv") for image in images]


def area_under_curve(scores: list[float], is_positive: np.ndarray) -> float:
    positive, negative = np.array(scores)[is_positive], np.array(scores)[~is_positive]
    return round(100 * stats.mannwhitneyu(positive, negative).statistic / len(positive) / len(negative), 1)


def score_marks(marks: Rows, root: Path, folder: Path, options: list[str]) -> dict[str, object]:
    images = sorted({row["image"] for row in marks})
    cells, first_is_abnormal = [], []
    for image, found in zip(images, screen([root / name for name in images], CRIC_MPP, folder, options), strict=True):
        own = [row for row in marks if row["image"] == image]
        truth = {cell: own[mark]["label"] for cell, mark in match(points(found), points(own), MARK_REACH).items()}
        cells += [cell | {"truth": truth.get(index, "")} for index, cell in enumerate(found)]
        if any(row["label"] != "NILM" for row in own):
            first_is_abnormal.append(any(truth.get(index, "NILM") != "NILM" for index in range(5)))
    marked, scores = [cell for cell in cells if cell["truth"]], [float(cell["abnormality"]) for cell in cells]
    is_marked, is_abnormal = (
        np.array([cell["truth"] not in kinds for cell in cells]) for kinds in ([""], ["", "NILM"])
    )
    return {
        "marks found": f"{len(marked)}/{len(marks)}",
        "abnormal marks found": f"{is_abnormal.sum()}/{sum(row['label'] != 'NILM' for row in marks)}",
        "detections": len(cells),
        "classes of the unmarked": Counter(cell["label"] for cell in cells if not cell["truth"]),
        "classes of the abnormal marks": Counter(cell["label"] for cell in marked if cell["truth"] != "NILM"),
        "classes of the normal marks": Counter(cell["label"] for cell in marked if cell["truth"] == "NILM"),
        "AUC, abnormal against normal marks": area_under_curve(np.array(scores)[is_marked], is_abnormal[is_marked]),
        "AUC, abnormal marks against all else": area_under_curve(scores, is_abnormal),
        "abnormal fields with such a mark in their top 5": f"{sum(first_is_abnormal)}/{len(first_is_abnormal)}",
    }


def score_masks(rows: Rows, root: Path, folder: Path, options: list[str]) -> dict[str, object]:
    """A detection is false if its centre is more than a pixel from every true nucleus."""
    totals: Counter[str] = Counter()
    for row, found in zip(rows, screen([root / row["image"] for row in rows], BTTFA_MPP, folder, options), strict=True):
        nuclei, count = ndimage.label(np.array(Image.open(root / row["mask"])) == 1)
        hit = ndimage.maximum_filter(nuclei, 3)[*points(found).astype(int).T[::-1]]
        totals.update({"detections": len(hit), "false": int((hit == 0).sum())})
        totals.update({"true nuclei": count, "found": len(set(hit.tolist()) - {0})})
    return dict(totals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--groups", nargs="*")
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark/screening"))
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, options = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    data, scores = Path(os.environ["CYTOSEMI_DATA"]).resolve(), {}

    def is_chosen(row: dict[str, str]) -> bool:
        if not arguments.groups:
            return row["split"] == "test"
        return row["split"] == "train" and row.get("group", Path(row["image"]).stem) in arguments.groups

    for name, manifest, score in (("cric", "field_cells", score_marks), ("bttfa", "segment_all", score_masks)):
        rows = list(filter(is_chosen, read_rows(data / name / f"{manifest}.csv")))
        scores[name] = score(rows, data / name, arguments.output / name, options)
    print(json.dumps(scores, indent=1))


if __name__ == "__main__":
    main()
