"""`cytosemi export`: a saved model as a MONAI bundle in the model zoo's layout."""

import io
import json
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from monai.data import save_net_with_metadata
from torch import nn

from cytosemi.inference.saved_model import EXPORTED, SavedModel, open_model
from cytosemi.integrations.export_docs import bundle_metadata, bundle_readme
from cytosemi.jobs.configs import CONFIG_DIR, LICENCE_FILE, config_file, read_config
from cytosemi.networks.onnx_graph import example_inputs, onnx_graph
from cytosemi.outputs import OutputFolder


def run_export(model_dir: Path | None = None, output_dir: Path = Path("runs/export"), task: str | None = None) -> None:
    model = open_model(model_dir, task)
    network = model.load_weights(model.build_network())
    config, metadata = json.dumps(bundle_config(model), indent=4), bundle_metadata(model, version("cytosemi"))
    is_classifier, weights = model.task == "classify", io.BytesIO()
    torch.save(network.state_dict(), weights)
    files = {
        "LICENSE": LICENCE_FILE.read_bytes(),
        "docs/README.md": bundle_readme(model).encode(),
        "configs/inference.json": config.encode(),
        "configs/metadata.json": json.dumps(metadata, indent=4).encode(),
        "configs/logging.conf": (CONFIG_DIR / "logging.conf").read_bytes(),
        f"{EXPORTED}/model.pt": weights.getvalue(),
        f"{EXPORTED}/model.ts": _torchscript(network, example_inputs(is_classifier), metadata, config),
        f"{EXPORTED}/model.onnx": onnx_graph(network, is_classifier),
        **{f"{EXPORTED}/{name}": path.read_bytes() for name, path in model.named_files.items()},
    }
    with OutputFolder(output_dir) as outputs:
        outputs.claim(files)
        for name, content in files.items():
            outputs.write_bytes(name, content)
    print(f"The bundle is in {outputs.root}")


def bundle_config(model: SavedModel) -> dict[str, Any]:
    """The task's own inference config, tied to this model. The keys that hosts look up lead to adapters around it."""
    config, hosts = read_config(config_file("predict", model.task)), read_config("export.json")
    config["own_preprocessing"] = config["preprocessing"]
    config["own_inferer"] = config["enhancing_inferer" if model.task == "enhance" else "inferer"]
    config["dataset"]["transform"], config["evaluator"]["inferer"] = "$@own_preprocessing", "@own_inferer"
    if model.task == "classify":
        hosts["inferer"]["cell_preprocessing"] = "@cell_preprocessing"
    # MONAI reads # and @ in a config's text as its own syntax.
    description = json.dumps(model.description).replace("#", r"\u0023").replace("@", r"\u0040")
    target = "cytosemi.integrations.exported.exported_model"
    config["model"] = {"_target_": target, "bundle_root": "@bundle_root", "description": description}
    del config["model_dir"], config["help"]["model_dir"]
    return config | hosts


def _torchscript(network: nn.Module, example: tuple[torch.Tensor, ...], metadata: dict[str, Any], config: str) -> bytes:
    # The tracer warns that it is old, and of each constant that it records.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(network, example, check_trace=False)
        path = Path(folder, "model.ts")  # the archive records its name, and MONAI Deploy looks for the config under it
        save_net_with_metadata(traced, str(path), False, False, metadata, {"inference.json": config.encode()})
        return path.read_bytes()
