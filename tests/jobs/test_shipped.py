import json

import numpy as np
import pytest
from PIL import Image

from cytosemi import load
from cytosemi.inference.saved_model import open_model
from cytosemi.jobs.workflow import job_components
from cytosemi.slides.opening import open_slide
from cytosemi.tiles import whole


@pytest.mark.parametrize("task", ["segment", "classify"])
def test_each_has_a_scale_and_a_card_and_fits_the_model_zoo(task):
    model = open_model(None, task)
    assert model.scale(None, task) > 0 and (model.folder / "README.md").is_file()
    assert all(path.stat().st_size < 25e6 for path in model.files)


@pytest.mark.parametrize(("task", "figure"), [("segment", "mean_iou"), ("classify", "accuracy")])
def test_with_no_option_they_are_scored_on_the_demo(task, figure, cytosemi, tmp_path):
    options = ["--turns", 1] if task == "classify" else []
    assert cytosemi("evaluate", "--task", task, "--split", "test", "--output_dir", tmp_path, *options)[0] == 0
    assert 0 < json.loads((tmp_path / "metrics.json").read_text())[figure] <= 1


def test_the_segmenter_keeps_its_floor_on_real_fields(real_data, read_table):
    rows = [row for row in read_table(real_data / "bttfa/segment_all.csv") if row["split"] == "test"]
    segmenter = load()
    found = np.stack([segmenter.predict(real_data / "bttfa" / row["image"]) == 1 for row in rows])
    true = np.stack([np.array(Image.open(real_data / "bttfa" / row["mask"])) == 1 for row in rows])
    assert (found & true).sum() / (found | true).sum() >= 0.72


def test_screening_applies_no_crf_to_a_model_that_has_none():
    assert open_model(None, "segment").description["crf"] is None
    assert job_components("screen", "segment", {}).get_parsed_content("crf").settings is None


def test_the_first_member_settles_only_cells_that_it_finds_harmless(slide):
    grader = job_components("screen", "segment", {}).get_parsed_content("grader")
    with open_slide(slide) as opened:
        region = opened.region(opened.shape, whole(opened.shape))
    corners = np.random.default_rng(0).uniform(0, 670, (60, 2))
    boxes = np.hstack([corners, corners + 90])
    quick, grader.inferer.sure = grader(region, 0.25, boxes), 1.0
    is_settled = np.abs(quick - grader(region, 0.25, boxes)).max(1) > 1e-4
    assert 0 < is_settled.sum() < 60 and (quick[is_settled][:, grader.is_abnormal].sum(1) < 0.1).all()
