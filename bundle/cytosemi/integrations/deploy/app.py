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
from cytosemi.inference.saved_model import find_models

OPTIONS_VARIABLE = "CYTOSEMI_OPTIONS"  # a packaged application is started with no arguments
_MODEL_OPTIONS = {"segment": "segmenter_dir", "classify": "classifier_dir"}


class CytosemiOperator(Operator):
    """Run the `cytosemi` command with `arguments`.

    Attributes:
        status: Its exit status. The SDK's executor would bury an error's message in its own log.
    """

    def __init__(self, fragment: Fragment, *args: Any, arguments: Sequence[str], **kwargs: Any) -> None:
        self.arguments, self.status = arguments, 1
        super().__init__(fragment, *args, **kwargs)

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        self.status = cli.main(self.arguments)


class CytosemiApp(Application):
    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__(argv=["cytosemi"])
        self.arguments = arguments

    def compose(self) -> None:
        self.operator = CytosemiOperator(self, CountCondition(self, 1), arguments=self.arguments, name="cytosemi")
        self.add_operator(self.operator)


def main(arguments: Sequence[str]) -> int:
    app = CytosemiApp(job_arguments([*shlex.split(os.environ.get(OPTIONS_VARIABLE, "")), *arguments]))
    app.run()
    return app.operator.status


def job_arguments(arguments: Sequence[str]) -> list[str]:
    """From the SDK's options and variables to those of the `cytosemi` command."""
    defaults, parser = RuntimeEnv(), argparse.ArgumentParser(f"python -m {__package__}", allow_abbrev=False)
    parser.description = "Screen a folder of cytology fields or slides, DICOM included."
    parser.epilog = "Other options are those of the job, such as --mpp."
    parser.add_argument("-i", "--input", type=Path, default=defaults.input, help="the fields or slides")
    parser.add_argument("-o", "--output", type=Path, default=defaults.output, help="where the results go")
    parser.add_argument("-m", "--model", type=Path, help="a folder of models; left out, the shipped ones")
    parser.add_argument("--job", choices=("screen", "predict"), default="screen")
    given, options = parser.parse_known_args(arguments)
    if given.model and not given.model.exists():
        raise InputError(f"{given.model} does not exist. Leave --model out for the shipped models.")
    paths = {"dataset_dir": given.input, "output_dir": given.output}
    paths |= _model_options(given.job, given.model or Path(defaults.model))
    return [given.job, *(f"--{name}={path}" for name, path in paths.items()), *options]


def _model_options(job: str, folder: Path) -> dict[str, Path]:
    """A wrong guess would screen with the wrong model, so none is made."""
    models = find_models(folder)
    options = {
        "model_dir" if job == "predict" else _MODEL_OPTIONS.get(model.task, ""): model.folder for model in models
    }
    has_other_files = not models and folder.exists() and (folder.is_file() or any(folder.iterdir()))
    if has_other_files or "" in options or len(options) < len(models):
        wanted = "one model" if job == "predict" else "a segmenter, a classifier, or one of each"
        raise InputError(f"{folder} must hold {wanted}, as whole folders; it holds {len(models)} models.")
    return options
