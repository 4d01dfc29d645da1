"""The images that a job works on."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cytosemi.data.demo import BETHESDA_NAMES, demo_manifest
from cytosemi.data.samples import Sample, find_samples, select_split
from cytosemi.errors import InputError


def list_samples(
    dataset_dir: Path | None,
    output_dir: Path,
    task: str,
    split: str | None = None,
    group_pattern: str | None = None,
    target: str | None = None,
    class_names: Sequence[str] = (),
) -> list[Sample]:
    """The rows of `dataset_dir` or, if it is left out, of a demo set generated in `output_dir`.

    With a `target`, "mask" or "label", only the rows that have one. Demo cells take Bethesda labels if those are among
    a model's `class_names`.
    """
    is_demo = dataset_dir is None
    if dataset_dir is None:
        dataset_dir = demo_manifest(Path(output_dir) / f"demo_{task}", task)
        print(f"No --dataset_dir was given, so this runs on generated images: {dataset_dir}")
    if task == "screen":
        from cytosemi.slides.opening import find_slides

        samples = select_split(find_slides(Path(dataset_dir)), split)
    else:
        samples = select_split(find_samples(Path(dataset_dir), group_pattern), split)
    if is_demo and set(BETHESDA_NAMES.values()) <= set(class_names):
        samples = [replace(sample, label=BETHESDA_NAMES.get(sample.label or "")) for sample in samples]
    for note in samples[0].listing_notes:
        print(f"note: {note}", file=sys.stderr)
    kept = [sample for sample in samples if target is None or getattr(sample, target) is not None]
    if not kept:
        raise InputError(f"None of these {len(samples)} images has a {target} to score against. Check --split.")
    return kept
