"""Draw the picture in the README: a generated smear, beside a segmenter's outlines of it.

usage: python scripts/draw_picture.py SEGMENTER
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import cytosemi
from cytosemi.data.demo import draw_smear
from cytosemi.reports.page import overlay

SHAPE, SIDE, GAP = (192, 288), 432, 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("segmenter", type=Path, help="the run folder of the README's first command")
    pixels, _ = draw_smear(*SHAPE, np.random.default_rng(5))
    mask = np.asarray(cytosemi.load(parser.parse_args().segmenter).predict(pixels))
    plain, outlined = (overlay(pixels, classes, SIDE) for classes in (np.zeros_like(mask), mask))
    picture = np.concatenate([plain, np.full_like(plain[..., :GAP], 255), outlined], axis=2)
    Image.fromarray(np.moveaxis(picture, 0, -1)).save(Path(__file__).parents[1] / "docs/smear.jpg", quality=90)


if __name__ == "__main__":
    main()
