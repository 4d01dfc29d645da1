import shutil
import subprocess

import pytest
from PIL import Image


@pytest.fixture
def data(smears, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(smears.parent, tmp_path / "data")
    (folder / "manifest.csv").unlink()
    return folder


def test_no_masks(data, cytosemi):
    shutil.rmtree(data / "masks")
    status, output = cytosemi("train", "--dataset_dir", data)
    assert status == 1 and "No image has a mask" in output


@pytest.mark.parametrize("command", ["train", "check"])
def test_all_problems_are_listed_at_once(data, cytosemi, command):
    Image.new("L", (5, 7)).save(data / "masks/smear_000.png")
    (data / "images/smear_005.png").write_bytes(b"")
    status, output = cytosemi(command, "--dataset_dir", data)
    assert status == 1 and "smear_000.png" in output and "5 × 7" in output and "smear_005.png" in output


def test_check_shows_sound_data(data, cytosemi):
    status, output = cytosemi("check", "--dataset_dir", data, "--classes", "1=cytoplasm,2=nucleus")
    assert status == 0 and "Images: 13. Labelled: 7." in output and "cytoplasm:" in output
    assert 'src="data:image' in (data.parent / "runs/check/check.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--minuts", "3"], "There is no option --minuts. Did you mean --minutes?"),
        (["train", "--trian#trainer#max_epochs", "3"], "Did you mean --train?"),
        (["train", "--train#trainer#max_epoch", "3"], "Did you mean --train#trainer#max_epochs?"),
        (["train", "--network_def#_target_", "monai.networks.nets.Unit"], "cannot be imported"),
        (["train", "--minutes", "ten"], "--minutes must be a number above 0, not 'ten'"),
        (["train", "--seed", "-1"], "--seed must be a whole number"),
        (["train", "--output_dir"], "--output_dir needs a value"),
        (["train", "data"], "'data' follows no option"),
        (["train", "--preset", "fast"], "--preset takes paper or supervised"),
        (["train", "--dataset_dir", "nowhere"], "nowhere does not exist"),
        (["train", "--dataset_dir", "data", "--task", "classify"], "needs labels of two classes"),
        (["train", "--dataset_dir", "data", "--group_pattern", "a#b"], "--group_pattern a#b finds no group"),
        (["train", "--dataset_dir", "data", "--classes", "#ff0000=a=b"], "--classes #ff0000=a=b is not understood"),
        (["predict", "--modl_dir", "data"], "Did you mean --model_dir?"),
        (["predict", "--task", "enhance"], "No enhancer is shipped"),
        (["evaluate", "--model_dir", "data"], "data has no readable model.json"),
        (["check", "--clases", "1=a"], "Did you mean --classes?"),
    ],
)
def test_wrong_options_get_a_short_message(data, cytosemi, arguments, message):
    status, output = cytosemi(*arguments)
    assert status == 1 and message in output and len(output) < 300


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--minuts", "3"], "error: There is no option --minuts. Did you mean --minutes?"),
        (["--dataset_dir", "2024.10"], "error: 2024.10 does not exist."),
        (["--group_pattern", "a#b"], "error: --group_pattern a#b finds no group"),
    ],
)
def test_the_bundle_command_shows_no_traceback(bundle_command, tmp_path, options, message):
    command = bundle_command("training", "train.json", *options)
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("command", ["train", "predict", "evaluate", "check", "screen", "collect"])
def test_help_lists_the_options(cytosemi, command):
    status, output = cytosemi(command, "--help")
    assert status == 0 and "--dataset_dir" in output
