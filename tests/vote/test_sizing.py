import json
from dataclasses import asdict

import numpy as np
import pytest

from cytosemi.vote.sizing import Sizing

SHAPES = np.array([[20, 40], [160, 80]])


def test_the_paper_scales_to_the_mean_edge_and_discards_size():
    sizing = Sizing.fit(SHAPES, keep_size=False)
    assert sizing.edge == 75
    assert not sizing.size_features(SHAPES).any()


def test_the_aspect_is_kept_and_the_padding_is_white():
    canvas = Sizing(8).standardise(np.full((3, 20, 40), 7, np.uint8))
    assert canvas.shape == (3, 8, 8)
    assert (canvas[:, 2:6] == 7).all()
    assert (canvas[:, [0, 1, 6, 7]] == 255).all()


def test_a_sliver_keeps_one_row():
    assert (Sizing(8).standardise(np.zeros((3, 1, 500), np.uint8)) == 0).sum() == 3 * 8


def test_size_survives_as_log_ratios_through_json():
    sizing = Sizing(**json.loads(json.dumps(asdict(Sizing.fit(SHAPES, edge=96)))))
    assert sizing.size_features(SHAPES) == pytest.approx(np.log([[0.5, 0.5], [2, 2]]), abs=1e-5)


def test_crops_of_one_size_give_exactly_zero():
    shapes = np.full((1000, 2), 90)
    assert not Sizing.fit(shapes).size_features(shapes).any()
