import json

import numpy as np
import pytest
from PIL import Image

from cytosemi.data.samples import find_samples


@pytest.fixture
def save(tmp_path):
    """Write an array or a Pillow image as an image, a dict as JSON, or text as it is; by default, a unique picture."""
    random = np.random.default_rng(0)

    def save(name, content=None, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            content = random.integers(0, 256, (40, 60, 3), np.uint8)
        if isinstance(content, str | dict):
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8", newline="")
        else:
            (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path, **options)
        return path

    return save


@pytest.fixture
def masked(save, tmp_path):
    """The samples of a folder of 60 × 40 images that have the given masks or annotations."""

    def masked(*masks, suffix=".png", folder="set", **options):
        for index, mask in enumerate(masks):
            save(f"{folder}/images/{index}.png")
            save(f"{folder}/masks/{index}{'.json' if isinstance(mask, dict) else suffix}", mask, **options)
        return find_samples(tmp_path / folder)

    return masked


@pytest.fixture
def cell():
    """A mask of one cell: 1 is its cytoplasm, 2 its nucleus."""
    mask = np.zeros((40, 60), np.uint8)
    mask[5:35, 10:40] = 1
    mask[13:27, 18:32] = 2
    return mask
