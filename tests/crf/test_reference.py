"""The Numba backend against pydensecrf."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from cytosemi.crf import CrfSettings, dense_crf

pytest.importorskip("pydensecrf")


def assert_masks_agree(image, probabilities, settings):
    expected = dense_crf(image, probabilities, settings, backend="pydensecrf").argmax(0)
    assert np.mean(expected != probabilities.argmax(0)) > 0.02, "the CRF must have work to do"
    assert np.mean(dense_crf(image, probabilities, settings).argmax(0) == expected) >= 0.995


@pytest.mark.parametrize(
    "settings",
    [
        CrfSettings(),
        CrfSettings(gaussian_weight=0),
        CrfSettings(bilateral_weight=0),
        CrfSettings(gaussian_sigma=1, bilateral_sigma=3, color_sigma=4),
    ],
)
def test_masks_agree(make_case, settings):
    assert_masks_agree(*make_case(300, 260, 3)[:2], settings)


@pytest.mark.parametrize(
    ("height", "width", "class_count"), [(1, 1, 2), (1, 90, 3), (90, 1, 3), (2, 70_000, 2), (100, 100, 20)]
)
def test_lattices_give_the_same_probabilities(make_case, height, width, class_count):
    image, probabilities, _ = make_case(height, width, class_count)
    settings = CrfSettings(iterations=2, gaussian_weight=0)
    expected = dense_crf(image, probabilities, settings, backend="pydensecrf")
    np.testing.assert_allclose(dense_crf(image, probabilities, settings), expected, atol=2e-3)


def test_masks_agree_on_a_flat_image(make_case):
    image, probabilities, _ = make_case(150, 150, 3)
    assert_masks_agree(np.zeros_like(image), probabilities, CrfSettings())


def test_masks_agree_on_hard_labels(make_case):
    image, probabilities, _ = make_case(150, 150, 3)
    one_hot = (probabilities == probabilities.max(0)).astype(np.float32)
    assert_masks_agree(image, one_hot, CrfSettings(bilateral_weight=15))


def test_masks_agree_on_a_whole_field(real_data):
    with Image.open(min((real_data / "cric" / "fields").glob("*.jpg"))) as field:
        image = np.asarray(field.convert("RGB")).transpose(2, 0, 1)
    grey = gaussian_filter(image.mean(0), 3)
    noise = np.random.default_rng(0).standard_normal(grey.shape)
    stained = expit((grey.mean() - grey) / grey.std() + noise).astype(np.float32)
    assert_masks_agree(image, np.stack([1 - stained, stained]), CrfSettings())
