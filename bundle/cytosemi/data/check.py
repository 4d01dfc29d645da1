"""Open every file of a data set once, and list all that is wrong with it."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from cytosemi.data.images import read_image
from cytosemi.data.marks import read_marking
from cytosemi.data.masks import IGNORE, MaskScheme, settle_scheme
from cytosemi.data.planes import NO_OPTIONS, ReadOptions
from cytosemi.data.repeats import find_repeats
from cytosemi.data.samples import Sample, training_samples
from cytosemi.data.survey import Survey
from cytosemi.data.text import list_some
from cytosemi.errors import InputError

Task = Literal["segment", "classify", "enhance"]

_MOST_PROBLEMS_RAISED = 20
_SCALE_TOLERANCE = 1.1  # scales within this ratio are one scale
_BATCH = 64


class ImageFacts(NamedTuple):
    height: int
    width: int
    is_grey: bool
    mpp: float | None
    digest: str  # of the pixels, so the file's name and format do not count


@dataclass
class DataCheck:
    task: str
    options: ReadOptions = NO_OPTIONS
    problems: list[str] = field(default_factory=list)  # these stop training
    notes: list[str] = field(default_factory=list)
    scheme: MaskScheme | None = None
    images: dict[Path, ImageFacts] = field(default_factory=dict)  # those that could be read
    class_counts: dict[str, int] = field(default_factory=dict)  # pixels of each class, or images with each label
    survey: Survey = field(default_factory=Survey)

    def raise_problems(self) -> None:
        count = len(self.problems)
        if count == 1:
            raise InputError(self.problems[0])
        if count:
            lines = [
                f"The data has {count} problems:",
                *(f"- {text}" for text in self.problems[:_MOST_PROBLEMS_RAISED]),
            ]
            if count > _MOST_PROBLEMS_RAISED:
                lines.append(f"`cytosemi check` lists the other {count - _MOST_PROBLEMS_RAISED}.")
            raise InputError("\n".join(lines))


def guess_task(samples: Sequence[Sample]) -> Task:
    """Masks mean segmenting, and labels of two classes or more classifying. With neither, segment."""
    has_classes = len({sample.label for sample in samples} - {None}) > 1
    return "classify" if has_classes and not any(sample.mask for sample in samples) else "segment"


def check_dataset(
    samples: Sequence[Sample],
    task: Task,
    classes: Any = None,
    annotation: str | None = None,
    options: ReadOptions = NO_OPTIONS,
    known: MaskScheme | None = None,
    include_test: bool = False,
    least_classes: int = 2,
) -> DataCheck:
    """Check a data set for training. Test rows' files are opened only with `include_test`."""
    check = DataCheck(task, options, notes=list(samples[0].listing_notes) if samples else [])
    try:
        training_samples(samples)
    except InputError as error:
        if not include_test or any(sample.split != "test" for sample in samples):
            check.problems.append(str(error))
    opened = [sample for sample in samples if include_test or sample.split != "test"]
    for sample, (facts, survey, problems) in zip(opened, _inspect_all(opened, task, options), strict=True):
        check.problems += problems
        check.survey.add(survey)
        if facts:
            check.images[sample.image] = facts
    check.problems = list(dict.fromkeys(check.problems))  # one COCO file may fail for each of its images

    if task == "classify":
        _check_labels(check, opened, least_classes)
    elif task == "segment" and (check.survey.areas or not any(sample.mask for sample in opened)):
        _check_classes(check, classes, annotation, known)
    _check_scales(check, opened)
    problems, notes = find_repeats(samples, {path: facts.digest for path, facts in check.images.items()}, task)
    check.problems += problems
    check.notes += notes
    return check


def _inspect_all(
    samples: list[Sample], task: Task, options: ReadOptions
) -> Iterator[tuple[ImageFacts | None, Survey, list[str]]]:
    def inspect(sample: Sample) -> tuple[ImageFacts | None, Survey, list[str]]:
        facts, survey, problems = None, Survey(), []
        try:
            facts = _image_facts(sample.image, options)
            if task == "segment" and sample.mask:
                survey = Survey.of(read_marking(sample, (facts.height, facts.width), options.plane), sample.name)
        except InputError as error:
            problems.append(str(error))
            if facts is None and task == "segment" and sample.mask and not sample.mask.is_file():
                problems.append(f"{sample.mask} is missing too.")
        return facts, survey, problems

    # Two threads hide the disk's waits and share the decoding; each more would hold another large image.
    with ThreadPoolExecutor(max_workers=2) as pool:
        for start in range(0, len(samples), _BATCH):
            yield from pool.map(inspect, samples[start : start + _BATCH])


def _image_facts(path: Path, options: ReadOptions) -> ImageFacts:
    picture = read_image(path, options)
    _, height, width = picture.pixels.shape
    digest = hashlib.sha256(f"{height}x{width}".encode())
    digest.update(picture.pixels.data)
    return ImageFacts(height, width, picture.is_grey, picture.mpp, digest.hexdigest())


def _check_classes(check: DataCheck, classes: Any, annotation: str | None, known: MaskScheme | None) -> None:
    check.notes += [f"{remark} in the masks of {list_some(names)}." for remark, names in check.survey.remarks.items()]
    try:
        check.scheme = scheme = settle_scheme(check.survey, classes, annotation, check.options, known)
    except InputError as error:
        check.problems.append(str(error))
        return
    check.notes += scheme.notes
    check.class_counts = dict.fromkeys(scheme.class_names, 0)
    for mark, area in check.survey.areas.items():
        if (index := scheme.meaning(mark)) not in (None, IGNORE):
            check.class_counts[scheme.class_names[index or 0]] += area
    if absent := [name for name, area in check.class_counts.items() if not area]:
        check.notes.append(f"No mask holds {list_some(absent)}.")


def _check_labels(check: DataCheck, samples: list[Sample], least_classes: int) -> None:
    check.class_counts = dict(sorted(Counter(sample.label for sample in samples if sample.label).items()))
    if len(check.class_counts) < least_classes:
        check.problems.append(
            f"A classifier needs labels of two classes or more; found {list_some(check.class_counts) or 'none'}. "
            "Use one folder a class, or fill in the manifest's label column."
        )
    if single := [label for label, count in check.class_counts.items() if count == 1]:
        check.notes.append(f"Only one image is labelled {list_some(single)}. Label more, or correct the spelling.")
    trained = {sample.label for sample in samples if sample.split == "train"}
    if untrained := [label for label in check.class_counts if label not in trained]:
        check.notes.append(f"No image of the train split is labelled {list_some(untrained)}.")


def _check_scales(check: DataCheck, samples: list[Sample]) -> None:
    read = [(check.images[sample.image], sample.name) for sample in samples if sample.image in check.images]
    scales = sorted((facts.mpp, name) for facts, name in read if facts.mpp)
    if scales and scales[-1][0] > _SCALE_TOLERANCE * scales[0][0]:
        ends = " to ".join(f"{mpp:g} µm/px ({name})" for mpp, name in (scales[0], scales[-1]))
        check.notes.append(f"The images' scales conflict: they range from {ends}. Check that their headers are right.")
    if 0 < len(scales) < len(read):
        check.notes.append(f"Only {len(scales)} of {len(read)} images state their scale. --mpp gives it for the rest.")
    if 0 < (grey := sum(facts.is_grey for facts, _ in read)) < len(read):
        check.notes.append(f"{grey} of {len(read)} images are grey, and the rest colour.")
