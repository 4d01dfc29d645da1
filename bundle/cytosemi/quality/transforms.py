"""MONAI dictionary transforms around the quality functions. Images are (3, H, W) arrays or tensors in 0–255."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from monai.utils import convert_to_dst_type, convert_to_numpy

from cytosemi.quality.deblur import deblur
from cytosemi.quality.measures import clarity, evenness
from cytosemi.quality.screening import QualityLimits


class MeasureQualityd(MapTransform):
    """Add `<key>_clarity`, `<key>_evenness` and `<key>_fault`, which is '' within the limits. It takes stacks too."""

    def __init__(
        self,
        keys: KeysCollection,
        min_clarity: float = 0.0,
        min_evenness: float = 0.0,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.limits = QualityLimits(min_clarity, min_evenness)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            image = convert_to_numpy(data[key])
            scores = clarity(image), evenness(image)
            result[f"{key}_clarity"], result[f"{key}_evenness"] = scores
            result[f"{key}_fault"] = self.limits.fault(*scores)
        return result


class Deblurd(MapTransform):
    """Blindly deblur the images whose clarity is under `below_clarity`; by default, all of them."""

    def __init__(
        self,
        keys: KeysCollection,
        below_clarity: float = np.inf,
        kernel_size: int = 11,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.below_clarity = below_clarity
        self.kernel_size = kernel_size

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            image = convert_to_numpy(data[key])
            if clarity(image) < self.below_clarity:
                result[key] = convert_to_dst_type(deblur(image, self.kernel_size), data[key])[0]
        return result
