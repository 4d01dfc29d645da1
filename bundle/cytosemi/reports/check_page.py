"""The page of `cytosemi check`: what is wrong, and how the masks and labels were read."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cytosemi.data.check import DataCheck
from cytosemi.data.images import read_image
from cytosemi.data.marks import UNMARKED
from cytosemi.data.masks import IGNORE, MaskScheme
from cytosemi.data.samples import Sample
from cytosemi.data.scheme import ANY_OTHER
from cytosemi.errors import InputError
from cytosemi.reports.page import image_uri, overlay, render_page

_OVERLAYS = 24
_CELLS_A_CLASS = 10
_MARKS_SHOWN = 8


class Figure(NamedTuple):
    caption: str
    uri: str


def check_page(samples: Sequence[Sample], check: DataCheck) -> str:
    readable = [sample for sample in samples if sample.image in check.images]
    scheme = check.scheme or _marks_as_found(check)
    if check.task == "segment":
        targets = [sample for sample in samples if sample.mask]
        shown = {"Masks": _spread([sample for sample in readable if sample.mask], _OVERLAYS)}
    else:
        targets = [sample for sample in samples if sample.label]
        shown = {
            label: _spread([sample for sample in readable if sample.label == label], _CELLS_A_CLASS)
            for label in check.class_counts
        }
    if not any(shown.values()):
        shown = {"Images": _spread(readable, _OVERLAYS)}
    return render_page(
        "check.html",
        check=check,
        splits=Counter(sample.split for sample in samples),
        labelled=Counter(sample.split for sample in targets),
        groups=len({sample.group for sample in samples}),
        legend=scheme.class_names if check.survey.areas else (),
        galleries={title: [_figure(sample, check, scheme) for sample in chosen] for title, chosen in shown.items()},
    )


def _marks_as_found(check: DataCheck) -> MaskScheme:
    """Each common mark as a class of its own: seeing them is how a user finds what to put in `classes`."""
    keys = check.survey.keys()
    common = dict.fromkeys(keys[mark] for mark, _ in check.survey.areas.most_common() if mark.name != UNMARKED)
    names = ("unmarked", *list(common)[:_MARKS_SHOWN])
    meanings = {key: index for index, key in enumerate(names)} | {UNMARKED: 0, ANY_OTHER: IGNORE}
    return MaskScheme(names, meanings, check.options.plane)


def _spread(samples: list[Sample], count: int) -> list[Sample]:
    count = min(count, len(samples))
    return [samples[index * len(samples) // count] for index in range(count)]


def _figure(sample: Sample, check: DataCheck, scheme: MaskScheme) -> Figure:
    pixels = read_image(sample.image, check.options).pixels
    _, height, width = pixels.shape
    if check.task == "segment" and sample.mask:
        with suppress(InputError):  # already among the problems; the image alone is shown
            pixels = overlay(pixels, scheme.read(sample, (height, width)))
    return Figure(f"{sample.name} ({width} × {height})", image_uri(pixels, 320 if check.task == "segment" else 128))
