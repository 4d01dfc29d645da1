import numpy as np
import pytest

from cytosemi.tiles import cut_tiles, window_around


@pytest.mark.parametrize("shape", [(1, 1), (300, 1101), (2000, 37)])
@pytest.mark.parametrize(("reach", "grid"), [(0, 1), (160, 1), (64, 32)])
def test_cores_cover_the_image_once_and_keep_their_margin(shape, reach, grid):
    image, covered = np.arange(np.prod(shape)).reshape(shape), np.zeros(shape, int)
    for tile in cut_tiles(shape, 256, reach, grid):
        covered[tile.core] += 1
        np.testing.assert_array_equal(image[tile.window][tile.inner], image[tile.core])
        for core, window, length in zip(tile.core, tile.window, shape, strict=True):
            assert window.start % grid == 0
            assert window.start <= max(0, core.start - reach) and window.stop >= min(length, core.stop + reach)
    assert (covered == 1).all()


def test_a_window_stays_inside_the_image_and_its_budget():
    assert window_around((0, 99), (100, 100), 400) == (slice(0, 20), slice(80, 100))
    assert window_around((2, 500), (4, 1000), 400) == (slice(0, 4), slice(450, 550))
    assert window_around((5, 5), (10, 12), 400) == (slice(0, 10), slice(0, 12))
