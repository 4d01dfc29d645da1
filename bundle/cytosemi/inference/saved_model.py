"""The `model/` folder: a JSON description and plain tensors, from which prediction needs nothing else."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc import locate
from typing import TYPE_CHECKING, Any

from cytosemi.data.text import find_name
from cytosemi.errors import InputError
from cytosemi.jobs.configs import MODEL_DIR
from cytosemi.outputs import OutputFolder

if TYPE_CHECKING:
    import torch
    from torch import nn

FORMAT_VERSION = 3  # 2 is the same, but has no enlarging members or integer ranges; 1 no enhancers either
MODEL_FILES = _WEIGHTS, _DESCRIPTION = "weights.safetensors", "model.json"
_TASK_NAMES = {"segment": "a segmenter", "classify": "a classifier", "enhance": "an enhancer"}
_ENHANCER = "enhancer"
EXPORTED = "models"  # the model's folder in an exported bundle
SHIPPED = "shipped"  # in place of a folder
_SHIPPED_FOLDERS = {"segment": MODEL_DIR / "nuclei", "classify": MODEL_DIR / "bethesda"}


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    description: dict[str, Any]

    @property
    def task(self) -> str:
        return self.description["task"]

    @property
    def class_names(self) -> list[str]:
        return self.description["class_names"]

    @property
    def files(self) -> list[Path]:
        return list(self.named_files.values())

    @property
    def named_files(self) -> dict[str, Path]:
        """By their places in the folder."""
        inner = [f"{_ENHANCER}/{name}" for name in MODEL_FILES if self.description.get("is_enhanced")]
        return {name: self.folder / name for name in (*MODEL_FILES, *inner)}

    @property
    def nucleus_index(self) -> int | None:
        """A segmenter's lone foreground class is the nucleus; among several, it is the one so named."""
        return 1 if len(self.class_names) == 2 else find_name(self.class_names, "nucleus", "nuclei")

    @property
    def enhancer(self) -> "SavedModel | None":
        """The one that a segmenter was trained behind."""
        return open_model(self.folder / _ENHANCER, "enhance") if self.description.get("is_enhanced") else None

    @property
    def option(self) -> str:
        """What to type for this model."""
        return SHIPPED if self.folder.resolve() == _SHIPPED_FOLDERS.get(self.task) else str(self.folder.resolve())

    def scale(self, given: float | None, role: str) -> float:
        """µm per pixel of the training images. The option `<role>_mpp` fills in where the model has none."""
        recorded = self.description["plan"]["mpp"]
        if not (recorded or given):
            raise InputError(
                f"The {role} in {self.folder} was trained without a scale, which screening needs. "
                f"Give the µm per pixel of its training images as --{role}_mpp."
            )
        if recorded and given and not math.isclose(recorded, given, rel_tol=0.05):
            raise InputError(f"The {role} records {recorded:g} µm per pixel, not {given:g}. Leave --{role}_mpp out.")
        return float(recorded or given or 0)

    def trained_network(self, device: "torch.device") -> "nn.Module":
        from cytosemi.training.devices import place_network

        return place_network(self.build_network(), device, self)

    def build_network(self) -> "nn.Module":
        """The network in evaluation mode, without its weights."""
        import torch

        arguments = dict(self.description["network"])
        name = arguments.pop("_target_")
        # A model is data that people pass around, so it may name a network but no other code.
        network_class = locate(name) if name.startswith(("cytosemi.networks.", "monai.networks.nets.")) else None
        if not (isinstance(network_class, type) and issubclass(network_class, torch.nn.Module)):
            raise InputError(f"{self.folder} asks for '{name}', which is no network of cytosemi or MONAI.")
        if "pretrained" in arguments:
            arguments["pretrained"] = False
        return network_class(**arguments).eval()

    def load_weights(self, network: "nn.Module") -> "nn.Module":
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        try:
            network.load_state_dict(load_file(self.folder / _WEIGHTS))
        except (OSError, SafetensorError) as error:
            raise InputError(f"{self.folder / _WEIGHTS} is missing or damaged. Copy the whole folder again.") from error
        except RuntimeError as error:
            raise InputError(
                f"The weights in {self.folder} do not fit this network. Use the preset that they were trained with."
            ) from error
        return network


def open_model(model_dir: Path | str | None, task: str | Sequence[str] | None = None) -> SavedModel:
    """Read the description of the model in `model_dir`, which may also be the run that made it, or an export.

    None, or `shipped` where no model has that name, is the shipped model of the task.
    """
    tasks = [task] if isinstance(task, str) else task or list(_TASK_NAMES)
    folder = Path(model_dir or SHIPPED)
    if means_shipped(model_dir):
        if tasks[0] not in _SHIPPED_FOLDERS:
            raise InputError("No enhancer is shipped: it learns from your own images. Give a trained one's folder.")
        folder = _SHIPPED_FOLDERS[tasks[0]]
    folder = next(
        (folder / inner for inner in ("model", EXPORTED) if (folder / inner / _DESCRIPTION).is_file()), folder
    )
    try:
        description = json.loads((folder / _DESCRIPTION).read_text(encoding="utf-8"))
        version, found_task = description["format_version"], description["task"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} has no readable {_DESCRIPTION}. Give the model/ folder of a finished run."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} was saved by a newer cytosemi (format {version}). Upgrade to open it.")
    if found_task not in tasks:
        raise InputError(f"{folder} holds {_TASK_NAMES[found_task]}, but this job needs {_TASK_NAMES[tasks[0]]}.")
    return SavedModel(folder, description)


def find_models(folder: Path) -> list[SavedModel]:
    """Those at any depth, but for the enhancers inside segmenters."""
    folders = [path.parent for path in sorted(folder.rglob(_DESCRIPTION))]
    return [open_model(each) for each in folders if each.name != _ENHANCER or each.parent not in folders]


def means_shipped(model_dir: Path | str | None) -> bool:
    is_own = any((Path(SHIPPED) / inner / _DESCRIPTION).is_file() for inner in ("", "model"))
    return model_dir is None or (str(model_dir) == SHIPPED and not is_own)


def training_enhancer(enhancer_dir: Path | None, start: SavedModel | None) -> SavedModel | None:
    """The enhancer given, or else that of the segmenter to train on from, whose network is used to it."""
    return open_model(enhancer_dir, "enhance") if enhancer_dir else start and start.enhancer


def paired_classifier(classifier_dir: Path | None, segmenter: SavedModel) -> SavedModel | None:
    """A user's own segmenter may be for another specimen, whose cells must not get Bethesda classes unasked."""
    if str(classifier_dir).lower() == "none" and classifier_dir is not None and not Path(classifier_dir).exists():
        return None
    if classifier_dir is None and segmenter.option != SHIPPED:
        print("note: Nuclei are measured but not classified. For classes, give --classifier_dir.", file=sys.stderr)
        return None
    return open_model(classifier_dir, "classify")


def save_model(
    outputs: OutputFolder, network: "nn.Module", description: Mapping[str, Any], enhancer: SavedModel | None = None
) -> None:
    """Write `model/`. The description goes last, so a folder that has one is whole."""
    from safetensors.torch import save

    if enhancer:
        for path in enhancer.files:
            outputs.write_bytes(f"model/{_ENHANCER}/{path.name}", path.read_bytes())
        description = {**description, "is_enhanced": True}
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    outputs.write_bytes(f"model/{_WEIGHTS}", save(weights))
    text = json.dumps({"format_version": FORMAT_VERSION, **description}, indent=1, ensure_ascii=False)
    outputs.write_text(f"model/{_DESCRIPTION}", text)
