import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
from mlflow import MlflowClient
from monai.bundle import ConfigWorkflow

from cytosemi import load
from cytosemi.data.samples import find_samples
from cytosemi.jobs.configs import CONFIG_DIR
from cytosemi.ru3s.stages import StageHandler
from cytosemi.training.tracking import sqlite_uri


def mlflow_runs(folder):
    client = MlflowClient(sqlite_uri(folder / "mlflow.db"))
    return client, client.search_runs([client.get_experiment_by_name("cytosemi").experiment_id])


@pytest.mark.parametrize("config", ["train.json", "inference.json", "evaluate.json"])
def test_configs_have_the_properties_that_monai_asks_for(config, segmenter_run, tmp_path):
    kind, options = ("train", {}) if config == "train.json" else ("infer", {"model_dir": str(segmenter_run)})
    workflow = ConfigWorkflow(str(CONFIG_DIR / config), workflow_type=kind, output_dir=str(tmp_path), **options)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_the_report_is_one_offline_page(segmenter_run):
    page = (segmenter_run / "report.html").read_text(encoding="utf-8")
    for part in ("Best images", "the reliable stage", "the full stage", "the CRF", "Reliability", "Dice"):
        assert part in page
    assert page.count("src=") == page.count('src="data:') > 8
    assert "://" not in page


def test_label_next_is_the_whole_manifest_with_suggestions_first(segmenter_run, smears):
    suggested, original = find_samples(segmenter_run / "label_next.csv"), find_samples(smears)
    assert {(row.image, row.mask, row.split) for row in suggested} == {
        (row.image, row.mask, row.split) for row in original
    }
    assert [row.mask for row in suggested[:6]] == [None] * 6


def test_mlflow_has_the_settings_the_stages_and_the_report(segmenter_run):
    client, (run,) = mlflow_runs(segmenter_run)
    assert run.info.status == "FINISHED"
    assert run.data.params["crop_size"] == "64"
    assert {"supervised/val_mean_iou", "reliable/val_mean_iou", "full/loss", "val_crf_mean_iou"} <= set(
        run.data.metrics
    )
    assert [artifact.path for artifact in client.list_artifacts(run.info.run_id)] == ["report.html"]


def test_a_run_killed_in_each_stage_ends_in_the_same_model(
    segmenter_run, segmenter_options, bundle_command, kill_after_epoch, tmp_path
):
    command = bundle_command("training", "train.json", *segmenter_options, "--output_dir", tmp_path)
    stages = json.loads((CONFIG_DIR / "train.json").read_text(encoding="utf-8"))["stages"]
    for epoch in (2, stages["supervised"] + 1, sum(stages.values()) - stages["refit"]):
        kill_after_epoch(command, tmp_path, epoch)
    result = subprocess.run(command, capture_output=True, text=True)
    assert "Resuming after epoch" in result.stdout, result.stderr
    for name in ("model/weights.safetensors", "model/model.json", "report.html"):
        assert (tmp_path / name).read_bytes() == (segmenter_run / name).read_bytes()
    client, (run,) = mlflow_runs(tmp_path)
    assert run.info.status == "FINISHED"
    assert len(client.get_metric_history(run.info.run_id, "loss")) == sum(stages.values())
    assert not (tmp_path / "checkpoint.pt").exists()


def test_a_finished_run_is_not_repeated(segmenter_run, segmenter_options, cytosemi):
    status, output = cytosemi("train", *segmenter_options, "--output_dir", segmenter_run)
    assert status == 0 and "already finished" in output


def test_changed_settings_or_data_overwrite_nothing(segmenter_run, segmenter_options, smears, cytosemi, tmp_path):
    before = {path: path.read_bytes() for path in segmenter_run.rglob("*") if path.is_file() and path.name != "lock"}
    status, output = cytosemi("train", *segmenter_options, "--output_dir", segmenter_run, "--views#zoom", "0.01")
    assert status == 1 and "views#zoom was" in output and "is now 0.01" in output

    changed = shutil.copytree(smears.parent, tmp_path / "changed")
    shutil.copy(changed / "masks/smear_003.png", changed / "masks/smear_000.png")
    options = [*segmenter_options[2:], "--dataset_dir", changed / "manifest.csv", "--output_dir", segmenter_run]
    status, output = cytosemi("train", *options)
    assert status == 1 and "the training data changed" in output
    assert all(path.read_bytes() == content for path, content in before.items())


