import numpy as np
import pytest

from cytosemi.data.demo import write_smears
from cytosemi.data.images import ReadOptions
from cytosemi.data.samples import find_samples
from cytosemi.inference.scale import ScaleOptions
from cytosemi.ru3s.planning import make_plan
from cytosemi.ru3s.stages import plan_stages
from cytosemi.ru3s.working_set import WorkingSet
from cytosemi.training.training_set import open_training_set


def working_set(manifest, pool_pixels=1e6):
    training_set = open_training_set(find_samples(manifest), "segment", ReadOptions(), ScaleOptions())
    return WorkingSet(training_set, make_plan(training_set, crop_size=32, scale=1), pool_pixels, 0.2, seed=0)


def test_three_masks_leave_one_for_validation(tmp_path):
    data = working_set(write_smears(tmp_path, labelled=3, unlabelled=0, test=0, side=64))
    assert len(data.labelled) == 2
    assert [case["name"] for case in data.validation] == [image.sample.name for image in data.held_out]
    assert data.validation[0]["name"] not in [image.sample.name for image in data.labelled]


def test_a_single_mask_is_shared_between_training_and_validation_without_overlap(tmp_path):
    data = working_set(write_smears(tmp_path, labelled=1, unlabelled=0, test=0, side=128))
    trained, validated = data.labelled[0].mask != 255, data.validation[0]["label"] != 255
    assert trained.any() and validated.any() and (trained != validated).all()


def test_rows_marked_val_are_never_trained_on(tmp_path):
    manifest = write_smears(tmp_path, labelled=2, unlabelled=0, test=1, side=64)
    manifest.write_text(manifest.read_text().replace(",test", ",val"))
    data = working_set(manifest)
    assert (len(data.labelled), data.held_out) == (2, [])
    assert [case["name"] for case in data.validation] == ["images/smear_002.png"]


@pytest.mark.parametrize("budget", [10_000, 40_000])
def test_the_pool_keeps_to_its_budget(smears, budget):
    assert 0.9 * budget < sum(np.prod(image.pixels.shape[1:]) for image in working_set(smears, budget).pool) <= budget


def test_with_no_unlabelled_image_the_time_goes_to_the_supervised_stage(tmp_path):
    data = working_set(write_smears(tmp_path, labelled=3, unlabelled=0, test=0, side=64))
    schedule = plan_stages({"supervised": 1, "reliable": 1, "full": 1, "refit": 1}, data, steps=40)
    assert [schedule.stage_of(epoch) for epoch in range(1, 5)] == ["supervised"] * 3 + ["refit"]
