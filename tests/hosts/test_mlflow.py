import os
import shutil
import signal

import mlflow
import numpy as np
import pytest
from PIL import Image

from cytosemi import load
from cytosemi.inference.saved_model import open_model
from cytosemi.integrations.mlflow_model import log_model
from cytosemi.training.history import History


@pytest.fixture(scope="module")
def server(serve, program):
    def command(port):
        options = "--host", "127.0.0.1", "--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///mlflow.db"
        return program("mlflow"), "server", *options

    with serve(command, "/health", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as (address, process):
        mlflow.set_tracking_uri(address)
        yield address, process


@pytest.fixture
def train(cytosemi, server, smears, tmp_path):
    options = "--dataset_dir", smears, "--minutes", 0.03, "--output_dir", tmp_path / "run", "--init_from", "shipped"
    return lambda: cytosemi(
        "train", *options, "--classes", "0=background,1=background,2=nucleus", "--tracking_uri", server[0]
    )


def test_a_run_logs_metrics_its_report_and_a_model_that_can_be_registered(train, field, tmp_path):
    assert train()[0] == 0
    client, expected = mlflow.MlflowClient(), load(tmp_path / "run").predict(field)
    (run,) = client.search_runs([client.get_experiment_by_name("cytosemi").experiment_id])
    assert run.info.status == "FINISHED" and "val_mean_iou" in run.data.metrics and run.data.params["seed"] == "0"
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(run.info.run_id)]
    shutil.rmtree(tmp_path / "run")
    version = mlflow.register_model(f"runs:/{run.info.run_id}/model", "nuclei").version
    for address in (f"runs:/{run.info.run_id}/model", f"models:/nuclei/{version}"):
        assert np.array_equal(mlflow.pyfunc.load_model(address).predict(str(field)), expected) and expected.any()


def logged(model):
    client = mlflow.MlflowClient()
    log_model(client, run_id := client.create_run("0").info.run_id, model)
    return mlflow.pyfunc.load_model(f"runs:/{run_id}/model")


def test_the_logged_model_and_python_give_the_same_mask(server, model, field, assert_same_mask):
    pyfunc, pixels = logged(open_model(model)), np.array(Image.open(field))
    for mask in (pyfunc.predict(pixels), *pyfunc.predict(np.stack([pixels] * 2)), load(model).predict(field)):
        assert_same_mask(mask)
    assert np.array_equal(pyfunc.predict(pixels, params={"mpp": 0.4}), load(model).predict(field, mpp=0.4))


def test_a_logged_classifier_gives_rows(server, cells):
    import pandas

    image = cells.parent / "images/cell_0000.png"
    (row,) = logged(open_model(None, "classify")).predict(pandas.DataFrame({"image": [str(image)]}))
    assert row["probabilities"] == pytest.approx(load(task="classify").predict(image).probabilities)


def test_training_outlives_the_server(train, server, field, tmp_path, monkeypatch):
    """This one is last, as it kills the server."""
    record = History._record

    def record_and_kill(history, engine):
        record(history, engine)
        if engine.state.epoch == 2:
            os.killpg(server[1].pid, signal.SIGKILL)

    monkeypatch.setattr(History, "_record", record_and_kill)
    status, output = train()
    assert status == 0 and "MLflow could not be reached" in output and load(tmp_path / "run").predict(field).any()
