"""The `model/` folder: a JSON description and plain tensors, from which prediction needs nothing else."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pydoc import locate
from typing import TYPE_CHECKING, Any

from cytosemi.errors import InputError
from cytosemi.outputs import OutputFolder

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 1
MODEL_FILES = _WEIGHTS, _DESCRIPTION = "weights.safetensors", "model.json"
_TASK_NAMES = {"segment": "a segmenter", "classify": "a classifier"}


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
        return [self.folder / name for name in MODEL_FILES]

    def build_network(self) -> "nn.Module":
        """The trained network, on the CPU and in evaluation mode."""
        import torch

        arguments = dict(self.description["network"])
        name = arguments.pop("_target_")
        # A model is data that people pass around, so it may name a network but no other code.
        network_class = locate(name) if name.startswith(("cytosemi.networks.", "monai.networks.nets.")) else None
        if not (isinstance(network_class, type) and issubclass(network_class, torch.nn.Module)):
            raise InputError(f"{self.folder} asks for '{name}', which is no network of cytosemi or MONAI.")
        if "pretrained" in arguments:
            arguments["pretrained"] = False
        return self.load_weights(network_class(**arguments)).eval()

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


def open_model(model_dir: Path | str | None, task: str | None = None) -> SavedModel:
    """Read the description of the model in `model_dir`, which may also be the folder of the run that made it."""
    if model_dir is None:
        raise InputError("Give --model_dir: the model/ folder that training wrote.")
    folder = Path(model_dir)
    if (folder / "model" / _DESCRIPTION).is_file():
        folder /= "model"
    try:
        description = json.loads((folder / _DESCRIPTION).read_text(encoding="utf-8"))
        version, found_task = description["format_version"], description["task"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} has no readable {_DESCRIPTION}. Give the model/ folder of a finished run."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} was saved by a newer cytosemi (format {version}). Upgrade to open it.")
    if task is not None and found_task != task:
        raise InputError(f"{folder} holds {_TASK_NAMES[found_task]}, but this job needs {_TASK_NAMES[task]}.")
    return SavedModel(folder, description)


def save_model(outputs: OutputFolder, network: "nn.Module", description: Mapping[str, Any]) -> None:
    """Write `model/`. The description goes last, so a folder that has one is whole."""
    from safetensors.torch import save

    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    outputs.write_bytes(f"model/{_WEIGHTS}", save(weights))
    text = json.dumps({"format_version": FORMAT_VERSION, **description}, indent=1, ensure_ascii=False)
    outputs.write_text(f"model/{_DESCRIPTION}", text)
