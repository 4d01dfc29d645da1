import numpy as np
import pytest
import shapely
from scipy import ndimage, special

from cytosemi.screening.outlines import trace_outlines


def test_an_outline_lies_where_the_probability_is_a_half():
    rows, columns = np.ogrid[:40, :50]
    probability = special.expit(2 * (9.3 - np.hypot(rows + 0.5 - 17.2, columns + 0.5 - 30.6)))
    (outline,), (peak,) = trace_outlines((probability > 0.5).astype(int), probability)
    radii = np.hypot(*(shapely.get_coordinates(outline) - (30.6, 17.2)).T)
    assert radii.mean() == pytest.approx(9.3, abs=0.02) and radii == pytest.approx(9.3, abs=0.15)
    assert peak == pytest.approx(1)


def test_ragged_shapes_give_valid_polygons_around_all_their_pixels():
    ids, count = ndimage.label(np.random.default_rng(0).random((60, 60)) < 0.35, np.ones((3, 3)))
    outlines, _ = trace_outlines(ids)
    rows, columns = np.nonzero(ids)
    assert len(outlines) == count and shapely.is_valid(outlines).all()
    assert shapely.contains_xy(outlines[ids[rows, columns] - 1], columns + 0.5, rows + 0.5).all()


def test_touching_nuclei_do_not_overlap():
    (left, right), _ = trace_outlines(np.repeat([[1, 1, 1, 2, 2]], 4, axis=0))
    assert left.bounds == (0, 0, 3, 4) and right.bounds == (3, 0, 5, 4)


def test_no_nuclei_give_no_outlines():
    assert list(map(len, trace_outlines(np.zeros((4, 4), int)))) == [0, 0]
