import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cytosemi import load


def deploy(folder, *options, **variables):
    command = [sys.executable, "-m", "cytosemi.integrations.deploy", *map(str, options)]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def test_the_app_screens_a_folder_as_a_package_would_start_it(tmp_path, field, read_table):
    inputs = shutil.copytree(field.parent, tmp_path / "in")
    (inputs / "broken.svs").write_text("no slide")
    if data := os.environ.get("CYTOSEMI_DATA"):
        shutil.copy(Path(data, "formats/small_dicom.dcm"), inputs)
    folders = {"HOLOSCAN_INPUT_PATH": "in", "HOLOSCAN_OUTPUT_PATH": "out"}
    result = deploy(tmp_path, **folders, CYTOSEMI_OPTIONS="--mpp 0.4")
    assert result.returncode == 1 and "broken.svs: unreadable" in result.stderr, result.stderr
    rows = {row["slide"]: row for row in read_table(tmp_path / "out/summary.csv")}
    assert len(read_table(tmp_path / "out/field/cells.csv")) > 0 and len(rows) == len(list(inputs.iterdir()))
    assert not data or int(rows["small_dicom.dcm"]["cells"]) > 0


def test_the_app_gives_the_same_mask(tmp_path, field, export, assert_same_mask):
    result = deploy(tmp_path, "-i", field.parent, "-o", "out", "-m", export.parent, "--job", "predict")
    assert result.returncode == 0, result.stderr
    assert_same_mask(Image.open(tmp_path / "out/masks/field.png"))


def test_the_stock_operator_runs_an_export(tmp_path, cytosemi, field, export, assert_same_mask):
    assert cytosemi("export", "--task", "classify", "--output_dir", tmp_path / "cells")[0] == 0
    bundles = export, "folder", shutil.copy(export / "models/model.ts", tmp_path), "file", "cells", "classes"
    script = Path(__file__).with_name("stock_deploy_app.py")
    subprocess.run([sys.executable, script, field, *bundles], cwd=tmp_path, check=True)
    assert_same_mask(np.load(tmp_path / "folder.npy"))
    assert_same_mask(np.load(tmp_path / "file.npy"))
    expected = load(task="classify").predict(field).probabilities.values()
    assert np.load(tmp_path / "classes.npy") == pytest.approx(list(expected), abs=0.01)
