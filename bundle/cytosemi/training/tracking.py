"""Logging a run to MLflow."""

import logging
import math
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from ignite.engine import Engine, Events

from cytosemi import ranks
from cytosemi.errors import InputError
from cytosemi.inference.saved_model import open_model
from cytosemi.integrations.mlflow_model import log_model
from cytosemi.training.history import History
from cytosemi.training.run_folder import RunFolder

_EXPERIMENT = "cytosemi"


class TrackingHandler:
    """Log the settings, each epoch's metrics, the report and the model.

    A resumed run goes on in the same MLflow run.
    MONAI's own handler leaves a failed run marked as running, and writes the next one into it.

    Args:
        run: The run's folder.
        history: The source of the metrics.
        tracking_uri: A tracking server. Left out, `mlflow.db` in the run's folder. `MLFLOW_TRACKING_URI` is not
            consulted: the report holds images, which must not leave the machine unasked.
    """

    def __init__(self, run: RunFolder, history: History, tracking_uri: str | None = None) -> None:
        self.run, self.history, self.tracking_uri = run, history, str(tracking_uri or "")
        self._run_id = ""

    def attach(self, engine: Engine) -> None:
        if not ranks.is_first():
            return
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._log_epochs)
        engine.add_event_handler(Events.COMPLETED, self._finish)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._fail)

    def _start(self) -> None:
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # the default waits minutes for a dead server
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        try:
            self._client = MlflowClient(self.tracking_uri or sqlite_uri(self.run.root / "mlflow.db"))
            self._run_id = self._reopen_run() or self._create_run()
        except Exception as error:  # each kind of store raises its own errors
            place = "--tracking_uri" if self.tracking_uri else str(self.run.root / "mlflow.db")
            reason = str(error).splitlines()[0][:200]
            raise InputError(f"MLflow cannot log to {place}: {reason}. Check it, or log elsewhere.") from error

    def _reopen_run(self) -> str | None:
        from mlflow.exceptions import MlflowException

        run_id = self.run.record.get("mlflow_run_id")
        try:
            if run_id:
                self._client.update_run(run_id, status="RUNNING")
        except MlflowException:  # it was logged to another store
            return None
        return run_id

    def _create_run(self) -> str:
        from mlflow.entities import Param

        if experiment := self._client.get_experiment_by_name(_EXPERIMENT):
            experiment_id = experiment.experiment_id
        else:
            artifacts = None if self.tracking_uri else (self.run.root / "mlruns").as_uri()
            experiment_id = self._client.create_experiment(_EXPERIMENT, artifacts)
        run_id = self._client.create_run(experiment_id, run_name=self.run.root.name).info.run_id
        self.run.update(mlflow_run_id=run_id)
        values = {name: str(value) for name, value in self.run.record["settings"].items()}
        parameters = [Param(_key(name), value[:500]) for name, value in values.items() if value[:1] not in ("@", "$")]
        self._client.log_batch(run_id, params=parameters)
        return run_id

    def _log_epochs(self) -> None:
        from mlflow.entities import Metric

        with self._outliving_the_server():
            stored = {metric.step for metric in self._client.get_metric_history(self._run_id, "loss")}
            metrics = [
                Metric(_key(prefix + name), value, int(time.time() * 1000), record["step"])
                for record in self.history.records
                if record["step"] not in stored
                for name, value in record["metrics"].items()
                if isinstance(value, int | float) and math.isfinite(value)
                for prefix in ("", f"{record['stage']}/")
            ]
            self._client.log_batch(self._run_id, metrics=metrics)

    def _finish(self) -> None:
        with self._outliving_the_server():
            self._client.log_artifact(self._run_id, str(self.run.root / "report.html"))
            log_model(self._client, self._run_id, open_model(self.run.root))
            self._client.set_terminated(self._run_id, "FINISHED")

    def _fail(self, error: BaseException) -> None:
        if self._run_id:
            with self._outliving_the_server():
                status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
                self._client.set_terminated(self._run_id, status)
        self.run.close()
        raise error  # with a handler attached, ignite would swallow it

    @contextmanager
    def _outliving_the_server(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a lost log must not cost the model
            print(f"warning: MLflow could not be reached ({type(error).__name__}); training goes on.", file=sys.stderr)


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix())}"


def _key(name: str) -> str:
    return re.sub(r"[^\w/ .-]", ".", name)
