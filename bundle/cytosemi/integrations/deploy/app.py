"""An App SDK application whose one operator runs the screening config on a folder."""

import argparse
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Fragment, Operator, RuntimeEnv

from cytosemi import cli
from cytosemi.errors import InputError
from cytosemi.inference.saved_model import SavedModel, find_models

OPTIONS_VARIABLE = "CYTOSEMI_OPTIONS"  # a packaged application is started with no arguments
_MODEL_OPTIONS = {"segment": "segmenter_dir", "classify": "classifier_dir"}


class CytosemiOperator(Operator):
    """Run `cytosemi screen` or `predict` with `options`, on the SDK's input, output and model folders.

    Attributes:
        status: The command's exit status. The SDK's executor would bury an error's message in its own log.
    """

    def __init__(
        self, fragment: Fragment, *args: Any, job: str, folders: Sequence[Path], options: Sequence[str], **kwargs: Any
    ) -> None:
        inputs, outputs, models = folders
        found = find_models(models) if models.exists() else []
        chosen = [f"--{name}={model.folder}" for name, model in _model_options(job, models, found).items()]
        self.arguments, self.status = [job, f"--dataset_dir={inputs}", f"--output_dir={outputs}", *chosen, *options], 1
        super().__init__(fragment, *args, **kwargs)

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        self.status = cli.main(self.arguments)


class CytosemiApp(Application):
    """Screens a folder of cytology fields or slides, DICOM included."""

    def __init__(self, arguments: Sequence[str]) -> None:
        defaults = RuntimeEnv()
        parser = argparse.ArgumentParser("python -m cytosemi.integrations.deploy", allow_abbrev=False)
        parser.description, parser.epilog = self.__doc__, "Other options are those of the job, such as --mpp."
        parser.add_argument("-i", "--input", type=Path, default=defaults.input, help="the fields or slides")
        parser.add_argument("-o", "--output", type=Path, default=defaults.output, help="where the results go")
        parser.add_argument("-m", "--model", type=Path, help="a folder of models; left out, the shipped ones")
        parser.add_argument("--job", choices=("screen", "predict"), default="screen")
        self.given, self.options = parser.parse_known_args(
            [*shlex.split(os.environ.get(OPTIONS_VARIABLE, "")), *arguments]
        )
        if self.given.model and not self.given.model.exists():
            raise InputError(f"{self.given.model} does not exist. Leave --model out for the shipped models.")
        self.folders = self.given.input, self.given.output, self.given.model or Path(defaults.model)
        super().__init__(argv=[parser.prog])

    def compose(self) -> None:
        once, job = CountCondition(self, 1), self.given.job
        self.operator = CytosemiOperator(self, once, job=job, folders=self.folders, options=self.options, name=job)
        self.add_operator(self.operator)


def main(arguments: Sequence[str]) -> int:
    app = CytosemiApp(arguments)
    app.run()
    return app.operator.status


def _model_options(job: str, folder: Path, models: list[SavedModel]) -> dict[str, SavedModel]:
    """A wrong guess would screen with the wrong model, so none is made."""
    options = {"model_dir" if job == "predict" else _MODEL_OPTIONS.get(model.task, ""): model for model in models}
    has_other_files = not models and folder.exists() and (folder.is_file() or any(folder.iterdir()))
    if has_other_files or "" in options or len(options) < len(models):
        wanted = "one model" if job == "predict" else "a segmenter, a classifier, or one of each"
        raise InputError(f"{folder} must hold {wanted}, as whole folders; it holds {len(models)} models.")
    return options
