import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from cytosemi.screening.instances import split_nuclei

ROWS, COLUMNS = np.ogrid[:60, :90]


def disc(row, column, radius, stretch=1):
    return np.hypot(ROWS - row, (COLUMNS - column) / stretch) < radius


@pytest.mark.parametrize("radius", [5, 9, 15])
def test_touching_nuclei_are_parted_at_their_neck(radius):
    second = 25 + round(1.6 * radius)
    mask = disc(30, 25, radius) | disc(30, second, radius)
    ids = split_nuclei(mask)
    assert ids.max() == 2 and ids[30, 25] != ids[30, second] and np.array_equal(ids > 0, mask)
    assert (ids == 1).sum() == pytest.approx((ids == 2).sum(), rel=0.2)


@pytest.mark.parametrize("stretch", [1, 1.5, 2.2])
def test_an_oval_stays_whole(stretch):
    assert split_nuclei(disc(30, 45, 12, stretch)).max() == 1


def test_a_line_of_doubt_parts_an_oval():
    mask = disc(30, 45, 10, 1.7)
    probability = np.where(abs(COLUMNS - 45) < 2, 0.6, 0.99) * mask
    assert split_nuclei(mask, probability=probability).max() == 2


def test_specks_go_and_small_holes_close():
    ids = split_nuclei((disc(30, 30, 10) & ~disc(30, 30, 2)) | disc(5, 80, 1.5), least_area=12)
    assert np.array_equal(ids, disc(30, 30, 10))


def test_prediction_writes_instances_beside_the_masks(smears, cytosemi, tmp_path):
    image = smears.parent / "images/smear_000.png"
    assert cytosemi("predict", "--dataset_dir", image, "--instances", "true", "--output_dir", tmp_path)[0] == 0
    ids, mask = (
        tifffile.imread(tmp_path / "instances/smear_000.tif"),
        np.array(Image.open(tmp_path / "masks/smear_000.png")),
    )
    assert ids.dtype == np.uint16 and ((ids > 0) == mask).mean() > 0.999
    assert ids.max() >= ndimage.label(ids)[1] > 0
