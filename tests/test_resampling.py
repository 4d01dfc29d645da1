import numpy as np
import pytest
from PIL import Image

from cytosemi import resampling
from cytosemi.resampling import resample
from cytosemi.tiles import covering, whole

PIXELS = np.random.default_rng(0).integers(256, size=(2, 211, 300), dtype=np.uint8)
TARGETS = [(83, 117), (500, 333), (211, 64), (1, 1)]


@pytest.mark.parametrize("target", TARGETS)
def test_it_is_pillows_bilinear_filter(target, monkeypatch):
    monkeypatch.setattr(resampling, "_BAND_PIXELS", 9000)
    planes = PIXELS.astype(np.float32)
    expected = [Image.fromarray(plane).resize(target[::-1], Image.Resampling.BILINEAR) for plane in planes]
    np.testing.assert_allclose(resample(planes, (211, 300), target, whole(target)), np.stack(expected), atol=0.01)


@pytest.mark.parametrize("target", TARGETS[:3])
def test_a_window_from_a_part_of_the_image_is_exactly_that_of_the_whole(target):
    window = slice(17, 60), slice(31, 64)
    rows, columns = covering(window, target, (211, 300))
    part = resample(PIXELS[:, rows, columns], (211, 300), target, window, origin=(rows.start, columns.start))
    assert np.array_equal(part, resample(PIXELS, (211, 300), target, whole(target))[:, *window])
