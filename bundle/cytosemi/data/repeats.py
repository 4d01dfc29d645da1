"""Images and groups that occur more than once, and so may leak across a split."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path

from cytosemi.data.samples import Sample
from cytosemi.data.text import list_some


def find_repeats(samples: Sequence[Sample], digests: dict[Path, str], task: str) -> tuple[list[str], list[str]]:
    """Problems and notes. `digests` holds the pixel digests of the images that were opened."""
    problems, copies = [], []
    for same in _sharing(samples, lambda sample: digests.get(sample.image, sample.image)):
        names = list_some(dict.fromkeys(sample.name for sample in same))
        is_one_file = len({sample.image for sample in same}) == 1
        subject = f"{names} is listed {len(same)} times" if is_one_file else f"{names} are the same picture"
        labels = sorted({sample.label for sample in same if sample.label}) if task == "classify" else []
        if sides := _sides(same):
            problems.append(f"{subject}, in {sides}. Keep it on one side of the split.")
        elif len(labels) > 1 and is_one_file:
            problems.append(f"{subject}, labelled {list_some(labels)}. Keep one row.")
        else:
            copies.append(subject + (f", labelled {list_some(labels)}" if len(labels) > 1 else ""))
    for same in _sharing(samples, lambda sample: sample.group):
        if (sides := _sides(same)) and len({sample.image for sample in same}) > 1:
            problems.append(f"The group '{same[0].group}' is in {sides}. Keep each group on one side of the split.")
    return problems, [f"Repeated images: {'; '.join(copies[:5])} ({len(copies)} in all)."] if copies else []


def _sharing(samples: Sequence[Sample], key: Callable[[Sample], Hashable]) -> Iterator[list[Sample]]:
    by_key = defaultdict(list)
    for sample in samples:
        by_key[key(sample)].append(sample)
    return (same for same in by_key.values() if len(same) > 1)


def _sides(samples: list[Sample]) -> str:
    splits = sorted({sample.split for sample in samples})
    return " and ".join(splits) if len(splits) > 1 else ""
