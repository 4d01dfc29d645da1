import numpy as np
import pytest
from skimage.draw import disk

from cytosemi.ru3s.planning import choose_plan, measure_mask


def field(diameter):
    mask = np.zeros((8 * diameter, 8 * diameter), np.uint8)
    for position in range(1, 8, 2):
        mask[disk((position * diameter, position * diameter), diameter / 2)] = 1
    mask[0, -12::2] = 1  # specks
    return mask


def plan_for(mask):
    return choose_plan([measure_mask(mask)], [len(mask)], 16, None, False)


@pytest.mark.parametrize("diameter", [6, 18, 100])
def test_fields_are_scaled_so_that_nuclei_have_a_handy_size(diameter):
    plan = plan_for(field(diameter))
    assert plan.object_diameter == pytest.approx(diameter, rel=0.1)
    assert 9 <= diameter * plan.scale <= 26
    assert plan.whole_up_to == 0 and plan.crop_size >= 3 * diameter * plan.scale


def test_single_cells_fill_one_crop_but_a_whole_field_is_not_squeezed():
    mask = np.zeros((200, 160), np.uint8)
    mask[disk((100, 80), 75)], mask[disk((100, 80), 20)] = 1, 2
    plan = plan_for(mask)
    assert plan.working_shape((70, 310), None) == (plan.crop_size, plan.crop_size)
    assert plan.working_shape((2000, 4000), None) == (10 * plan.crop_size, 20 * plan.crop_size)


def test_an_empty_mask_has_no_geometry():
    assert measure_mask(np.zeros((9, 9), np.uint8)) is None
