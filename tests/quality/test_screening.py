import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy import ndimage

from cytosemi.errors import InputError
from cytosemi.quality.measures import clarity
from cytosemi.quality.screening import QualityLimits, screen


def textured(seed, contrast=20):
    noise = np.random.default_rng(seed).normal(180, contrast, (1, 32, 32))
    return noise.clip(0, 255).astype(np.uint8).repeat(3, axis=0)


def blurred(seed, sigma=3):
    return ndimage.gaussian_filter(textured(seed), (0, sigma, sigma))


@pytest.fixture
def good():
    return [textured(seed, contrast=18 + seed / 4) for seed in range(20)]


def test_the_default_keeps_every_ordinary_cell(good):
    assert screen(good).dropped == {}


def test_the_default_drops_outliers_and_says_why(good):
    shaded = (textured(0, 35) * np.linspace(0.1, 1, 32)).astype(np.uint8)
    assert screen([*good, blurred(0), shaded]).dropped == {20: "blurred", 21: "unevenly lit"}


def test_a_slightly_softer_cell_among_identical_ones_is_no_outlier():
    assert screen([textured(0)] * 10 + [textured(0, contrast=15)]).dropped == {}


def test_the_paper_rule_keeps_what_deblurring_lifts_to_the_mean():
    sharp = np.full((3, 48, 48), 230, np.uint8)
    sharp[:, np.hypot(*(np.indices((48, 48)) - 24)) < 12] = 60
    soft, hopeless = (ndimage.gaussian_filter(sharp, (0, sigma, sigma)) for sigma in (1.2, 8))
    clearer = ndimage.gaussian_filter(sharp, (0, 0.5, 0.5))
    result = screen([clearer, soft, hopeless], rule="paper")
    assert result.limits.min_clarity == pytest.approx(result.clarity.mean())
    assert result.dropped == {2: "blurred"}
    assert list(result.restored) == [1]
    assert clarity(soft) < result.limits.min_clarity <= clarity(result.restored[1])


def test_a_class_keeps_its_clearest_label(good):
    labels = np.array([0] * 20 + [1, 1, -1])
    assert set(screen([*good, blurred(0, 4), blurred(0, 1.5), blurred(1)], labels).dropped) == {20, 22}


def test_saved_limits_flag_a_poor_cell(good):
    limits = QualityLimits(**json.loads(json.dumps(asdict(screen(good).limits))))
    assert limits.fault(clarity(blurred(0)), 1) == "blurred"
    assert limits.fault(clarity(good[0]), 1) == ""


def test_nothing_is_dropped_when_off_or_empty(good):
    assert screen([*good, blurred(0)], rule="off").dropped == {}
    assert screen([]).dropped == {}


def test_an_unknown_rule_is_refused(good):
    with pytest.raises(InputError, match="outliers, paper, off"):
        screen(good, rule="strict")
