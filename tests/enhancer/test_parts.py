import numpy as np
import pytest
import torch
from scipy import ndimage

from cytosemi.data.demo import draw_smear
from cytosemi.enhancer.adversary import GeneratorLoss, discriminator_loss
from cytosemi.enhancer.damage import MARGIN, RandDamaged, _blurred
from cytosemi.enhancer.inferer import EnhancingInferer
from cytosemi.enhancer.muon import orthogonalised
from cytosemi.enhancer.validation import psnr
from cytosemi.networks.restorer import Restorer


@pytest.fixture(scope="module")
def smear():
    return draw_smear(203, 331, np.random.default_rng(0))[0]


@pytest.fixture
def network():
    torch.manual_seed(0)
    restorer = Restorer((8, 8)).eval()
    torch.nn.init.normal_(restorer.up[-2].weight, std=0.05)
    return restorer


def test_an_untrained_generator_changes_nothing(smear):
    assert np.array_equal(EnhancingInferer()(smear, Restorer((8, 8))), smear)


def test_tiles_and_windows_show_no_seam(smear, network):
    whole, window = EnhancingInferer()(smear, network).astype(int), (slice(61, 150), slice(99, 301))
    assert np.abs(whole - smear).mean() > 3
    assert np.abs(EnhancingInferer(tile_size=50)(smear, network) - whole).max() <= 1
    assert np.abs(EnhancingInferer()(smear, network, window) - whole[:, *window]).max() <= 1


def test_grey_stays_grey(smear, network):
    grey = smear[:1].repeat(3, 0)
    for result in (EnhancingInferer()(grey, network), RandDamaged(jpeg_prob=1).damage(grey)):
        assert (result == result[0]).all() and not np.array_equal(result, grey)


@pytest.mark.parametrize("is_disc", [False, True])
def test_both_blurs_have_the_sigma_asked_for(is_disc):
    point = np.zeros((1, 65, 65))
    point[0, 32, 32] = 1
    spread = ndimage.gaussian_filter1d(_blurred(point, 2.0, is_disc)[0].sum(0), 2)
    assert spread @ np.arange(-32, 33) ** 2 == pytest.approx(2**2 + 2**2, rel=0.05)


def test_pairs_line_up_and_span_a_range_of_damage(smear):
    sharp = np.stack([smear[:, :64, :64]] * 64)
    pair = RandDamaged().set_random_state(0)({"sharp": sharp})
    assert torch.equal((pair["label"] * 255).round().byte(), torch.tensor(sharp[..., MARGIN:-MARGIN, MARGIN:-MARGIN]))
    errors = (pair["image"] - pair["label"]).abs().mean((1, 2, 3)) * 255
    assert errors.min() == 0 and 7 < errors.max() < 15


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muon_evens_out_the_singular_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(-3, -2, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.allclose(left.T @ orthogonalised(matrix) @ right.T, torch.eye(8), atol=0.35)


def test_losses_and_psnr_match_worked_values():
    half, one = [torch.full((2, 1, 3, 3), 0.5)], [torch.ones(2, 1, 3, 3)]
    assert GeneratorLoss(0.1)(half) == pytest.approx(0.025) and discriminator_loss(one, half) == pytest.approx(0.125)
    assert psnr(np.zeros((3, 4, 4), np.uint8), np.full((3, 4, 4), 51, np.uint8)) == pytest.approx(13.979, abs=1e-3)
