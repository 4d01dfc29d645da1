import numpy as np
import pytest

from cytosemi.vote.density import central_nucleus, density_features, optical_density


@pytest.fixture
def cell():
    image = np.full((3, 40, 40), 200, np.uint8)
    image[:, 5:35, 5:35] = 160
    image[:, 15:25, 15:25] = np.array([100, 20, 2])[:, None, None]
    return image


def test_density_is_the_log_ratio_and_never_negative():
    image = np.tile(np.array([[20, 2, 200, 250, 0]], np.uint8), (3, 1, 1))
    assert optical_density(image, glass=200)[0, 0] == pytest.approx([1, 2, 0, 0, np.log10(200)])


def test_black_has_a_finite_density_against_each_channels_glass():
    density = optical_density(np.zeros((3, 1, 1), np.uint8), np.array([10, 100, 0]))
    assert density.ravel() == pytest.approx([1, 2, 0])


def test_the_central_nucleus_is_neither_cytoplasm_nor_a_neighbour(cell):
    cell[:, :8, :8] = 5
    mask = central_nucleus(optical_density(cell, 200))
    assert mask[16:24, 16:24].all()
    assert mask.sum() == mask[14:26, 14:26].sum()


def test_features_split_the_iod_by_channel_and_band(cell):
    expected = np.zeros((3, 5))
    expected[0, 1], expected[1, 4], expected[2, 4] = 100 * np.log10(2), 100, 200
    assert density_features(cell, mask=cell[0] == 100) == pytest.approx(expected.ravel(), rel=1e-5)
    assert density_features(cell).sum() == pytest.approx(expected.sum(), rel=0.1)


@pytest.mark.parametrize("edge", [1, 16])
def test_a_blank_crop_has_no_density(edge):
    assert density_features(np.full((3, edge, edge), 180, np.uint8)).tolist() == [0] * 15
