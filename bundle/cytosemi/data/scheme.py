"""What the marks of a set of masks mean. It is saved with a model, so that truth is always read alike."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from cytosemi.data.marks import Mark, read_marking
from cytosemi.data.samples import Sample
from cytosemi.data.text import list_some
from cytosemi.errors import InputError

IGNORE = 255
BACKGROUND, NUCLEUS = "background", "nucleus"
ANY_OTHER = "*"


@dataclass(frozen=True)
class MaskScheme:
    class_names: tuple[str, ...]  # index 0 is the background
    # A mark's key (a value, "#rrggbb", a folded name, or "*") → class index or IGNORE. By default, the indices.
    meanings: dict[str, int] = field(default_factory=dict, hash=False)
    plane: int | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)  # what was assumed, for the user to see

    def __post_init__(self) -> None:
        if not self.meanings:
            self.meanings.update({str(index): index for index in (*range(len(self.class_names)), IGNORE)})

    def meaning(self, mark: Mark) -> int | None:
        return next((self.meanings[key] for key in (*mark.keys, ANY_OTHER) if key in self.meanings), None)

    def read(self, sample: Sample, shape: tuple[int, int]) -> np.ndarray:
        """A sample's (H, W) uint8 class indices, with IGNORE where nothing is known."""
        marking = read_marking(sample, shape, self.plane)
        table = [self.meaning(mark) for mark in marking.marks.values()]
        unknown = [mark.keys[-1] for mark, index in zip(marking.marks.values(), table, strict=True) if index is None]
        if unknown:
            raise InputError(f"{sample.mask} holds {list_some(unknown)}, of no known class. Name it in --classes.")
        return marking.translate([index or 0 for index in table])

    def to_dict(self) -> dict[str, Any]:
        return {"class_names": list(self.class_names), "meanings": dict(self.meanings), "plane": self.plane}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        return cls(tuple(content["class_names"]), dict(content.get("meanings", {})), content.get("plane"))
