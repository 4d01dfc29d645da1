"""The `cytosemi` command: a front to the bundle's configs, with the same option names."""

import argparse
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from cytosemi import ranks
from cytosemi.errors import InputError
from cytosemi.jobs.configs import CONFIG_DIR, config_file, read_config
from cytosemi.jobs.options import read_value, typed_options, unknown_option
from cytosemi.jobs.startup import input_error_in, report_fault
from cytosemi.jobs.workflow import run_job

_COMMANDS = {
    "train": "Train a model from a few labels and many unlabelled images",
    "predict": "Apply a model to images",
    "evaluate": "Score a model against true labels",
    "screen": "Find, measure, classify and rank the cells of slides or fields",
    "collect": "Make a training set of what a person corrected or outlined on slides",
    "check": "List every problem of a data set, and show how its masks were read",
    "export": "Turn a model into a standard MONAI bundle, with TorchScript and ONNX",
    "label": "Set up and start a MONAI Label server on this machine, for QuPath and DSA",
}
_CHECK_OPTIONS = ("dataset_dir", "output_dir", "group_pattern", "classes", "annotation", "channels", "plane")
_PRESETS = {
    "segment": {"paper": "paper_ru3s.json", "supervised": "supervised.json"},
    "classify": {"paper": "paper_vote.json", "supervised": "supervised_classifier.json"},
    "enhance": {},
}
_FRONT_OPTIONS = {
    "preset": "paper (the method as published) or supervised (no unlabelled images)",
    "task": "segment, classify or enhance, where neither the model nor the data tells",
}
_COLLECT_HELP = {
    "dataset_dir": "the results of screening; or slides, each beside the GeoJSON of its outlined regions",
    "output_dir": "where the training set goes (default: runs/collect)",
    "task": "classify (corrections) or segment (outlined regions), for a folder that holds both",
    "most_unlabelled": "how many unlabelled cells (default: 10000) or fields (default: 40) to add",
    "mpp": "for outlined slides: µm per pixel, where a file does not say",
    "force_mpp": "let mpp overrule what files say",
    "channels": "for outlined slides: up to three channels of a many-channel image",
    "plane": "for outlined slides: the plane of a stack, from 0",
}
_EXPORT_HELP = {
    "model_dir": "the model/ folder that training wrote; left out, a shipped model",
    "output_dir": "the bundle's folder (default: runs/export)",
    "task": "segment or classify: which shipped model",
}
_LABEL_HELP = {
    "dataset_dir": "a folder of fields or slides; the server keeps the submitted labels there",
    "output_dir": "where the models that it trains go (default: runs/label)",
    "port": "on 127.0.0.1 (default: 8000)",
}
_LABEL_SCREENING_OPTIONS = (
    *("segmenter_dir", "classifier_dir", "mpp", "force_mpp", "segmenter_mpp", "classifier_mpp"),
    *("normal_classes", "ignored_classes", "channels", "plane", "device"),
)
# The commands that are no config of their own. Each is imported only when it is run.
_FUNCTIONS = {
    "check": "cytosemi.jobs.check:run_check",
    "collect": "cytosemi.jobs.collect:run_collect",
    "export": "cytosemi.integrations.export:run_export",
    "label": "cytosemi.integrations.label.launch:run_label",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if not arguments or arguments[0] not in _COMMANDS or {"-h", "--help"} & set(arguments):
        _help_parser().parse_args(arguments or ["--help"])  # prints and exits
    try:
        _run(arguments[0], _read_options(arguments[0], arguments[1:]))
    except BaseException as error:
        if not (input_error_in(error) or isinstance(error, KeyboardInterrupt)):
            raise
        report_fault(type(error), error, None)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _read_options(command: str, arguments: list[str]) -> dict[str, Any]:
    for before, argument in zip(["=", *arguments], arguments, strict=False):
        if not argument.startswith("--") and (not before.startswith("--") or "=" in before):
            raise InputError(f"'{argument}' follows no option. Write it as in: cytosemi {command} --dataset_dir PATH")
    return {name: read_value(name, text) for name, text in typed_options(arguments).items()}


def _run(command: str, options: dict[str, Any]) -> None:
    if command in _FUNCTIONS:
        _refuse_unknown(options, list(_option_help(command)))
        resolve_name(_FUNCTIONS[command])(**options)
        return
    anywhere = [key for task in _PRESETS for key in read_config(config_file(command, task))]
    _refuse_unknown(options, [*anywhere, *_FRONT_OPTIONS])  # first, as a mistyped --model_dir would hide the task
    task = "segment" if command == "screen" else _task(command, options)
    overlays = []
    if command == "train" and (preset := options.pop("preset", None)):
        if preset not in _PRESETS[task]:
            raise InputError(
                f"--preset takes {' or '.join(_PRESETS[task]) or 'nothing for an enhancer'}, not '{preset}'."
            )
        overlays.append(str(CONFIG_DIR / _PRESETS[task][preset]))
    if command == "train" and task != "enhance" and ranks.count() > 1:
        overlays.append(str(CONFIG_DIR / "multi_gpu_train.json"))
    _refuse_unknown(options, list(read_config(config_file(command, task))))
    run_job(command, task, options, overlays)


def _task(command: str, options: dict[str, Any]) -> str:
    """The model tells the task, or else the data does."""
    from cytosemi.data.check import guess_task
    from cytosemi.data.samples import find_samples
    from cytosemi.inference.saved_model import means_shipped, open_model

    if task := options.pop("task", None):
        if task not in _PRESETS:
            raise InputError(f"--task takes {' or '.join(_PRESETS)}, not '{task}'.")
        if command != "train":
            open_model(options.get("model_dir"), task)
        return task
    if not means_shipped(model_dir := options.get("init_from" if command == "train" else "model_dir")):
        return open_model(model_dir).task
    if "dataset_dir" in options:
        samples = find_samples(options["dataset_dir"])
        # Sub-folders of images to predict on need not be classes, and a model to train on from may be told one alone.
        if command == "train" and model_dir and not any(sample.mask for sample in samples):
            return "classify" if any(sample.label for sample in samples) else "segment"
        return "segment" if command == "predict" else guess_task(samples)
    return "segment"


def _refuse_unknown(options: dict[str, Any], known: Sequence[str]) -> None:
    for name in options:
        if (key := name.replace("::", "#").split("#")[0]) not in known:
            raise unknown_option(key, known)


def _help_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cytosemi", description="Semi-supervised cytology on a CPU.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command, purpose in _COMMANDS.items():
        subparser = commands.add_parser(command, help=purpose, description=purpose, usage="%(prog)s [--option value]")
        for name, text in _option_help(command).items():
            subparser.add_argument(f"--{name}", metavar="", help=text)
    return parser


def _option_help(command: str) -> dict[str, str]:
    if command == "label":
        return _LABEL_HELP | {name: read_config("screen.json")["help"][name] for name in _LABEL_SCREENING_OPTIONS}
    return {"collect": _COLLECT_HELP, "export": _EXPORT_HELP}.get(command) or _config_help(command)


def _config_help(command: str) -> dict[str, str]:
    config, other = (
        read_config(config_file(command.replace("check", "train"), task)) for task in ("segment", "classify")
    )
    front = {"train": list(_FRONT_OPTIONS), "predict": ["task"], "evaluate": ["task"]}.get(command, [])
    described = config["help"] | {name: _FRONT_OPTIONS[name] for name in front}
    described |= {name: text for name, text in other["help"].items() if name not in described}
    defaults = other | config | ({"output_dir": "runs/check"} if command == "check" else {})
    return {
        name: described[name] + ("" if defaults.get(name) is None else f" (default: {defaults[name]})")
        for name in (_CHECK_OPTIONS if command == "check" else described)
    }
