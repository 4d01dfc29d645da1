import json
from dataclasses import asdict, astuple

import pytest

from cytosemi.crf import CrfSettings, context_radius
from cytosemi.errors import InputError


def test_defaults():
    assert astuple(CrfSettings()) == (5, 3, 3, 40, 13, 5)


def test_survives_json():
    settings = CrfSettings(iterations=2, color_sigma=6.5)
    assert CrfSettings(**json.loads(json.dumps(asdict(settings)))) == settings


@pytest.mark.parametrize(
    ("changes", "radius"),
    [
        ({}, 160),
        ({"bilateral_weight": 0}, 12),
        ({"bilateral_weight": 0, "gaussian_weight": 0}, 0),
        ({"iterations": 0}, 0),
    ],
)
def test_context_follows_the_widest_kernel_in_use(changes, radius):
    assert context_radius(CrfSettings(**changes)) == radius


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"iterations": 2.5}, "iterations must be a whole number, 0 or more, not 2.5"),
        ({"color_sigma": 0}, "color_sigma must be a number above 0, not 0"),
        ({"gaussian_sigma": "3"}, "gaussian_sigma must be a number above 0, not '3'"),
        ({"bilateral_sigma": float("inf")}, "bilateral_sigma must be a number above 0, not inf"),
        ({"bilateral_weight": -1}, "bilateral_weight must be a number, 0 or more, not -1"),
    ],
)
def test_refuses_a_wrong_value_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        CrfSettings(**changes)
