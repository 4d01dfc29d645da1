import numpy as np
import pytest

from cytosemi.quality.measures import clarity, evenness


def grey_image(levels):
    return np.repeat(np.asarray(levels, np.uint8)[None], 3, axis=0)


def test_clarity_is_smd2_per_pixel():
    image = grey_image([[10, 20, 50], [40, 25, 50], [0, 30, 90]])
    assert clarity(image) == pytest.approx((10 * 30 + 30 * 5 + 15 * 40 + 25 * 5) / 4, rel=1e-5)


@pytest.mark.parametrize("shape", [(20, 20), (1, 20), (3, 3)])
@pytest.mark.parametrize("level", [0, 200])
def test_a_blank_image_has_no_clarity_and_even_light(shape, level):
    image = grey_image(np.full(shape, level))
    assert clarity(image) == 0
    assert evenness(image) == pytest.approx(1)


def test_evenness_is_the_ratio_of_the_light_at_opposite_corners():
    # Tile centres at 1/8 … 7/8 of a light that runs from 80 to 240.
    image = grey_image(np.tile(np.repeat([100, 140, 180, 220], 8), (32, 1)))
    assert evenness(image) == pytest.approx(80 / 240)
    assert evenness(image.swapaxes(1, 2)) == pytest.approx(80 / 240)


def test_a_dark_central_cell_is_not_uneven_light():
    image = grey_image(np.full((32, 32), 230))
    image[:, 6:26, 6:26] = 40
    assert evenness(image) == pytest.approx(1)


def test_channels_last_is_refused():
    with pytest.raises(ValueError, match=r"\(3, H, W\)"):
        clarity(np.zeros((8, 8, 3), np.uint8))
