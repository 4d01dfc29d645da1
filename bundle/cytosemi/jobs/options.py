"""Options as the user typed them. Left alone, MONAI ignores a mistyped name and Fire rewrites some values."""

import difflib
import inspect
import json
import os
import re
from collections import UserString
from collections.abc import Iterable, Sequence
from pathlib import Path
from pydoc import locate
from typing import TYPE_CHECKING, Any

from fire.parser import DefaultParseValue

from cytosemi.errors import InputError
from cytosemi.jobs.configs import read_config

if TYPE_CHECKING:
    from monai.bundle import ConfigParser

PATH_OPTIONS = (
    "dataset_dir",
    "output_dir",
    "model_dir",
    "init_from",
    "segmenter_dir",
    "classifier_dir",
    "enhancer_dir",
)
TEXT_OPTIONS = ("split", "group_pattern", "tracking_uri", "normal_classes", "ignored_classes", "reference_class")
_JSON_WORDS = {"true": True, "false": False, "null": None}  # Fire leaves these as text, and the text "false" is true
_POSITIVE = ("minutes", "mpp", "segmenter_mpp", "classifier_mpp", "sure")
_VIEW_COUNTS = ("turns", "mirrors")
_COUNTS = ("seed", "min_cells", "most_unlabelled")
_SWITCHES = ("force_mpp", "ploidy", "instances", "int8")
_ADDED_BY_MONAI = {"_meta_", "imports", "finalize"}


def typed_options(arguments: Sequence[str]) -> dict[str, str]:
    """The raw text of each `--name value` and `--name=value`. A name with no value is a switch."""
    options = {}
    for argument, following in zip(arguments, [*arguments[1:], "--"], strict=False):
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            options[name.replace("-", "_")] = value if equals else "True" if following.startswith("--") else following
    return options


def unknown_option(name: str, known: Iterable[str]) -> InputError:
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    cure = f"Did you mean --{nearest[0]}?" if nearest else "`cytosemi COMMAND --help` lists the options."
    return InputError(f"There is no option --{name}. {cure}")


def refuse_unknown_options(parser: "ConfigParser") -> None:
    """Refuse a new top-level key that nothing refers to, and an argument that its component does not take."""
    from monai.bundle import ConfigComponent

    config = parser.get()
    body = json.dumps({key: value for key, value in config.items() if key not in PATH_OPTIONS}, default=str)
    used = set(re.findall(r"@(\w+)", body))
    known = used | set(read_config(config["config_name"])) | _ADDED_BY_MONAI
    for key in config:
        if key not in known:
            raise unknown_option(key, known)
    for item in parser.ref_resolver.items.values():
        if isinstance(item, ConfigComponent):
            _refuse_unknown_arguments(item.get_id().replace("::", "#"), item.resolve_module_name(), item.resolve_args())


def _refuse_unknown_arguments(component: str, target_name: Any, arguments: Iterable[str]) -> None:
    target = locate(target_name) if isinstance(target_name, str) else target_name
    if not callable(target):
        raise InputError(f"--{component}#_target_ names '{target_name}', which cannot be imported. Check its spelling.")
    parameters = inspect.signature(target).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in arguments:
            if name not in parameters:
                raise unknown_option(f"{component}#{name}", [f"{component}#{known}" for known in parameters])


def read_value(name: str, text: str) -> Any:
    """An option's value, in a form that MONAI leaves alone: in a plain string it turns every `#` into `::`."""
    if name in (*PATH_OPTIONS, *TEXT_OPTIONS):
        if text in ("", "True"):
            raise InputError(f"--{name} needs a value.")
        return Path(text).expanduser() if name in PATH_OPTIONS else UserString(text)
    value = _JSON_WORDS.get(text, DefaultParseValue(text))
    return UserString(text) if name == "classes" and isinstance(value, str) else value


def restore_text(parser: "ConfigParser", typed: dict[str, str]) -> None:
    """Put back what Fire read as a number, a tuple or a comment, and make the path options paths."""
    config = parser.get()
    # A path from a config file or from Python has been through MONAI already.
    given = {name: config[name].replace("::", "#") for name in PATH_OPTIONS if isinstance(config.get(name), str)}
    for name, text in (given | typed).items():
        is_config_syntax = text.startswith(("@", "$")) and not os.path.lexists(text)
        needs_care = name in (*PATH_OPTIONS, *TEXT_OPTIONS, "classes") or text in _JSON_WORDS
        if needs_care and name in parser and not is_config_syntax:
            parser[name] = read_value(name, text)


def refuse_wrong_values(parser: "ConfigParser") -> None:
    """Check the numbers and switches that users set most, before any work is done."""
    for name in (*_POSITIVE, *_COUNTS, *_VIEW_COUNTS, *_SWITCHES):
        if name in parser.get():
            refuse_wrong_value(name, parser.get_parsed_content(name))


def refuse_wrong_value(name: str, value: Any) -> None:
    if value is None and name not in ("minutes", "seed"):
        return
    if name in _SWITCHES:
        is_right, wanted = value in (True, False), "true or false"
    elif name in _COUNTS:
        is_right, wanted = type(value) is int and value >= 0, "a whole number, 0 or more"
    elif name in _VIEW_COUNTS:
        is_right, wanted = type(value) is int and 1 <= value <= 4, "1, 2, 3 or 4"
    else:
        is_right = type(value) in (int, float) and value > 0
        wanted = "a number above 0" + (", in µm per pixel" if name.endswith("mpp") else "")
    if not is_right:
        raise InputError(f"--{name} must be {wanted}, not {value!r}.")
