"""Running the shipped configs from Python, as the command and the hosts do."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cytosemi.jobs.configs import config_file
from cytosemi.jobs.options import refuse_unknown_options, refuse_wrong_values

if TYPE_CHECKING:
    from monai.bundle import ConfigParser


def run_job(command: str, task: str, options: Mapping[str, Any], overlays: Sequence[str] = ()) -> None:
    from monai.bundle import ConfigWorkflow  # takes seconds, so it waits until the options are known to be right

    logging.getLogger("monai.bundle.workflows").setLevel(logging.WARNING)
    files, kind = [config_file(command, task), *overlays], "train" if command == "train" else "infer"
    with warnings.catch_warnings(action="ignore"):  # MONAI warns of overlays that replace a key, as they are meant to
        workflow = ConfigWorkflow(files, workflow_type=kind, **options)
    workflow.initialize()
    workflow.run()


def job_components(command: str, task: str, options: Mapping[str, Any]) -> "ConfigParser":
    """A job's config, from which to take components without running it."""
    from monai.bundle import ConfigParser

    parser = ConfigParser()
    parser.read_config(config_file(command, task))
    parser.update(dict(options))
    parser.parse()
    refuse_unknown_options(parser)
    refuse_wrong_values(parser)
    return parser