def test_the_paper_preset_trains_through_three_stages_without_reading_test_rows(smears, cytosemi, tmp_path):
    data = shutil.copytree(smears.parent, tmp_path / "data")
    for row in find_samples(data / "manifest.csv"):
        if row.split == "test":
            row.image.write_bytes(b"unreadable")
            row.mask.unlink()
    options = ["--preset", "paper", "--minutes", "0.05", "--crop_size", "32", "--output_dir", tmp_path / "run"]
    status, output = cytosemi("train", "--dataset_dir", data / "manifest.csv", *options)
    assert status == 0, output
    _, (run,) = mlflow_runs(tmp_path / "run")
    assert {name for name in run.data.metrics if "/loss" in name} == {"supervised/loss", "reliable/loss", "full/loss"}
    network = json.loads((tmp_path / "run/model/model.json").read_text())["network"]
    assert (network["encoder"], network["widths"], network["attention"]) == (None, [32, 64, 128, 256, 512], "relu")


def test_training_goes_on_from_a_model(segmenter_run, smears, cytosemi, tmp_path):
    options = ["--init_from", segmenter_run, "--minutes", "0.01", "--learning_rate", "1e-5", "--preset", "supervised"]
    assert cytosemi("train", "--dataset_dir", smears, *options, "--output_dir", tmp_path)[0] == 0
    assert mlflow_runs(tmp_path)[1][0].data.metrics["val_mean_iou"] > 0.6


def test_a_failed_run_is_marked_failed(smears, cytosemi, tmp_path, monkeypatch):
    monkeypatch.setattr(StageHandler, "_label_and_rank", lambda _: 1 / 0)
    with pytest.raises(RuntimeError) as failure:
        cytosemi("train", "--dataset_dir", smears, "--minutes", "0.01", "--output_dir", tmp_path)
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    assert mlflow_runs(tmp_path)[1][0].info.status == "FAILED"


@pytest.mark.parametrize(
    "entry",
    [
        "sys.argv = ['', 'run', 'inference', '--config_file', CONFIG]; "
        "runpy.run_module('monai.bundle', run_name='__main__')",
        "from cytosemi.cli import main; main(['predict', '--model_dir', MODEL, '--dataset_dir', 'none'])",
        "import cytosemi; cytosemi.load(MODEL)",
    ],
    ids=["monai.bundle", "cytosemi", "python"],
)
def test_telemetry_is_off_on_every_entry_point(entry, segmenter_run, tmp_path):
    # MLflow switches telemetry off by itself under pytest and CI, so the child gets none of this environment.
    program = f"""
import runpy, sys
CONFIG, MODEL = {str(CONFIG_DIR / "inference.json")!r}, {str(segmenter_run)!r}
try:
    {entry}
except RuntimeError:
    pass
from mlflow.telemetry import client, utils
print("would be on:", not utils._IS_IN_CI_ENV_OR_TESTING, "client:", client.get_telemetry_client())
"""
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    result = subprocess.run(
        [sys.executable, "-c", program], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert "would be on: True client: None" in result.stdout, result.stderr


def test_a_monai_network_can_be_swapped_in(smears, bundle_command, tmp_path):
    network = "{'_target_':'UNet','spatial_dims':2,'in_channels':3,'out_channels':3,'channels':[4,8],'strides':[2]}"
    options = ["--network_def", network, "--validation#fit_crf", "false", "--minutes", "0.02", "--scale", "1"]
    command = bundle_command("training", "train.json", "--dataset_dir", smears, "--output_dir", tmp_path, *options)
    subprocess.run(command, check=True)
    assert "CRF candidates" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert load(tmp_path).predict(smears.parent / "images/smear_000.png").shape == (112, 112)


def test_the_run_writes_nothing_beside_its_folder(segmenter_run):
    assert list(segmenter_run.parents[1].iterdir()) == [segmenter_run.parent]
    assert list(segmenter_run.parent.iterdir()) == [segmenter_run]


def test_a_tracking_server_that_does_not_answer_is_named_before_training(smears, cytosemi, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        status, output = cytosemi("train", "--dataset_dir", smears, "--output_dir", tmp_path, "--tracking_uri", address)
    assert status == 1 and "MLflow cannot log to --tracking_uri" in output
    assert not (tmp_path / "mlflow.db").exists()
