"""Where the shipped configs are, and what the config that is running now holds."""

import inspect
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monai.bundle import ConfigParser

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs and models inside the package; a checkout has them at its root.
_ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1]
CONFIG_DIR, MODEL_DIR = _ROOT / "configs", _ROOT / "models"
LICENCE_FILE = _ROOT / "LICENSE"
_NOT_SETTINGS: tuple[str, ...] = (
    "_meta_",
    "help",
    "bundle_root",
    "dataset_dir",
    "output_dir",
    "init_from",
    "device",
    "tracking_uri",
)
_NOT_SETTINGS += ("enhancer_dir",)
_CONFIG_STEMS = {"train": "train", "predict": "inference", "evaluate": "evaluate"}


def config_file(command: str, task: str) -> str:
    """The config behind a `cytosemi` command."""
    if command == "screen":
        return str(CONFIG_DIR / "screen.json")
    ending = "_classifier" if task == "classify" else "_enhancer" if (command, task) == ("train", "enhance") else ""
    return str(CONFIG_DIR / f"{_CONFIG_STEMS[command]}{ending}.json")


def read_config(name: str) -> dict[str, Any]:
    return json.loads((CONFIG_DIR / name).read_text(encoding="utf-8"))


def running_parser() -> "ConfigParser":
    """The parser that is building the caller. MONAI gives components no handle on it, but it is on the stack."""
    from monai.bundle import ConfigParser

    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(owner := frame.f_locals.get("self"), ConfigParser):
            return owner
        frame = frame.f_back
    raise RuntimeError("This component works only inside a bundle config.")


def describe(component: str) -> dict[str, Any]:
    """A component's config with its references resolved, so that it can be built again. Require it first."""
    parser = running_parser()
    item: Any = parser.ref_resolver.get_item(component)
    return {"_target_": item.resolve_module_name(), **item.resolve_args()}


def settings() -> dict[str, Any]:
    """All of the running config that shapes its result, overrides included, as `key#key` → value."""
    config = running_parser().get()
    return _flatten({key: value for key, value in config.items() if key not in _NOT_SETTINGS}, "")


def _flatten(value: Any, prefix: str) -> dict[str, Any]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {prefix.rstrip("#"): value}
    return {name: leaf for key, item in value.items() for name, leaf in _flatten(item, f"{prefix}{key}#").items()}
