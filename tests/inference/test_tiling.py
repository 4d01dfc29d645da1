from dataclasses import replace

import numpy as np
import pytest
import torch

import cytosemi
from cytosemi.crf import CrfSettings
from cytosemi.crf.transform import DenseCrfd
from cytosemi.data.demo import draw_smear
from cytosemi.errors import InputError
from cytosemi.inference.plan import Plan, saved_plan
from cytosemi.inference.saved_model import open_model
from cytosemi.inference.scale import ScaleOptions
from cytosemi.inference.tiling import TiledInferer


@pytest.mark.parametrize("scale", [1.0, 0.7, 1.3])
def test_tiles_and_blocks_leave_no_seam(segmenter_run, scale):
    model, crf = open_model(segmenter_run), DenseCrfd("pred", settings=CrfSettings(bilateral_sigma=5))
    plan, network = replace(saved_plan(model), scale=scale), model.trained_network("cpu")
    pixels, _ = draw_smear(413, 530, np.random.default_rng(1))
    whole = TiledInferer(plan, crf, crf.reach, tile_size=4096, block_size=4096)(pixels, network)
    tiled = TiledInferer(plan, crf, crf.reach, tile_size=128, block_size=256)(pixels, network)
    assert 0.05 < (whole > 0).mean() < 0.8
    assert (whole == tiled).mean() > 0.9995


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (65, 33)])
def test_the_mask_has_the_size_of_any_image(segmenter_run, shape):
    mask = cytosemi.load(segmenter_run).predict(np.full(shape, 200, np.uint8))
    assert (mask.shape, mask.dtype) == (shape, np.uint8)


def test_the_mask_of_a_single_cell_is_mirrored_with_its_image():
    torch.manual_seed(0)
    network, pixels = torch.nn.Conv2d(3, 3, 5, padding=2), draw_smear(64, 64, np.random.default_rng(0))[0]
    plan = Plan(64, 1.0, 128, 9.0, None, False, 16.0)
    for inferer, is_symmetric in ((TiledInferer(plan), True), (TiledInferer(plan, mirrors=1), False)):
        plain, flipped = (inferer.probabilities(each.copy(), network) for each in (pixels, pixels[:, ::-1]))
        assert np.allclose(plain, flipped[:, ::-1], atol=0.01) == is_symmetric


def test_a_known_scale_is_brought_to_the_models():
    plan = Plan(64, 0.5, 0, 40.0, 0.25, False, 16.0)
    assert [plan.working_shape((100, 200), mpp) for mpp in (None, 0.25, 0.5)] == [(50, 100), (50, 100), (100, 200)]


def test_a_grey_model_sees_colour_as_luminance():
    pixels = np.array([200, 100, 0], np.uint8).reshape(3, 1, 1)
    seen = Plan(64, 1.0, 0, 9.0, None, True, 16.0).working_pixels(pixels, (1, 1), (slice(0, 1), slice(0, 1)))
    assert seen.ravel().tolist() == [118] * 3


def test_blank_glass_is_not_stretched_into_structure():
    glass = np.random.default_rng(0).integers(238, 243, (3, 50, 50), np.uint8)
    assert Plan(64, 1.0, 0, 9.0, None, False, 80.0).levels(glass) == (240, 20)


def test_mpp_fills_in_but_conflicts_only_by_force():
    assert ScaleOptions(0.5).resolve(None, "a.tif") == ScaleOptions(0.5, force_mpp=True).resolve(0.25, "a.tif") == 0.5
    assert ScaleOptions().resolve(0.25, "a.tif") == 0.25
    with pytest.raises(InputError, match=r"a\.tif gives its scale as 0\.25.*--force_mpp"):
        ScaleOptions(0.5).resolve(0.25, "a.tif")
