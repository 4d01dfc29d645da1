"""Semi-supervised cytology segmentation and cell classification."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cytosemi.inference.predictor import Predictor

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
if "mlflow" in sys.modules:
    # MONAI imports MLflow, which makes its telemetry client at once. Asked again, it now discards the client.
    from mlflow.telemetry import set_telemetry_client

    set_telemetry_client()


def load(model_dir: str | Path | None = None, task: str | None = None, **options: Any) -> "Predictor":
    """Open a saved model, or with none the shipped one for `task`: "segment" or "classify".

    `options` are those of its inference config, such as `device` or `mpp`.
    """
    from cytosemi.inference.predictor import Predictor

    return Predictor(None if model_dir is None else Path(model_dir), task, options)
