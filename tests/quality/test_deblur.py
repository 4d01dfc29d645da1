import csv

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio

from cytosemi.errors import InputError
from cytosemi.quality.deblur import deblur, estimate_kernel
from cytosemi.quality.measures import clarity

DEFOCUS = ndimage.gaussian_filter(np.pad([[1.0]], 5), 1.5)
MOTION = np.pad(np.eye(7) / 7, 2)


def blur(image, kernel):
    noise = np.random.default_rng(0).normal(0, 1, image.shape)
    return (ndimage.convolve(image.astype(float), kernel[None]) + noise).round().clip(0, 255).astype(np.uint8)


def gain(sharp, kernel):
    blurred = blur(sharp, kernel)
    return peak_signal_noise_ratio(sharp, deblur(blurred)) - peak_signal_noise_ratio(sharp, blurred)


@pytest.fixture
def drawn_cell():
    rows, columns = np.indices((64, 72))
    image = np.full((3, 64, 72), 235, np.uint8)
    image[:, np.hypot(rows - 32, columns - 36) < 24] = [[150], [170], [200]]
    image[:, np.hypot(rows - 30, columns - 38) < 9] = [[70], [40], [110]]
    return image


@pytest.mark.parametrize("kernel", [DEFOCUS, MOTION], ids=["defocus", "motion"])
@pytest.mark.parametrize("dataset", ["cric", "pbc"])
def test_real_cells_are_restored_without_their_kernel(real_data, dataset, kernel):
    with (real_data / dataset / "classify_all.csv").open() as file:
        paths = [row["image"] for row in csv.DictReader(file) if row["split"] == "train"][100::500]
    cells = [np.moveaxis(np.array(Image.open(real_data / dataset / path).convert("RGB")), -1, 0) for path in paths]
    assert np.mean([gain(cell, kernel) for cell in cells]) > 1


@pytest.mark.parametrize("kernel", [DEFOCUS, MOTION], ids=["defocus", "motion"])
def test_a_drawn_cell_is_restored(drawn_cell, kernel):
    assert gain(drawn_cell, kernel) > 1
    blurred = blur(drawn_cell, kernel)
    assert clarity(deblur(blurred)) > clarity(blurred)


def test_the_kernel_has_the_direction_of_the_motion(drawn_cell):
    kernel = estimate_kernel(blur(drawn_cell, MOTION))
    assert kernel.sum() == pytest.approx(1)
    assert kernel.min() >= 0
    assert np.trace(kernel) > 3 * np.trace(kernel[::-1])


def test_a_sharp_cell_is_hardly_changed(drawn_cell):
    assert np.abs(deblur(drawn_cell).astype(int) - drawn_cell).mean() < 1


def test_a_blank_image_is_unchanged():
    image = np.full((3, 9, 14), 180, np.uint8)
    assert np.array_equal(deblur(image), image)


@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 2, 2), (3, 1, 30), (3, 5, 4)])
def test_an_image_smaller_than_the_kernel_keeps_its_shape(shape):
    assert deblur(np.random.default_rng(0).integers(0, 256, shape, np.uint8)).shape == shape


def test_an_even_kernel_size_is_refused(drawn_cell):
    with pytest.raises(InputError, match="odd number"):
        deblur(drawn_cell, kernel_size=8)
