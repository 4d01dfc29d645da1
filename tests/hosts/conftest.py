"""The real hosts, each started on a free port of 127.0.0.1."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image

from cytosemi.cli import main
from cytosemi.data.demo import draw_smear
from cytosemi.jobs.configs import MODEL_DIR


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """Run `command(port)` until the block ends, for its address and its process."""

    @contextmanager
    def serving(command, ready_path, **variables):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        folder, address = tmp_path_factory.mktemp("server"), f"http://127.0.0.1:{port}"
        with (folder / "log").open("w") as log:
            options = {"cwd": folder, "env": os.environ | variables, "stdout": log, "stderr": log}
            process = subprocess.Popen(list(map(str, command(port))), start_new_session=True, **options)
        try:
            while not _answers(address + ready_path):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.5)
            yield address, process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print((folder / "log").read_text()[-5000:])

    return serving


def _answers(address):
    with suppress(requests.ConnectionError):
        return requests.get(address, timeout=120).ok


@pytest.fixture(scope="session")
def program():
    """The path of an installed command."""
    return lambda name: str(Path(sys.executable).with_name(name))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The shipped segmenter with a CRF, so that a route that skips a step gives another mask."""
    folder = shutil.copytree(MODEL_DIR / "nuclei", tmp_path_factory.mktemp("model") / "model")
    description = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(description | {"crf": {"gaussian_weight": 6.0}}))
    return folder


@pytest.fixture(scope="session")
def export(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("app") / "model/nuclei"
    assert main(["export", f"--model_dir={model}", f"--output_dir={folder}"]) == 0
    return folder


@pytest.fixture(scope="session")
def field(tmp_path_factory):
    """A JPEG that is not square."""
    path = tmp_path_factory.mktemp("field") / "field.jpg"
    Image.fromarray(np.moveaxis(draw_smear(170, 250, np.random.default_rng(2))[0], 0, -1)).save(path, quality=95)
    return path


@pytest.fixture(scope="session")
def assert_same_mask(tmp_path_factory, model, field):
    """Compare with the command line's mask of that field."""
    folder = tmp_path_factory.mktemp("mask")
    assert main(["predict", f"--model_dir={model}", f"--dataset_dir={field}", f"--output_dir={folder}"]) == 0
    expected = np.array(Image.open(folder / "masks/field.png"))
    assert expected.shape[0] != expected.shape[1] and expected.mean() > 0.005

    def check(mask):
        assert np.shape(mask) == expected.shape and (np.array(mask) == expected).mean() >= 0.999

    return check
