"""The CRF as a MONAI post-transform."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from monai.utils import convert_to_dst_type, convert_to_numpy

from cytosemi.crf.dense import dense_crf, load_backend
from cytosemi.crf.settings import DEFAULT_SETTINGS, CrfSettings, context_radius


class DenseCrfd(MapTransform):
    """Refine (C, H, W) probabilities with `dense_crf`. They keep their type, device and metadata.

    If the data is a tile of a larger image, its `origin` gives the tile's (row, column).

    Args:
        keys: the probabilities, as arrays or tensors.
        image_key: the (3, H, W) uint8 image, before any normalisation.
        settings: the CRF's settings, or a mapping of them as in a JSON config. None switches the CRF off.
        backend: "numba" or "pydensecrf".
        allow_missing_keys: skip keys that the data lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        image_key: Hashable = "image",
        settings: CrfSettings | Mapping[str, Any] | None = DEFAULT_SETTINGS,
        backend: str = "numba",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.image_key = image_key
        self.settings = CrfSettings(**settings) if isinstance(settings, Mapping) else settings
        self.crf_backend = backend  # a MONAI transform's own `backend` lists its array types
        if self.settings is not None:
            load_backend(backend)  # fail now: Compose would wrap the message in an error of its own

    @property
    def reach(self) -> int:
        """How far around a pixel the CRF looks."""
        return 0 if self.settings is None else context_radius(self.settings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        if self.settings is None:
            return result
        image = convert_to_numpy(result[self.image_key])
        origin = result.get("origin", (0, 0))
        for key in self.key_iterator(result):
            probabilities = result[key]
            as_float32 = probabilities if isinstance(probabilities, np.ndarray) else probabilities.float()  # no bf16
            refined = dense_crf(image, convert_to_numpy(as_float32), self.settings, self.crf_backend, origin=origin)
            result[key] = convert_to_dst_type(refined, probabilities)[0]
        return result
