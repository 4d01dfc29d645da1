"""Train an enhancer on a set's training rows, and score it on damaged test images beside two classical methods.

usage: python scripts/benchmark_enhancer.py pbc|cric [--tuning] [--output FOLDER] [-- --option value]

CYTOSEMI_DATA names the folder of the sets. With --tuning, training groups stand in for the test rows.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from benchmark_accuracy import read_rows, run_cytosemi, tuning_manifest
from scipy import fft

import cytosemi
from cytosemi.data.images import read_image
from cytosemi.enhancer.validation import DAMAGE, HEADLINE, degrade, psnr, ssim
from cytosemi.quality.deblur import deblur

BLUR, NOISE = DAMAGE[HEADLINE]
SLOW_METHOD_IMAGES = 150


def wiener(pixels: np.ndarray, balance: float, power: int) -> np.ndarray:
    """Told the true blur, for a signal whose spectrum falls as frequency^−power. The cosine transform mirrors edges."""
    rows, columns = (np.pi * np.arange(length) / length for length in pixels.shape[1:])
    frequency = np.hypot(rows[:, None], columns)
    transfer = np.exp(-((BLUR * frequency) ** 2) / 2)
    spectrum = fft.dctn(pixels.astype(float), axes=(1, 2)) * transfer / (transfer**2 + balance * frequency**power)
    return np.rint(fft.idctn(spectrum, axes=(1, 2))).clip(0, 255).astype(np.uint8)


def damaged_pairs(manifest: Path, split: str, most: int | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
    rows, generator = [row for row in read_rows(manifest) if row["split"] == split], np.random.default_rng(0)
    images = [
        read_image(manifest.parent / row["image"]).pixels for row in rows[:: -(-len(rows) // (most or len(rows)))]
    ]
    return [(degrade(sharp, BLUR, NOISE, generator), sharp) for sharp in images]


def gains(restore: Callable, pairs: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    scores = [[(psnr(each, sharp), ssim(each, sharp)) for each in (before, restore(before))] for before, sharp in pairs]
    (psnr_before, ssim_before), (psnr_after, ssim_after) = np.mean(scores, axis=0).tolist()
    return {
        "images": len(pairs),
        "dB": round(psnr_after - psnr_before, 2),
        "ssim": round(ssim_after, 3),
        "ssim_before": round(ssim_before, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark/enhancer"))
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, options = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    folder = arguments.output / arguments.set
    if (folder / "run.json").exists():
        sys.exit(f"{folder} holds a run, which would be resumed and so mistimed. Give another --output.")
    manifest = Path(os.environ["CYTOSEMI_DATA"]).resolve() / arguments.set / "classify_few_0.csv"
    manifest = tuning_manifest(manifest, folder) if arguments.tuning else manifest
    scores = run_cytosemi("train", "--task", "enhance", "--dataset_dir", manifest, "--output_dir", folder, *options)

    model, pairs = cytosemi.load(folder), damaged_pairs(manifest, "test", 300 if arguments.tuning else None)
    scores["enhancer"] = gains(lambda pixels: np.moveaxis(model.predict(pixels), -1, 0), pairs)
    if not arguments.tuning:
        known = damaged_pairs(manifest, "train", 40)
        settings = product(np.geomspace(0.02, 2, 11), (2, 3, 4))
        best = max(settings, key=lambda each: np.mean([psnr(wiener(before, *each), sharp) for before, sharp in known]))
        scores["wiener"] = gains(lambda pixels: wiener(pixels, *best), pairs)
        scores["blind deblurring"] = gains(deblur, pairs[:: len(pairs) // SLOW_METHOD_IMAGES])
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
