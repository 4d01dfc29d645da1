"""The checked rows that a run learns from."""

import sys
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from cytosemi.data.check import DataCheck, Task, check_dataset
from cytosemi.data.images import ReadOptions
from cytosemi.data.masks import MaskScheme
from cytosemi.data.samples import Sample, training_samples
from cytosemi.inference.saved_model import SavedModel
from cytosemi.inference.scale import ScaleOptions
from cytosemi.training.run_folder import digest


@dataclass
class TrainingSet:
    """`samples` are the rows that training may read; `all_samples` has the test rows too."""

    all_samples: list[Sample]
    samples: list[Sample]
    check: DataCheck
    mpp: dict[Sample, float | None]
    fingerprints: dict[str, str]
    enhancer: SavedModel | None = None

    @property
    def typical_mpp(self) -> float | None:
        known = [mpp for mpp in self.mpp.values() if mpp]
        return median(known) if known else None

    @property
    def is_grey(self) -> bool:
        return all(facts.is_grey for facts in self.check.images.values())


def open_training_set(
    samples: list[Sample],
    task: Task,
    read_options: ReadOptions,
    scale_options: ScaleOptions,
    start: SavedModel | None = None,
    classes: Any = None,
    annotation: str | None = None,
    enhancer: SavedModel | None = None,
) -> TrainingSet:
    """Check the data, refusing it with all of its problems at once. `start` is the model to train on from."""
    if task == "enhance":
        samples = [replace(sample, mask=None, label=None) for sample in samples]
    known = MaskScheme.from_dict(start.description["mask_scheme"]) if start and task == "segment" else None
    check = check_dataset(samples, task, classes, annotation, read_options, known, least_classes=1 if start else 2)
    check.raise_problems()
    for note in check.notes[len(samples[0].listing_notes) :]:  # those of the listing were shown with it
        print(f"note: {note}", file=sys.stderr)
    usable = training_samples(samples)
    mpp = {sample: scale_options.resolve(check.images[sample.image].mpp, sample.name) for sample in usable}
    rows = [(check.images[row.image].digest, row.mask, row.label, row.group, row.split, mpp[row]) for row in usable]
    fingerprints = {
        "training data": digest([field for row in rows for field in row]),
        "model to start from": digest(start.files if start else []),
    }
    if enhancer:
        fingerprints["enhancer"] = digest(enhancer.files)
    return TrainingSet(samples, usable, check, mpp, fingerprints, enhancer)
