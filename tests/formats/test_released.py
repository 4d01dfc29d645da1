"""Models and unfinished runs as each released format wrote them, with tiny networks and generated images."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cytosemi import load
from cytosemi.jobs.configs import read_config
from cytosemi.jobs.workflow import job_components


@pytest.fixture(params=["1", "2", "3"])
def saved(request, tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parent, tmp_path / "saved")
    monkeypatch.chdir(shutil.copytree(folder / request.param, folder, dirs_exist_ok=True))
    return json.loads(Path("options.json").read_text())


def test_models_predict_as_they_did(saved):
    mask = load("segmenter/model").predict("smears/images/smear_000.png")
    assert (mask == np.array(Image.open("segmenter/expected.png"))).mean() > 0.99 and mask.any()
    probabilities = load("classifier/model").predict("cells/images/cell_0000.png").probabilities
    assert probabilities == pytest.approx(json.loads(Path("classifier/expected.json").read_text()), abs=0.01)


@pytest.mark.parametrize("kind", ["segmenter", "classifier"])
def test_an_unfinished_run_goes_on_but_not_with_other_settings(saved, cytosemi, kind):
    command = "train", *saved[kind], "--output_dir", f"{kind}/unfinished"
    assert "seed was 0, is now 1" in cytosemi(*command, "--seed", 1)[1]
    status, output = cytosemi(*command)
    assert status == 0 and "Resuming after epoch 5" in output
    assert load(f"{kind}/unfinished").class_names == load(f"{kind}/model").class_names


def test_a_classifiers_run_of_format_2_keeps_the_members_that_were_the_default(cells, tmp_path):
    first, _, last = read_config("train_classifier.json")["members"]
    resnet = {"name": "resnet18.a1_in1k", "level": 3, "frozen": ["conv1", "bn1", "layer1"], "learning_rate": 0.002}
    options = {"dataset_dir": cells, "output_dir": tmp_path}
    run = job_components("train", "classify", {**options, "members": [first, resnet, last]}).get_parsed_content(
        "run_folder"
    )
    run.update(format_version=2)
    run.close()
    parser = job_components("train", "classify", options)
    parser.get_parsed_content("initialize")
    parser.get_parsed_content("run_folder").close()  # it would refuse other settings
    assert parser.get_parsed_content("members") == [first, resnet, last]
