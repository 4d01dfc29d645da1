import pytest
import torch

from cytosemi.vote.views import Views


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.fixture
def canvases():
    return torch.randint(256, (1, 3, 16, 16), dtype=torch.uint8, generator=seeded()).expand(200, -1, -1, -1)


def test_the_centre_view_is_a_centre_crop(canvases):
    assert torch.allclose(Views(edge=8, zoom=2).centre(canvases), canvases[..., 4:12, 4:12] / 255, atol=1e-5)


def test_random_views_differ_and_follow_their_generator(canvases):
    views = Views(edge=8).random(canvases, seeded())
    assert len(views.unique(dim=0)) == len(canvases)
    assert 0 <= views.min() <= views.max() <= 1
    assert torch.equal(views, Views(edge=8).random(canvases, seeded()))


def test_each_of_the_three_changes_applies_with_its_probability(canvases):
    views = Views(edge=8, probability=0.5)
    unchanged = (views.random(canvases, seeded()) - views.centre(canvases)).abs().amax((1, 2, 3)) < 1e-5
    assert unchanged.float().mean().item() == pytest.approx(1 / 8, abs=0.06)


def test_turning_keeps_the_distance_from_the_centre_and_reaches_every_side():
    canvases = torch.zeros(100, 3, 33, 33, dtype=torch.uint8)
    canvases[:, :, 16, 26] = 255
    views = Views(edge=33, zoom=1, scale=0, shift=0, colour=0).random(canvases, seeded())
    brightest = views[:, 0].flatten(1).argmax(1)
    offsets = torch.stack([brightest // 33, brightest % 33]) - 16.0
    assert torch.allclose(offsets.norm(dim=0), torch.tensor(10.0), atol=0.8)
    assert (offsets.amin(1) <= -9).all()
    assert (offsets.amax(1) >= 9).all()
