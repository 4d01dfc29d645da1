import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cytosemi


@pytest.fixture
def command(program, tmp_path):
    return lambda *options: subprocess.run([program("cytosemi"), *map(str, options)], cwd=tmp_path, check=True)


def test_it_is_installed_outside_the_checkout():
    assert Path(cytosemi.__file__).is_relative_to(sys.prefix)


def test_the_demo_trains(command, tmp_path):
    command("train", "--minutes", 0.03)
    assert "IoU" in (tmp_path / "runs/train/report.html").read_text()


def test_the_shipped_models_predict_and_screen(command, tmp_path, field, read_table):
    data = os.environ.get("CYTOSEMI_DATA")
    image, mpp = (Path(data, "cric/fields/f381.jpg"), 0.25) if data else (field, 0.8)
    command("predict", "--dataset_dir", image, "--mpp", mpp)
    command("screen", "--dataset_dir", image, "--mpp", mpp)
    mask = np.array(Image.open(tmp_path / f"runs/predict/masks/{image.stem}.png"))
    cells = read_table(tmp_path / f"runs/screen/{image.stem}/cells.csv")
    assert np.mean([mask[int(cell["y"]), int(cell["x"])] for cell in cells]) > 0.7


def test_the_deploy_app_names_its_extra(tmp_path):
    command = [sys.executable, "-m", "cytosemi.integrations.deploy"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and 'pip install "cytosemi[deploy]"' in result.stderr
