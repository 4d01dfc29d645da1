import math

import pytest
import torch

from cytosemi.errors import InputError
from cytosemi.vote.grey import TRANSFORMS, random_grey

LEVELS = torch.tensor([0.25, 0.5, 0.75]).view(1, 3, 1, 1)


@pytest.mark.parametrize(
    ("name", "strength", "expected"),
    [
        ("stretch", 0.5, [0.125, 0.5, 0.875]),
        ("invert", 0.5, [0.75, 0.5, 0.25]),
        ("log", math.log(2), [math.log2(1.25), math.log2(1.5), math.log2(1.75)]),
        ("inverse_log", math.log(2), [2**0.25 - 1, 2**0.5 - 1, 2**0.75 - 1]),
        ("gamma", 1.0, [0.125, 0.5**1.5, 0.75**1.5]),
    ],
)
def test_worked_values(name, strength, expected):
    assert TRANSFORMS[name](LEVELS, torch.tensor(strength)).flatten().tolist() == pytest.approx(expected, abs=1e-6)


def test_copies_differ_and_are_inverted_only_on_request():
    generator = torch.Generator().manual_seed(0)
    copies = random_grey(LEVELS.expand(50, -1, -1, -1), ["stretch", "log", "inverse_log", "gamma"], generator)
    assert len(copies[:, 0].unique()) == 50
    assert (copies[:, 0] < copies[:, 2]).all()
    assert torch.equal(random_grey(LEVELS, ["invert"]), 1 - LEVELS)
    assert torch.equal(random_grey(LEVELS, []), LEVELS)


@pytest.mark.parametrize("count", [0, 40])
def test_blank_images_and_empty_batches_stay_in_range(count):
    result = random_grey(torch.zeros(count, 3, 4, 4), list(TRANSFORMS))
    assert result.shape == (count, 3, 4, 4)
    assert ((result >= 0) & (result <= 1)).all()


def test_an_unknown_transform_is_refused():
    with pytest.raises(InputError, match="'sepia'"):
        random_grey(LEVELS, ["sepia"])
