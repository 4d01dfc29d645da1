"""Time the two CRF backends side by side on Pap smear fields, and count the pixels on which they agree.

Usage: CYTOSEMI_DATA=/path/to/data python scripts/benchmark_crf.py
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from cytosemi.crf import dense_crf
from cytosemi.errors import InputError

FIELD_COUNT = 3
REPEATS = 2
SMALL_SIDE = 256


def read_field(path: Path) -> np.ndarray:
    with Image.open(path) as field:
        return np.asarray(field.convert("RGB")).transpose(2, 0, 1).copy()


def rough_probabilities(image: np.ndarray, class_count: int) -> np.ndarray:
    """What a weak network might give: classes by darkness, with blurred edges and patches of error."""
    darkness = gaussian_filter(255 - image.mean(0, dtype=np.float32), 3)
    centers = np.linspace(*np.percentile(darkness, [10, 97]), class_count)
    scores = -3 * np.abs(darkness - centers[:, None, None]) / (centers[1] - centers[0])
    noise = gaussian_filter(np.random.default_rng(0).standard_normal(scores.shape, np.float32), (0, 2, 2))
    return softmax(scores + noise / noise.std(), axis=0).astype(np.float32)


def time_backend(image: np.ndarray, probabilities: np.ndarray, backend: str) -> tuple[float, np.ndarray]:
    """The least of several times, in seconds, and the mask."""
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        refined = dense_crf(image, probabilities, backend=backend)
        seconds.append(time.perf_counter() - start)
    return min(seconds), refined.argmax(0)


def print_comparison(name: str, image: np.ndarray, class_count: int) -> None:
    probabilities = rough_probabilities(image, class_count)
    reference_seconds, reference_mask = time_backend(image, probabilities, "pydensecrf")
    seconds, mask = time_backend(image, probabilities, "numba")
    megapixels = mask.size / 1e6
    print(
        f"| {name} | {mask.shape[1]}×{mask.shape[0]} | {class_count} | {megapixels / reference_seconds:.2f} "
        f"| {megapixels / seconds:.2f} | {reference_seconds / seconds:.1f}× | {np.mean(mask == reference_mask):.2%} "
        f"| {np.mean(reference_mask != probabilities.argmax(0)):.1%} |",
        flush=True,
    )


def main() -> None:
    paths = sorted(Path(os.environ.get("CYTOSEMI_DATA", ""), "cric", "fields").glob("*.jpg"))[:FIELD_COUNT]
    if not paths:
        raise InputError("Set CYTOSEMI_DATA to the folder that holds cric/fields.")
    small = read_field(paths[0])[:, :SMALL_SIDE, :SMALL_SIDE]
    dense_crf(small, rough_probabilities(small, 2))  # compile, or load from the cache, before any timing

    print("| Input | Size | Classes | pydensecrf, Mpx/s | Numba, Mpx/s | Ratio | Same pixels | Changed by the CRF |")
    print("| --- " * 8 + "|")
    for class_count in (2, 3):
        print_comparison(f"corner of {paths[0].stem}", small, class_count)
        for path in paths:
            print_comparison(path.stem, read_field(path), class_count)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
