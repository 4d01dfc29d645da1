"""Letting a run of an earlier format go on with the defaults that it was started with."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from cytosemi import ranks
from cytosemi.jobs.configs import read_config

if TYPE_CHECKING:
    from monai.bundle import ConfigParser

RUN_RECORD = "run.json"
_CONFIG, _LAST_FORMAT_WITH_RESNET = "train_classifier.json", 2
_RESNET = {"name": "resnet18.a1_in1k", "level": 3, "frozen": ["conv1", "bn1", "layer1"], "learning_rate": 0.002}


def restore_earlier_defaults(parser: "ConfigParser") -> None:
    """Up to format 2, a classifier's second member was a ResNet."""
    config = parser.get()
    if config["config_name"] != _CONFIG or config["members"] != read_config(_CONFIG)["members"]:
        return
    record = Path(parser.get_parsed_content("output_dir")) / RUN_RECORD
    if ranks.on_first(lambda: record.is_file() and _format_of(record) <= _LAST_FORMAT_WITH_RESNET):
        parser["members#1"] = dict(_RESNET)
        parser.parse(reset=True)


def _format_of(record: Path) -> float:
    try:
        return json.loads(record.read_bytes())["format_version"]
    except (ValueError, KeyError, TypeError):  # some other program's file, which the run folder refuses by name
        return float("inf")
