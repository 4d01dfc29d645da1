"""Score the shipped models on single images: test rows of the sets that they learned from, and Herlev, another lab's.

usage: python scripts/benchmark_shipped.py [--output FOLDER]

CYTOSEMI_DATA names the folder of the sets; the independent scorer, score.py, lies beside it.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile
from benchmark_screening import Rows, area_under_curve, read_rows
from PIL import Image
from scipy import ndimage

import cytosemi
from cytosemi.cli import main as command

HERLEV_MPP = 0.2


def predict(manifest: Path, folder: Path, *options: str) -> dict[str, object]:
    if command(["predict", f"--dataset_dir={manifest}", f"--output_dir={folder}", "--split=test", *options]):
        sys.exit("prediction failed")
    found = folder / ("masks" if "segment" in manifest.name else "predictions.csv")
    return json.loads(subprocess.check_output([sys.executable, manifest.parents[2] / "score.py", manifest, found]))


def rows_to_score(manifest: Path) -> Rows:
    return [row for row in read_rows(manifest) if row["split"] == "test"]


def instance_f1(pairs: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """Pooled over images. A pair with an IoU over 0.5 is a match, and each nucleus can be in only one."""
    matches = objects = 0
    for found, true in pairs:
        shared = np.zeros((found.max() + 1, true.max() + 1))
        np.add.at(shared, (found, true), 1)
        joined = shared.sum(1, keepdims=True) + shared.sum(0) - shared
        matches += (2 * shared > joined)[1:, 1:].sum()
        objects += shared[1:].any(1).sum() + shared[:, 1:].any(0).sum()
    return round(200 * matches / objects, 1)


def score_instances(root: Path, folder: Path) -> dict[str, float]:
    stems = [Path(row["image"]).stem for row in rows_to_score(root / "segment_all.csv")]
    truth = [np.array(Image.open(next((root / "instances").glob(f"{stem}.*")))) for stem in stems]
    split = [tifffile.imread(folder / f"instances/{stem}.tif") for stem in stems]
    plain = [ndimage.label(np.array(Image.open(folder / f"masks/{stem}.png")))[0] for stem in stems]
    kinds = {"F1, split": split, "F1, connected components": plain}
    return {name: instance_f1(list(zip(found, truth, strict=True))) for name, found in kinds.items()}


def score_herlev(root: Path) -> dict[str, float]:
    """Only the central cell is marked, so only its pixels count. Crops are cut around the true nucleus."""
    segmenter, classifier = (
        cytosemi.load(mpp=HERLEV_MPP),
        cytosemi.load(task="classify", mpp=HERLEV_MPP, turns=1, sure=1),
    )
    labels = {row["image"]: row["label"] for row in rows_to_score(root / "classify_all.csv")}
    half, shared, joined, scores, is_abnormal = round(45 * 0.25 / HERLEV_MPP), 0, 0, [], []
    for row in rows_to_score(root / "segment_all.csv"):
        pixels, true = (
            np.array(Image.open(root / row["image"]).convert("RGB")),
            np.array(Image.open(root / row["mask"])),
        )
        found = (segmenter.predict(pixels) == 1) & np.isin(true, (1, 2))
        shared, joined = shared + (found & (true == 2)).sum(), joined + (found | (true == 2)).sum()
        y, x = map(round, ndimage.center_of_mass(true == 2))
        padded = np.pad(pixels, ((half, half), (half, half), (0, 0)), mode="edge")
        chances = classifier.predict(padded[y : y + 2 * half, x : x + 2 * half]).probabilities
        scores.append(1 - chances["NILM"] - chances["other"])
        is_abnormal.append(not labels[row["image"]].startswith("normal"))
    return {"nucleus IoU": round(100 * shared / joined, 1), "AUC": area_under_curve(scores, np.array(is_abnormal))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark/shipped"))
    folder, data = parser.parse_args().output, Path(os.environ["CYTOSEMI_DATA"]).resolve()
    scores = {
        "bttfa": predict(data / "bttfa/segment_all.csv", folder / "bttfa"),
        "dsb2018": predict(data / "dsb2018/segment_all.csv", folder / "dsb2018", "--instances=true"),
        "dsb2018 instances": score_instances(data / "dsb2018", folder / "dsb2018"),
        "cric": predict(data / "cric/classify_all.csv", folder / "cric", "--task=classify", "--turns=1", "--sure=1"),
        "herlev": score_herlev(data / "herlev"),
    }
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
