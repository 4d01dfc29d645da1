"""Classifying the cells of one tile."""

from dataclasses import replace
from itertools import groupby

import numpy as np
from torch import nn

from cytosemi.errors import InputError
from cytosemi.inference.saved_model import SavedModel
from cytosemi.screening.classes import class_roles
from cytosemi.slides.slide import Region
from cytosemi.vote.cell_plan import CellPlan
from cytosemi.vote.inferer import VoteInferer

_BATCH_SIZE = 256
_VARIED_CROPS = 1.3  # the greatest edge over the least, beyond which the training crops were cut to fit their cells


class CellGrader:
    """Crops each cell as the classifier's training cells were cropped, and classifies it.

    Args:
        model: The classifier's description.
        network: Its network.
        inferer: Runs it.
        mpp: µm per pixel of its training crops, if the model does not say.
        normal_classes, ignored_classes: In place of what the model records.
    """

    def __init__(
        self,
        model: SavedModel,
        network: nn.Module,
        inferer: VoteInferer,
        mpp: float | None = None,
        normal_classes: object = None,
        ignored_classes: object = None,
    ) -> None:
        self.model, self.network, self.inferer, self.class_names = model, network, inferer, model.class_names
        self.roles = class_roles(self.class_names, normal_classes, ignored_classes, model.description)
        if self.roles.normal is None:
            raise InputError(f"Which of {', '.join(self.class_names)} are normal? Name them in --normal_classes.")
        self.is_abnormal = np.array([self.roles.is_abnormal(name) for name in self.class_names])
        self.mpp = model.scale(mpp, "classifier")
        self.plan = plan = replace(CellPlan.from_dict(model.description["plan"]), mpp=self.mpp)
        self.usual_side = (plan.sizing.usual_long or plan.sizing.edge) * self.mpp
        self.side_range = np.array(plan.edge_range) * self.mpp
        self.fits_cells = bool(self.side_range[1] > _VARIED_CROPS * self.side_range[0])

    @property
    def finest_mpp(self) -> float:
        """Finer pixels would be lost on the canvas."""
        return max(self.mpp, self.usual_side / self.plan.sizing.edge)

    def crop_boxes(self, centres: np.ndarray, cell_boxes: np.ndarray | None) -> np.ndarray:
        """(N, 4): left, top, right and bottom. All in µm."""
        if cell_boxes is None or not self.fits_cells:
            return np.hstack([centres - self.usual_side / 2, centres + self.usual_side / 2])
        starts, ends = np.hsplit(cell_boxes, 2)
        sides = (ends - starts).clip(self.side_range[0] / 2, self.side_range[1])
        return np.hstack([starts + ends - sides, starts + ends + sides]) / 2

    def __call__(self, region: Region, mpp: float, boxes: np.ndarray) -> np.ndarray:
        """(N, classes) probabilities of boxes in the pixels of a region's level, whose scale is `mpp`."""
        found = [np.empty((0, len(self.class_names)))]
        for first in range(0, len(boxes), _BATCH_SIZE):
            crops = [cut_box(region, box) for box in boxes[first : first + _BATCH_SIZE]]
            alike = (np.stack(list(run)) for _, run in groupby(crops, np.shape))
            canvases = np.concatenate(list(map(self.plan.canvases, alike)))
            sizes = self.plan.sizing.size_features(np.array([crop.shape[1:] for crop in crops]) * (mpp / self.mpp))
            found.append(self.inferer(canvases, self.network, sizes, always_vote=self.is_abnormal))
        return np.concatenate(found)


def cut_box(region: Region, box: np.ndarray) -> np.ndarray:
    left, top, right, bottom = box.tolist()
    return region.crop(round(top), round(left), max(1, round(bottom - top)), max(1, round(right - left)))
