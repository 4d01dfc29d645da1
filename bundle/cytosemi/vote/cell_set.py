"""The training cells in memory: screened, standardised, and divided into labelled, validation and pool."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cytosemi.data.images import read_image
from cytosemi.data.samples import Sample
from cytosemi.data.splits import hold_out
from cytosemi.data.text import fold, list_some
from cytosemi.errors import InputError
from cytosemi.inference.saved_model import SavedModel
from cytosemi.inference.scale import relative_scale
from cytosemi.quality.screening import screen
from cytosemi.training.progress import progress
from cytosemi.training.training_set import TrainingSet
from cytosemi.vote.cell_plan import CellPlan, StandardiseCelld
from cytosemi.vote.density import density_features
from cytosemi.vote.filters import UNDECIDED
from cytosemi.vote.sizing import Sizing
from cytosemi.vote.views import Views

_MOST_HELD_OUT = 400
_ENOUGH_LABELS, _LEAST_REACH = 10, 0.05
_CANVAS_MARGIN = 1.15  # a little finer than the view, which is resampled from it


class CellSet:
    """Arrays with one row a cell, and the positions of each part in them.

    Args:
        training_set: The checked rows.
        views: What the members see of a canvas.
        pool_size: The most unlabelled cells to use; a random choice if there are more.
        validation_share: The part of the labels to hold out, unless some rows are marked `val`.
        seed: For those two choices.
        quality_rule: "outliers", "paper" or "off", as for `screen`.
        keep_size: Give the members each crop's true size. Otherwise, as in the paper, the canvas has the mean edge.
        start: A model to train on from. Its classes and plan are kept.

    Attributes:
        labelled, validation, pool: Positions. Dropped cells are in none.
        held_out: The validation cells that were cut from the labelled rows, and may rejoin them at the end.
    """

    def __init__(
        self,
        training_set: TrainingSet,
        views: Views,
        pool_size: float,
        validation_share: float,
        seed: int,
        quality_rule: str = "outliers",
        keep_size: bool = True,
        start: SavedModel | None = None,
    ) -> None:
        self.training_set, self.start = training_set, start
        unlabelled = [row for row in training_set.samples if row.label is None and row.split == "train"]
        chosen = np.sort(np.random.default_rng(seed).permutation(len(unlabelled))[: math.ceil(pool_size)])
        self.samples = [row for row in training_set.samples if row.label is not None]
        self.samples += [unlabelled[index] for index in chosen]
        self.class_names = start.class_names if start else list(training_set.check.class_counts)
        self.labels = class_indices(self.samples, self.class_names)
        self.plan = CellPlan.from_dict(start.description["plan"]) if start else self._make_plan(views, keep_size)

        crops = _Crops(self.samples, training_set)
        self.screening = screen(crops, self.labels, quality_rule)
        self._standardise(crops)
        self._divide(validation_share, seed)

    @property
    def class_counts(self) -> np.ndarray:
        """True labels by class, among the cells that training may use."""
        return np.bincount(self.labels[np.r_[self.labelled, self.held_out]], minlength=len(self.class_names))

    @property
    def reach(self) -> float:
        """How far the model that training starts from may move. Moved fully, it forgets a class that has no labels."""
        return float(np.clip(self.class_counts.min() / _ENOUGH_LABELS, _LEAST_REACH, 1)) if self.start else 1.0

    def _make_plan(self, views: Views, keep_size: bool) -> CellPlan:
        facts, mpp = self.training_set.check.images, self.training_set.typical_mpp
        shapes = np.array([(facts[row.image].height, facts[row.image].width) for row in self.samples])
        scales = np.array([[relative_scale(self.training_set.mpp[row], mpp)] for row in self.samples])
        edge = round(views.edge * views.zoom * _CANVAS_MARGIN) if keep_size else None
        longer = (shapes * scales).max(1)
        sizing, edge_range = Sizing.fit(shapes * scales, edge, keep_size), (float(longer.min()), float(longer.max()))
        return CellPlan(sizing, views, mpp, self.training_set.is_grey, edge_range)

    def _standardise(self, crops: "_Crops") -> None:
        standardise, edge = StandardiseCelld(self.plan), self.plan.sizing.edge
        self.canvases = np.empty((len(crops), 3, edge, edge), np.uint8)
        sizes, densities = [], []
        for index, sample in enumerate(progress(self.samples, "reading")):
            pixels = self.screening.restored[index] if index in self.screening.restored else crops[index]
            cell = standardise({"image": pixels, "mpp": self.training_set.mpp[sample]})
            self.canvases[index] = cell["canvas"]
            sizes.append(cell["size"])
            densities.append(density_features(pixels))
        self.sizes, self.densities = np.array(sizes), np.array(densities)

    def _divide(self, share: float, seed: int) -> None:
        kept = ~np.isin(np.arange(len(self.samples)), list(self.screening.dropped))
        self.pool = np.flatnonzero(kept & (self.labels == UNDECIDED))
        known = np.flatnonzero(kept & (self.labels != UNDECIDED))
        is_validation = np.array([self.samples[index].split == "val" for index in known])
        is_given = is_validation.any() and not is_validation.all()
        if not is_given:
            groups, present = [self.samples[i].group for i in known], np.eye(len(self.class_names))[self.labels[known]]
            is_validation = hold_out(groups, present, min(share, _MOST_HELD_OUT / len(known)), seed)
        self.labelled, self.validation = known[~is_validation], known[is_validation]
        self.held_out = self.validation[:0] if is_given else self.validation


def class_indices(samples: Sequence[Sample], class_names: Sequence[str]) -> np.ndarray:
    """Each row's place among a model's classes, whatever its case and spacing; UNDECIDED if it has no label."""
    places = {fold(name): index for index, name in enumerate(class_names)}
    if strangers := sorted({row.label for row in samples if row.label and fold(row.label) not in places}):
        raise InputError(
            f"The model has no class {list_some(strangers)}: its classes are {', '.join(class_names)}. "
            "Correct the labels, or train a new model."
        )
    return np.array([places[fold(row.label)] if row.label else UNDECIDED for row in samples], np.int64)


class _Crops(Sequence):
    """The cells' pixels, read when asked for: at their own size they may not fit in memory."""

    def __init__(self, samples: Sequence[Sample], training_set: TrainingSet) -> None:
        self.samples, self.options = samples, training_set.check.options

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> Any:
        return read_image(self.samples[index].image, self.options).pixels
