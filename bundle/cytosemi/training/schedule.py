"""How a run's steps divide into epochs and stages."""

import math
from collections.abc import Mapping

from cytosemi.errors import InputError

REFIT = "refit"  # the last stage of either method, in which the validation labels are trained on too


class Schedule:
    """Named stages of equally long epochs. An epoch is the unit of validating, logging and resuming.

    Args:
        stages: Epochs by stage, in order. A stage with none is left out.
        steps: Optimiser steps in the whole run.
    """

    _LONGEST_EPOCH = 500

    def __init__(self, stages: Mapping[str, int], steps: float) -> None:
        if not any(stages.values()) or any(not isinstance(count, int) or count < 0 for count in stages.values()):
            raise InputError(f"Each stage or round needs a whole number of epochs, not {stages}.")
        # A long run gets more epochs rather than longer ones, so that a kill never loses much.
        split = max(1, math.ceil(steps / sum(stages.values()) / self._LONGEST_EPOCH))
        self._stage_of_epoch = [name for name, epochs in stages.items() for _ in range(epochs * split)]
        self.stages = list(dict.fromkeys(self._stage_of_epoch))
        self.epochs = len(self._stage_of_epoch)
        self.epoch_length = max(1, round(steps / self.epochs))
        self.steps = self.epochs * self.epoch_length

    def stage_of(self, epoch: int) -> str:
        """The stage of an epoch. Epochs count from 1, as in ignite."""
        return self._stage_of_epoch[epoch - 1]

    def epochs_of(self, stage: str) -> list[int]:
        return [epoch for epoch, name in enumerate(self._stage_of_epoch, 1) if name == stage]

    def starts_stage(self, epoch: int) -> bool:
        return epoch == self.epochs_of(self.stage_of(epoch))[0]

    def ends_stage(self, epoch: int) -> bool:
        return epoch == self.epochs_of(self.stage_of(epoch))[-1]
