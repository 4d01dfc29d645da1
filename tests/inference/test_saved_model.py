import json
import shutil

import pytest

from cytosemi.errors import InputError
from cytosemi.inference.saved_model import open_model


@pytest.fixture
def folder(segmenter_run, tmp_path):
    return shutil.copytree(segmenter_run / "model", tmp_path / "moved")


def edit(folder, **fields):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_a_moved_model_opens_without_the_pretrained_weights(folder, monkeypatch):
    monkeypatch.setenv("CYTOSEMI_WEIGHTS", str(folder / "nowhere"))
    model = open_model(folder)
    assert model.description["format_version"] == 3
    assert not model.trained_network("cpu").training


def test_a_newer_format_is_refused(folder):
    edit(folder, format_version=99)
    with pytest.raises(InputError, match="newer cytosemi"):
        open_model(folder)


@pytest.mark.parametrize("target", ["builtins.print", "cytosemi.networks.pretrained.os.getcwd"])
def test_a_model_can_name_nothing_but_a_network(folder, target):
    edit(folder, network={"_target_": target})
    with pytest.raises(InputError, match="no network of cytosemi or MONAI"):
        open_model(folder).trained_network("cpu")


def test_damaged_weights_are_named(folder):
    (folder / "weights.safetensors").write_bytes(b"half")
    with pytest.raises(InputError, match=r"weights\.safetensors is missing or damaged"):
        open_model(folder).trained_network("cpu")
