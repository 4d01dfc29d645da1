"""What an exported bundle's config names, so that stock MONAI Label and Deploy can drive the model's own inferer.

Exports that users have made refer to these names and arguments.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from monai.transforms import MapTransform, Transform

from cytosemi.data.images import ReadOptions
from cytosemi.inference.loading import pixels_and_scale
from cytosemi.inference.saved_model import EXPORTED, SavedModel
from cytosemi.inference.scale import ScaleOptions


def exported_model(bundle_root: str, description: str) -> SavedModel:
    """The config holds the description, as a host that has only `model.ts` has no folder to read it from."""
    return SavedModel(Path(bundle_root) / EXPORTED, json.loads(description))


class ReadPixelsd(MapTransform):
    """From a file or an array under `image` to a (3, H, W) uint8 tensor that carries its `mpp`."""

    def __init__(self, read_options: ReadOptions, scale_options: ScaleOptions) -> None:
        super().__init__("image")
        self.read_options, self.scale_options = read_options, scale_options

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = data["image"].cpu().numpy() if isinstance(data["image"], torch.Tensor) else data["image"]
        pixels, mpp = pixels_and_scale(image, self.read_options, self.scale_options)
        return {**data, "image": MetaTensor(pixels, meta={"mpp": mpp})}


class TensorInferer(Inferer):
    """From a batch of those tensors to (N, 1, H, W) classes, (N, classes) probabilities or (N, 3, H, W) pixels.

    Args:
        inferer: The model's own, which works on arrays.
        cell_preprocessing: A classifier's.
    """

    def __init__(self, inferer: Callable, cell_preprocessing: Callable | None = None) -> None:
        self.inferer, self.cell_preprocessing = inferer, cell_preprocessing

    def __call__(self, inputs: torch.Tensor, network: Callable) -> torch.Tensor:  # type: ignore[override]
        mpp = inputs.meta.get("mpp") if isinstance(inputs, MetaTensor) else None
        # TorchScript would otherwise optimise its graph anew for each size of tile, which takes longer than the tile.
        with torch.jit.optimized_execution(False):
            return torch.from_numpy(np.stack([self._infer(each, network, mpp) for each in inputs.cpu().numpy()]))

    def _infer(self, pixels: np.ndarray, network: Callable, mpp: float | None) -> np.ndarray:
        if self.cell_preprocessing is None:
            return self.inferer(pixels, network, mpp=mpp).reshape(-1, *pixels.shape[1:])
        cell = self.cell_preprocessing({"image": pixels, "mpp": mpp})
        return self.inferer(cell["canvas"][None], network, cell["size"][None])[0]


class AsLabelMaskd(Transform):
    """MONAI Label writes (W, H) arrays, and in the input's format unless told: JPEG would damage a mask."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {"result_extension": ".png", **data, "pred": data["pred"][0].T}
