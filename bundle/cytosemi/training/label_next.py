"""`label_next.csv`: the whole manifest, with the images most worth labelling first."""

from collections.abc import Callable, Sequence

import numpy as np

from cytosemi.data.manifest import manifest_text
from cytosemi.data.samples import Sample
from cytosemi.training.run_folder import RunFolder
from cytosemi.training.training_set import TrainingSet


def pick_varied(
    worth: Callable[[list[int]], np.ndarray], features: np.ndarray, candidates: int, count: int
) -> list[int]:
    """Up to `count` of the first `candidates` rows of `features`, each with the most worth × novelty when picked.

    `worth` rates the candidates, given the picks so far. Novelty is 1 − exp(−d²), where d² is the mean squared
    difference in standardised features from the nearest pick, or from the nearest row that is no candidate.
    """
    standardised = features / np.maximum(features.std(0), 1e-9)

    def novelty_beside(row: int) -> np.ndarray:
        return -np.expm1(-np.square(standardised[:candidates] - standardised[row]).mean(1))

    novelty = np.min([np.ones(candidates), *map(novelty_beside, range(candidates, len(features)))], axis=0)
    picks: list[int] = []
    for _ in range(min(count, candidates)):
        value = worth(picks) * (novelty + 1e-6)  # among look-alikes, worth still decides
        value[picks] = -np.inf
        picks.append(int(value.argmax()))
        novelty = np.minimum(novelty, novelty_beside(picks[-1]))
    return picks


def write_label_next(run: RunFolder, training_set: TrainingSet, suggested: Sequence[Sample]) -> None:
    chosen = set(suggested)
    rest = [sample for sample in training_set.all_samples if sample not in chosen]
    ranks = [*range(1, len(suggested) + 1), *[""] * len(rest)]
    target = "mask" if training_set.check.task == "segment" else "label"
    text = manifest_text([*suggested, *rest], run.root, target, {"suggestion": ranks})  # type: ignore[arg-type]
    run.outputs.write_table("label_next.csv", text)
