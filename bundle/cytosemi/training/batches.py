"""The stream of training batches."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from monai.transforms import Compose
from torch.utils.data import IterableDataset

from cytosemi import ranks


class SeededBatches(IterableDataset):
    """Endless batches, each drawn and augmented from its own step's seed, so that resuming needs only the step.

    Each rank draws its own.
    """

    def __init__(self, transform: Compose, seed: int) -> None:
        self.transform, self.seed = transform, seed
        self.step = 0

    @abstractmethod
    def draw(self, generator: np.random.Generator) -> dict[str, Any]:
        """Choose a batch's members."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while True:
            generator = np.random.default_rng([self.seed, self.step, ranks.rank()])
            self.step += 1
            self.transform.set_random_state(int(generator.integers(2**31)))
            yield self.transform(self.draw(generator))

    def state_dict(self) -> dict[str, int]:
        return {"step": self.step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.step = state["step"]
