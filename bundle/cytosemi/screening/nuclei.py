"""Finding the nuclei in one tile of a slide."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from skimage.segmentation import watershed
from torch import nn

from cytosemi.crf.settings import CrfSettings
from cytosemi.data.text import find_name
from cytosemi.enhancer.plan import prediction_plan
from cytosemi.errors import InputError
from cytosemi.inference.plan import Plan, saved_plan
from cytosemi.inference.saved_model import SavedModel
from cytosemi.inference.scale import relative_scale
from cytosemi.inference.tiling import TiledInferer
from cytosemi.screening.instances import split_nuclei
from cytosemi.screening.outlines import trace_outlines
from cytosemi.tiles import Tile

_LEAST_AREA_SHARE = 0.06  # of the typical nucleus
_LEAST_CONTEXT = 96  # working pixels; with 64, a faint nucleus on a tile's border can change its area by a tenth
_WIDEST_CONTEXT = 128  # working pixels: over three σ of the default CRF; more would cost memory
_CELL_REACH = 5  # nucleus diameters, within which cytoplasm belongs to a nucleus


@dataclass(frozen=True)
class Nuclei:
    """In a tile's pixels, with (0, 0) at the first one's corner. The last two are None without cytoplasm."""

    outlines: np.ndarray  # Shapely polygons in (x, y)
    confidence: np.ndarray
    cytoplasm_area: np.ndarray | None = None
    cell_boxes: np.ndarray | None = None  # (N, 4): left, top, right, bottom

    def __getitem__(self, chosen: np.ndarray) -> "Nuclei":
        return replace(self, **{name: part[chosen] for name, part in vars(self).items() if part is not None})


def nucleus_class(model: SavedModel) -> int:
    if model.nucleus_index is None:
        raise InputError(
            f"The segmenter's classes are {', '.join(model.class_names)}, and none is named nucleus. "
            "Train it with --classes, as in 1=cytoplasm,2=nucleus."
        )
    return model.nucleus_index


def single_nuclei(model: SavedModel, mask: np.ndarray, mpp: float | None) -> np.ndarray:
    """From a segmenter's (H, W) classes to ids from 1."""
    plan = saved_plan(model)
    return split_nuclei(mask == nucleus_class(model), _least_area(plan.object_diameter / relative_scale(mpp, plan.mpp)))


def scaled_plan(model: SavedModel, mpp: float | None, device: torch.device) -> Plan:
    """The segmenter's plan, with the scale that screening needs."""
    return prediction_plan(model, device, mpp=model.scale(mpp, "segmenter"), whole_up_to=0)


def working_crf(model: SavedModel) -> CrfSettings | None:
    """The fitted CRF, for the working scale in place of that of the training images."""
    if not model.description["crf"]:
        return None
    fitted, scale = CrfSettings(**model.description["crf"]), saved_plan(model).scale
    return replace(fitted, gaussian_sigma=fitted.gaussian_sigma * scale, bilateral_sigma=fitted.bilateral_sigma * scale)


class NucleusFinder:
    """From a tile's working pixels to single nuclei.

    Args:
        network: The segmenter.
        inferer: Runs it, by the segmenter's plan.
        model: Names its classes.
        postprocessing: Applied to `pred` (probabilities), with `image` and `origin` beside it.
        postprocessing_reach: How far that looks, in working pixels.
        least_probability: A spot that reaches only this is still a nucleus: a missed cell costs more than a false one.
    """

    def __init__(
        self,
        network: nn.Module,
        inferer: TiledInferer,
        model: SavedModel,
        postprocessing: Callable | None = None,
        postprocessing_reach: int = 0,
        least_probability: float = 0.5,
    ) -> None:
        self.network, self.inferer, self.plan = network, inferer, inferer.plan
        self.postprocessing, self.least_probability = postprocessing, least_probability
        self._context = int(np.clip(postprocessing_reach, _LEAST_CONTEXT, _WIDEST_CONTEXT))
        self.nucleus = nucleus_class(model)
        self.cytoplasm = find_name(model.class_names, "cytoplasm", "cell") if len(model.class_names) > 2 else None
        self.diameter = self.plan.object_diameter * self.plan.scale
        self.nucleus_um = self.plan.object_diameter * (self.plan.mpp or 1)

    @property
    def reach(self) -> int:
        """The margin, in working pixels, that a tile needs for the cells centred in its core."""
        return max(self._context, round(self.diameter * (3 if self.cytoplasm is None else 1.5 * _CELL_REACH)))

    def __call__(self, view: np.ndarray, pixels: np.ndarray, levels: tuple[float, float], tile: Tile) -> Nuclei:
        """`view` is what the plan makes of `pixels` for the network. Nuclei far from the core may be left out."""
        data: dict[str, Any] = {"pred": self.inferer.working_probabilities(view, levels, self.network)}
        if self.postprocessing is not None:
            data = self.postprocessing({**data, "image": pixels, "origin": tile.origin})
        probability = data["pred"][self.nucleus]
        ids = split_nuclei(self._mask(probability, tile), _least_area(self.diameter), probability)
        nuclei = Nuclei(*trace_outlines(ids, probability))
        if self.cytoplasm is None:
            return nuclei
        return self._with_cytoplasm(nuclei, ids, data["pred"][self.cytoplasm] + probability > 0.5)

    def _mask(self, probability: np.ndarray, tile: Tile) -> np.ndarray:
        sure = probability > 0.5
        spots, count = ndimage.label(probability > self.least_probability)
        is_faint = np.arange(count + 1) > 0
        is_faint[spots[sure]] = False
        mask = sure | is_faint[spots]
        if self.cytoplasm is not None:  # nuclei in the margin have their share of it
            return mask
        is_near = np.zeros(count + 1, bool)
        is_near[spots[Tile.around(tile.inner, round(self.diameter), spots.shape).window]] = True
        return mask & is_near[spots]

    def _with_cytoplasm(self, nuclei: Nuclei, ids: np.ndarray, in_cell: np.ndarray) -> Nuclei:
        """Cytoplasm goes to the nearest nucleus that it touches."""
        distance = ndimage.distance_transform_edt(ids == 0)
        cells = watershed(distance, ids, mask=(in_cell | (ids > 0)) & (distance < _CELL_REACH * self.diameter))
        areas = np.bincount(cells[ids == 0], minlength=len(nuclei.outlines) + 1)[1:]
        boxes = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(cells)]
        return replace(nuclei, cytoplasm_area=areas, cell_boxes=np.array(boxes, float).reshape(-1, 4))


def _least_area(diameter: float) -> float:
    return _LEAST_AREA_SHARE * math.pi * diameter**2 / 4
