"""The app that MONAI Label loads."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.datastore import Datastore
from monailabel.tasks.activelearning.random import Random

from cytosemi.errors import InputError
from cytosemi.integrations.label.infer_tasks import CellTask, OutliningTask, SegmentationTask
from cytosemi.integrations.label.learning_tasks import Suggestions, Trainer, study_of
from cytosemi.integrations.label.submitted import Study
from cytosemi.integrations.label.workspace import Workspace

_MODEL_NAMES = {"segment": "segmentation", "classify": "cells"}


class CytosemiApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.workspace = Workspace(Path(app_dir), json.loads(conf["models"]), json.loads(conf["options"]))
        description = "Semi-supervised cytology. For research, not diagnosis."
        super().__init__(app_dir, studies, conf, "cytosemi", description, version("cytosemi"))

    def init_infers(self) -> dict[str, OutliningTask]:
        return {"segmentation": SegmentationTask(self.workspace), "cells": CellTask(self.workspace)}

    def init_trainers(self) -> dict[str, Trainer]:
        return {_MODEL_NAMES[task]: Trainer(self.workspace, task) for task in self.workspace.starts}

    def init_strategies(self) -> dict[str, Any]:
        return {"suggested": Suggestions(self.workspace), "random": Random()}

    def infer(self, request: dict[str, Any], datastore: Datastore | None = None) -> dict[str, Any]:
        self._look_up(request, datastore)
        return super().infer(request, datastore)

    def infer_wsi(self, request: dict[str, Any], datastore: Datastore | None = None) -> dict[str, Any]:
        """The stock method cuts tiles that do not overlap, and divides by the number of GPUs."""
        task, study = self._look_up(request, datastore)
        return task.annotate(study, request)

    def _look_up(self, request: dict[str, Any], datastore: Datastore | None) -> tuple[OutliningTask, Study]:
        if request["model"] not in self._infers:
            raise InputError(f"There is no model '{request['model']}'. Ask for {' or '.join(self._infers)}.")
        path = Path(request["image"])
        is_upload = path.is_absolute() and path.is_file()
        study = Study("The image", path) if is_upload else study_of(datastore or self.datastore(), request["image"])
        return self._infers[request["model"]], study
