import csv
import io
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cytosemi.cli import main
from cytosemi.data.demo import write_cells, write_slide, write_smears
from cytosemi.jobs.configs import CONFIG_DIR

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the export's tests import ONNX Runtime


@pytest.fixture(scope="session")
def real_data():
    """The folder of public benchmark sets and format samples."""
    folder = os.environ.get("CYTOSEMI_DATA")
    if not folder:
        pytest.skip("CYTOSEMI_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def smears(tmp_path_factory):
    """The manifest of a small generated set: 4 labelled, 6 unlabelled and 3 test fields."""
    return write_smears(tmp_path_factory.mktemp("smears"), labelled=4, unlabelled=6, test=3, side=112)


@pytest.fixture(scope="session")
def bundle_command():
    """The command that users type, for a run id, config names and options."""

    def command(run_id, config, *options):
        prefix = [sys.executable, "-m", "monai.bundle", "run", run_id, "--config_file", str(CONFIG_DIR / config)]
        return [*prefix, *map(str, options)]

    return command


@pytest.fixture(scope="session")
def segmenter_options(smears):
    return ["--dataset_dir", smears, "--minutes", "0.25", "--crop_size", "64", "--learning_rate", "0.003"]


@pytest.fixture(scope="session")
def segmenter_run(tmp_path_factory, bundle_command, segmenter_options):
    """A short run of the shipped config, in a folder whose name Fire would rewrite, under one that a URL would."""
    parent = tmp_path_factory.mktemp("runs") / "données 100% #1"
    parent.mkdir()
    command = bundle_command("training", "train.json", *segmenter_options, "--output_dir", "2024_03")
    result = subprocess.run(command, cwd=parent, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return parent / "2024_03"


@pytest.fixture(scope="session")
def cells(tmp_path_factory):
    """The manifest of a small generated set: 30 labelled, 60 unlabelled and 30 test cells."""
    return write_cells(tmp_path_factory.mktemp("cells"), labelled=30, unlabelled=60, test=30)


@pytest.fixture
def cytosemi(capsys):
    """Run the `cytosemi` command in this process, for its exit status and all that it printed."""

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def kill_after_epoch():
    """Start a training command, and kill it without warning once its checkpoint has reached an epoch."""

    def kill(command, output_dir, epoch):
        import torch

        checkpoint = output_dir / "checkpoint.pt"
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while not checkpoint.exists() or torch.load(io.BytesIO(checkpoint.read_bytes()))["epoch"] < epoch:
                assert process.poll() is None, "the run ended before it could be killed"
                time.sleep(0.3)
            process.kill()

    return kill


@pytest.fixture(scope="session")
def read_table():
    def read(path):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture(scope="session")
def slide(tmp_path_factory):
    """A generated tiled slide of 768 × 768 pixels, with its scale."""
    return write_slide(tmp_path_factory.mktemp("slide"), fields=3).with_name("slide.tif")


@pytest.fixture(scope="session")
def screened(tmp_path_factory, bundle_command, slide):
    """That slide's folder of results, from the shipped config and models."""
    folder = tmp_path_factory.mktemp("screened")
    subprocess.run(
        bundle_command("screening", "screen.json", "--dataset_dir", slide, "--output_dir", folder), check=True
    )
    return folder / "slide"
