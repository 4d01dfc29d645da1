import numpy as np
import pytest
import shapely
from scipy import ndimage

from cytosemi.errors import InputError
from cytosemi.screening.classes import class_roles
from cytosemi.screening.focus import patch_blur
from cytosemi.screening.measures import shape_measures, summed_densities
from cytosemi.slides.slide import Region


def test_shape_of_a_turned_rectangle():
    found = shape_measures(np.array([shapely.affinity.rotate(shapely.box(0, 0, 8, 2), 30)]))
    expected = {"area_um2": 16, "perimeter_um": 20, "length_um": 8, "width_um": 2, "circularity": 0.503, "solidity": 1}
    assert {name: values[0] for name, values in found.items()} == pytest.approx(expected, abs=1e-3)


def test_density_is_taken_against_the_glass_given():
    pixels = np.full((3, 30, 30), 200, np.uint8)
    pixels[:, 9:21, 9:21] = 20
    region = Region(pixels, (100, 200), (500, 500))
    outlines, glass = shapely.box(210, 110, 220, [120, 115]), np.array([[200, 200, 200], [200, 20, 10]])
    assert summed_densities(region, outlines, glass) == pytest.approx([100, 50 / 3])


@pytest.mark.parametrize("turn", [lambda ring: ring, shapely.reverse])
def test_the_margin_widens_an_outline_whichever_way_it_runs(turn):
    region, circle = Region(np.full((3, 90, 90), 20, np.uint8), (0, 0), (90, 90)), shapely.Point(45, 45).buffer(20)
    (found,) = summed_densities(region, np.array([turn(circle)]), np.full((1, 3), 200), margin=5)
    assert found == pytest.approx(np.pi * 25**2, rel=0.01)


@pytest.mark.parametrize("contrast", [50, 200])
@pytest.mark.parametrize("sigma", [1.5, 3])
def test_the_blur_of_an_edge_does_not_depend_on_its_contrast(sigma, contrast):
    edge = ndimage.gaussian_filter(240.0 - contrast * (np.arange(128) < 30), sigma)
    blurred, glass = patch_blur(np.broadcast_to(edge.round().astype(np.uint8), (3, 64, 128)))[0]
    assert blurred == pytest.approx(sigma, rel=0.3) and np.isnan(glass)


def test_options_overrule_the_model_which_overrules_the_names():
    names, recorded = ["Normal columnar", "abnormal", "a, b"], {"roles": {"normal": ["a, b"], "ignored": []}}
    assert class_roles(names).normal == ["Normal columnar"]
    assert class_roles(names, description=recorded).normal == ["a, b"]
    assert class_roles(names, "ABNORMAL, normal columnar", description=recorded).normal == names[1::-1]
    assert class_roles(names, ignored="a, b").ignored == ["a, b"]
    with pytest.raises(InputError, match="--normal_classes names nomal, but the classes are"):
        class_roles(names, "nomal")
