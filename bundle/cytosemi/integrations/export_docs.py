"""An exported bundle's `metadata.json` and README."""

from importlib.metadata import version
from typing import Any

from cytosemi.inference.saved_model import SavedModel
from cytosemi.jobs.configs import read_config

_PURPOSES = {
    "segment": "Segmentation of cytology images",
    "classify": "Classification of single cells",
    "enhance": "Restoration of blurred and noisy cytology images",
}
_NETWORKS = {
    "segment": """\
`image` is (N, 3, H, W) RGB, resized by the plan's `scale`, with each image's 0.2–99.8% range of levels brought to ±2.
`pred` is (N, classes, H, W) logits, before the CRF.""",
    "classify": """\
`image` is (N, 3, H, W) RGB in 0–1: the middle 1 / `zoom` of a square crop, resized to the views' `edge`.
`size` is (N, 2): the logarithms of the crop's shorter and longer edge over `usual_short` and `usual_long`.
`pred` is (N, members, classes) logits. Divide by `temperature`, take the softmax, and average with `weights`.""",
    "enhance": "`image` and `pred` are (N, 3, H, W) RGB in 0–1.",
}
_README = """\
# {purpose}

A MONAI bundle made by cytosemi, which must be installed to run it. For research, not diagnosis.

```sh
python -m monai.bundle run --config_file configs/inference.json --bundle_root . --dataset_dir IMAGES
```

The `cytosemi` command takes this folder wherever it takes a model.

## The network alone

`models/model.ts` and `models/model.onnx` take any image size, and need only torch or an ONNX runtime. The class names
and the settings named here are in `models/model.json`.

{network}
"""


def bundle_readme(model: SavedModel) -> str:
    """With the model's own card, if it has one: that holds the credit for its training data."""
    card = model.folder / "README.md"
    own = f"\n{card.read_text(encoding='utf-8')}" if card.is_file() else ""
    return _README.format(purpose=_PURPOSES[model.task], network=_NETWORKS[model.task]) + own


def bundle_metadata(model: SavedModel, own_version: str) -> dict[str, Any]:
    metadata, purpose = read_config("metadata.json"), _PURPOSES[model.task]
    packages = {name: version(name) for name in metadata["required_packages_version"]} | {"cytosemi": own_version}
    metadata |= {"version": "1.0.0", "changelog": {"1.0.0": f"Exported by cytosemi {own_version}"}}
    metadata |= {
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
    }
    metadata |= {"required_packages_version": packages, "task": purpose, "description": purpose}
    metadata["data_source"] = (
        "See docs/README.md" if (model.folder / "README.md").is_file() else "The user's own images"
    )
    inputs, outputs = (metadata["network_data_format"][side] for side in ("inputs", "outputs"))
    if model.task == "segment":
        outputs["pred"] |= _channels(model.class_names)
        return metadata
    inputs["image"]["value_range"] = [0, 1]
    if model.task == "enhance":
        outputs["pred"] = inputs["image"]
    else:
        members = [member["name"] for member in model.description["network"]["members"]]
        edge, shape = model.description["plan"]["views"]["edge"], [len(model.class_names)]
        inputs["image"]["spatial_shape"] = [edge, edge]
        outputs["pred"] |= {"type": "tuples", "format": "logits", "spatial_shape": shape, **_channels(members)}
    return metadata


def _channels(names: list[str]) -> dict[str, Any]:
    # MONAI parses the metadata too, and would take a name that begins with one of these for code or a reference.
    texts = [f" {name}" if name.startswith(("$", "@", "%")) else name for name in names]
    return {"num_channels": len(names), "channel_def": {str(index): text for index, text in enumerate(texts)}}
