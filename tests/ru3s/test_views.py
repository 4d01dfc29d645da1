import numpy as np
import pytest
import torch

from cytosemi.inference.plan import Plan
from cytosemi.ru3s.views import RandViewsd
from cytosemi.ru3s.working_set import WorkingImage


def views_of(mask, count=40, **options):
    source = WorkingImage(None, np.repeat(np.where(mask == 1, 200, 0).astype(np.uint8)[None], 3, 0), (0, 200))
    transform = RandViewsd(Plan(32, 1.0, 0, 8.0, None, False, 16.0), 2, **options).set_random_state(0)
    return transform({"sources": [source.set_mask(mask)] * count})


@pytest.mark.parametrize("shape", [(90, 70), (20, 25)])
def test_labels_move_with_their_image(shape):
    batch = views_of((np.random.default_rng(0).random(shape) < 0.3).astype(np.uint8))
    known = batch["label"].sum(1) > 0.9999
    assert batch["image"].shape == (40, 3, 32, 32)
    assert known.float().mean() > 0.3
    torch.testing.assert_close(batch["image"][:, 0][known], batch["label"][:, 1][known], atol=1e-3, rtol=0)


def test_ignored_pixels_have_no_class():
    assert not views_of(np.full((64, 64), 255, np.uint8))["label"].any()


def test_crops_can_be_drawn_to_a_rare_object():
    mask = np.zeros((600, 600), np.uint8)
    mask[100:104, 400:404] = 1
    seen = [views_of(mask, object_prob=prob)["label"][:, 1].flatten(1).any(1).float().mean() for prob in (0, 1)]
    assert seen[0] < 0.1 and seen[1] > 0.8
