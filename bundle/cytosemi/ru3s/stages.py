"""RU3S: the supervised stage, the reliable stage and the full stage, as a handler on a trainer."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import nn

from cytosemi import ranks
from cytosemi.errors import InputError
from cytosemi.inference.tiling import TiledInferer, most_likely
from cytosemi.ru3s.batches import StageBatches
from cytosemi.ru3s.reliability import choose_reliable, reliability
from cytosemi.ru3s.working_set import WorkingImage, WorkingSet
from cytosemi.training.optimising import WeightAverage
from cytosemi.training.progress import progress
from cytosemi.training.schedule import REFIT, Schedule

SUPERVISED, RELIABLE, FULL = "supervised", "reliable", "full"
STAGES = SUPERVISED, RELIABLE, FULL, REFIT


def plan_stages(stages: Mapping[str, int], data: WorkingSet, steps: float) -> Schedule:
    """The schedule, in which a stage that has no images of its own to add leaves its epochs to the one before."""
    if set(stages) - set(STAGES) or not stages.get(SUPERVISED):
        raise InputError(f"--stages takes epochs for {', '.join(STAGES)}, and needs some for the first: not {stages}.")
    has_images = {SUPERVISED: True, RELIABLE: data.pool, FULL: data.pool, REFIT: data.held_out}
    epochs: dict[str, int] = {}
    for stage in filter(stages.get, STAGES):
        heir = stage if has_images[stage] else list(epochs)[-1]
        epochs[heir] = epochs.get(heir, 0) + stages[stage]
    return Schedule(epochs, steps)


class StageHandler:
    """Keep snapshots while supervised, rank the pool by them, and relabel it as each later stage begins.

    Each rank labels a share of the pool, and all then hold every label and the same ranking.

    Args:
        data: The images. The pool's masks are written here.
        batches: Told which images each stage draws from.
        schedule: From `plan_stages`.
        average: The teacher.
        snapshots: K, how many evenly spaced copies of the teacher rank the pool.
        reliable_share: r, the part of the pool that the reliable stage takes.
        teacher_views: How many mirror images, from 1 to 4, the teacher's labels are averaged over.
        relabel_all: Relabel the whole pool for each later stage. Otherwise only the unreliable part, once.
        warm_start: Go on from the last stage's weights. Otherwise each stage starts from the initial ones.
    """

    def __init__(
        self,
        data: WorkingSet,
        batches: StageBatches,
        schedule: Schedule,
        average: WeightAverage,
        snapshots: int = 3,
        reliable_share: float = 0.5,
        teacher_views: int = 1,
        relabel_all: bool = False,
        warm_start: bool = True,
    ) -> None:
        if snapshots < 2 or not 0 < reliable_share <= 1:
            raise InputError("Ranking needs 2 snapshots or more, and a reliable_share above 0 and at most 1.")
        self.data, self.batches, self.schedule, self.teacher = data, batches, schedule, average.network
        self.student, self.reliable_share = average.student, reliable_share
        self.relabel_all = relabel_all
        self.scores: list[float] = []
        self.reliable: list[int] = []
        self._ranking, self._labelling = (TiledInferer(data.plan, mirrors=count) for count in (1, teacher_views))
        self._initial_weights = None if warm_start else copy.deepcopy(average.student.state_dict())
        self._snapshots: list[dict[str, torch.Tensor]] = []
        supervised_steps = len(schedule.epochs_of(SUPERVISED)) * schedule.epoch_length
        self._snapshot_steps = [max(1, supervised_steps * index // snapshots) for index in range(1, snapshots)]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._keep_snapshot)
        engine.add_event_handler(Events.EPOCH_STARTED, self._begin_epoch)

    def state_dict(self) -> dict[str, Any]:
        masks = [None if image.mask is None else torch.from_numpy(image.mask) for image in self.data.pool]
        return {"snapshots": self._snapshots, "scores": self.scores, "reliable": self.reliable, "masks": masks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._snapshots, self.scores, self.reliable = state["snapshots"], state["scores"], state["reliable"]
        for image, mask in zip(self.data.pool, state["masks"], strict=True):
            if mask is not None:
                image.set_mask(mask.numpy())

    def _keep_snapshot(self, engine: Engine) -> None:
        if engine.state.iteration in self._snapshot_steps and {RELIABLE, FULL} & set(self.schedule.stages):
            self._snapshots.append(copy.deepcopy(self.teacher.state_dict()))

    def _begin_epoch(self, engine: Any) -> None:
        stage, pool = self.schedule.stage_of(engine.state.epoch), self.data.pool
        if stage != SUPERVISED and self.schedule.starts_stage(engine.state.epoch):
            if self._snapshots:
                self._label_and_rank()
            elif self.scores and (stage == FULL or self.relabel_all):
                self._relabel()
            if self._initial_weights is not None:
                self.student.load_state_dict(self._initial_weights)
                engine.optimizer.state.clear()
        self.batches.labelled = self.data.labelled + (self.data.held_out if stage == REFIT else [])
        in_use = [pool[index] for index in self.reliable] if stage == RELIABLE else pool
        self.batches.model_labelled = in_use if self.scores else []

    def _label_and_rank(self) -> None:
        earlier = [copy.deepcopy(self.teacher) for _ in self._snapshots]
        for network, weights in zip(earlier, self._snapshots, strict=True):
            network.load_state_dict(weights)

        def rate(image: WorkingImage) -> tuple[np.ndarray, float]:
            masks = [_mask_by(self._ranking, network, image) for network in earlier] + [self._label(image)]
            return masks[-1], reliability(masks, len(self.data.class_names))

        rated = ranks.shared_map(lambda share: list(map(rate, progress(share, "ranking"))), self.data.pool)
        for image, (mask, _) in zip(self.data.pool, rated, strict=True):
            image.set_mask(mask)
        self.scores, is_blank = [score for _, score in rated], np.array([not mask.any() for mask, _ in rated])
        self.reliable = choose_reliable(np.array(self.scores), is_blank, self.reliable_share).tolist()
        self._snapshots = []

    def _relabel(self) -> None:
        kept = set() if self.relabel_all else set(self.reliable)
        images = [image for index, image in enumerate(self.data.pool) if index not in kept]
        masks = ranks.shared_map(lambda share: list(map(self._label, progress(share, "relabelling"))), images)
        for image, mask in zip(images, masks, strict=True):
            image.set_mask(mask)

    def _label(self, image: WorkingImage) -> np.ndarray:
        return _mask_by(self._labelling, self.teacher, image)


def _mask_by(inferer: TiledInferer, network: nn.Module, image: WorkingImage) -> np.ndarray:
    return most_likely(inferer.working_probabilities(image.pixels, image.levels, network))
