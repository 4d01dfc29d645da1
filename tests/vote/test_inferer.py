import numpy as np
import pytest
import torch

from cytosemi.networks.ensemble import Ensemble
from cytosemi.vote.inferer import VoteInferer, member_logits
from cytosemi.vote.views import Views

VIEWS = Views(edge=16)


@pytest.fixture(scope="module")
def case():
    torch.manual_seed(0)
    network = Ensemble([{"name": "resnet18", "level": 1}] * 2, 3, pretrained=False).eval()
    for head in network.heads:
        torch.nn.init.normal_(head.weight, std=0.3)
    colours = torch.randint(256, (45, 3, 4, 4), dtype=torch.uint8)
    canvases = colours.repeat_interleave(6, 2).repeat_interleave(6, 3).numpy()
    return canvases, network, np.random.default_rng(0).normal(size=(45, 2)).astype(np.float32)


@pytest.mark.parametrize("turns", [1, 3, 4])
def test_a_cells_logits_do_not_depend_on_its_batch(case, turns):
    canvases, network, sizes = case
    alone = [member_logits(network, VIEWS, canvases[[cell]], sizes[[cell]], turns)[0] for cell in range(45)]
    assert member_logits(network, VIEWS, canvases, sizes, turns) == pytest.approx(np.array(alone), abs=0.1)


@pytest.mark.parametrize("always_vote", [False, np.array([True, False, False])])
def test_only_cells_that_the_first_member_is_unsure_of_get_the_vote(case, always_vote):
    first, vote = VoteInferer(VIEWS, [1, 0], 1.0)(*case), VoteInferer(VIEWS, [0.5, 0.5], 1.0, turns=4)(*case)
    is_settled = (first * ~np.array(always_vote)).max(1) > 0.8
    found = VoteInferer(VIEWS, [0.5, 0.5], 1.0, turns=4, sure=0.8)(*case, always_vote=always_vote)
    assert 0 < is_settled.sum() < 45 and found == pytest.approx(np.where(is_settled[:, None], first, vote), abs=0.02)
