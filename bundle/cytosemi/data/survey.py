"""What a set of masks holds: the evidence from which the meaning of its values is decided."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from cytosemi.data.marks import UNMARKED, Mark, Marking
from cytosemi.data.text import fold, list_some

LARGEST_CLASS_INDEX = 31

_OBJECTS_TRIED = 50
_LONGEST_SIDE_TRIED = 2048


@dataclass
class Survey:
    areas: Counter[Mark] = field(default_factory=Counter)
    remarks: dict[str, list[str]] = field(default_factory=dict)  # remark → the images that it concerns
    most_marks_in_a_file: int = 0
    marks_tried: int = 0
    single_objects: int = 0  # of the marks tried
    is_wide: bool = False
    has_lone_255: bool = False  # some file has 255 and no class index, so there 255 may be the object

    @classmethod
    def of(cls, marking: Marking, name: str) -> Self:
        values = {mark.value for mark in marking.marks.values() if mark.value}
        tried, single = _count_single_objects(marking) if len(values - {255}) > 1 else (0, 0)
        return cls(
            areas=Counter({mark: marking.areas[code] for code, mark in marking.marks.items()}),
            remarks={marking.remark: [name]} if marking.remark else {},
            most_marks_in_a_file=len(values),
            marks_tried=tried,
            single_objects=single,
            is_wide=marking.is_wide,
            has_lone_255=values == {255},
        )

    def add(self, other: "Survey") -> None:
        self.areas.update(other.areas)
        for remark, names in other.remarks.items():
            self.remarks.setdefault(remark, []).extend(names)
        self.most_marks_in_a_file = max(self.most_marks_in_a_file, other.most_marks_in_a_file)
        self.marks_tried += other.marks_tried
        self.single_objects += other.single_objects
        self.is_wide |= other.is_wide
        self.has_lone_255 |= other.has_lone_255

    @property
    def numbers_objects(self) -> bool:
        """Whether nearly every value is one separate blob, as an object's id is."""
        return self.single_objects > 0.8 * self.marks_tried

    @property
    def goes_by_colour(self) -> bool:
        """Whether colours tell marks apart better than values: in RGB masks, or if palettes are reordered."""
        entries = [mark for mark in self.areas if mark.in_palette]
        is_reordered = len({mark.colour for mark in entries}) < len(entries) > len({mark.value for mark in entries})
        return is_reordered or any(mark.value is None and mark.colour for mark in self.areas)

    def keys(self) -> dict[Mark, str]:
        """The one way in which each mark is best referred to."""
        by_colour = self.goes_by_colour
        return {mark: mark.keys[0 if by_colour else -1] for mark in self.areas}

    def describe(self, marks: list[Mark] | None = None) -> str:
        """The marks and their shares of the pixels, for a message."""
        keys, total = self.keys(), self.areas.total()
        shares: Counter[str] = Counter()
        for mark in sorted(marks or self.areas, key=lambda mark: (mark.value or 0, fold(mark.name or ""))):
            if mark.name != UNMARKED:
                colour = f" or {mark.colour}" if mark.in_palette and keys[mark] != mark.colour else ""
                shares[(mark.name or keys[mark]) + colour] += self.areas[mark]
        return list_some((f"{text} ({area / total:.1%})" for text, area in shares.items()), limit=12)


def _count_single_objects(marking: Marking) -> tuple[int, int]:
    """How many marks were tried, and how many are one blob that does not lie within another, as a nucleus would."""
    from scipy import ndimage

    numbers = [number if mark.value else 0 for number, mark in enumerate(marking.marks.values(), start=1)]
    numbered = marking.translate(numbers, np.int32, step=1 + max(marking.codes.shape) // _LONGEST_SIDE_TRIED)
    boxes = [(number, box) for number, box in enumerate(ndimage.find_objects(numbered), start=1) if box]
    boxes = boxes[:_OBJECTS_TRIED]
    extents = np.array([[-rows.start, -columns.start, rows.stop, columns.stop] for _, (rows, columns) in boxes])
    single = sum(
        (extents >= extent).all(1).sum() == 1 and ndimage.label(numbered[box] == number, np.ones((3, 3)))[1] == 1
        for (number, box), extent in zip(boxes, extents, strict=True)
    )
    return len(boxes), int(single)
