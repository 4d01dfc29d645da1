"""A saved model as an MLflow model of the `python_function` flavour. It holds no code and no pickle."""

import json
import platform
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import cytosemi
from cytosemi.inference.saved_model import SavedModel

if TYPE_CHECKING:
    from mlflow import MlflowClient

_NAME = "model"
# MLflow passes on only the parameters that a signature names, and its class for one needs pandas.
_SIGNATURE = {
    "inputs": None,
    "outputs": None,
    "params": json.dumps([{"name": "mpp", "type": "double", "default": 0.0}]),
}


def log_model(client: "MlflowClient", run_id: str, model: SavedModel) -> None:
    """Make it `runs:/<run_id>/model`."""
    from mlflow.entities import LoggedModelOutput
    from mlflow.models import Model

    logged = client.create_logged_model(client.get_run(run_id).info.experiment_id, _NAME, run_id)
    flavour = {"loader_module": __name__, "data": _NAME, "python_version": platform.python_version()}
    facts = {"task": model.task, "class_names": model.description.get("class_names")}
    card = Model(_NAME, run_id, flavors={"python_function": flavour}, metadata=facts, model_id=logged.model_id)
    with tempfile.TemporaryDirectory() as folder:
        for name, path in model.named_files.items():
            (copy := Path(folder, _NAME, name)).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)
        Path(folder, "MLmodel").write_text(json.dumps(card.to_dict() | {"signature": _SIGNATURE}, indent=1))
        client.log_model_artifacts(logged.model_id, folder)
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])


class PyfuncModel:
    def __init__(self, model_dir: str) -> None:
        self.predictor = cytosemi.load(model_dir)

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> Any:
        """One result for one image. A list for a list, an (N, H, W, C) array, or a table with an `image` column."""
        mpp = (params or {}).get("mpp") or None
        if hasattr(model_input, "columns"):
            model_input = list(model_input["image"])
        if isinstance(model_input, list | tuple) or (isinstance(model_input, np.ndarray) and model_input.ndim == 4):
            return [self._predict(image, mpp) for image in model_input]
        return self._predict(model_input, mpp)

    def _predict(self, image: Any, mpp: float | None) -> Any:
        result = self.predictor.predict(image, mpp)
        return result if isinstance(result, np.ndarray) else asdict(result)


def _load_pyfunc(model_dir: str) -> PyfuncModel:
    """MLflow calls this by name."""
    return PyfuncModel(model_dir)
