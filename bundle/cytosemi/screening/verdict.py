"""Whether a slide's result can be trusted, so that finding nothing is never mistaken for an all clear."""

from dataclasses import dataclass, field
from typing import Any

SCREENED = "screened"
FAILURES = "unreadable", "no scale", "too coarse", "too large", "enhanced", "partly read"
UNREADABLE, NO_SCALE, TOO_COARSE, TOO_LARGE, ENHANCED, PARTLY_READ = FAILURES
BLANK, OUT_OF_FOCUS, TOO_SPARSE = "blank", "out of focus", "too sparse"

_MOST_BLURRED_SHARE = 0.25
# The Bethesda system asks for 5,000 cells in a liquid-based preparation, which is 16 a mm² of a 20 mm circle.
_CELLS_WANTED, _CELLS_A_MM2, _FEWEST_CELLS = 5000, 16, 10


@dataclass
class SlideSummary:
    """What `summary.json` holds of one slide. `faults` maps each status that applies to its explanation."""

    slide: str
    faults: dict[str, str] = field(default_factory=dict)
    mpp: float | None = None
    area_mm2: float | None = None
    examined_mm2: float = 0.0  # read, and not blurred; empty glass counts
    unread_share: float = 0.0
    blurred_share: float = 0.0  # of the patches that show an edge
    counts: dict[str, int] = field(default_factory=dict)
    cells: int | None = None  # but for the ignored classes
    abnormal_cells: int | None = None
    top_abnormality: float | None = None
    ploidy: dict[str, Any] | None = None
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def status(self) -> str:
        return ", ".join(self.faults) or SCREENED

    @property
    def has_failed(self) -> bool:
        return any(status in FAILURES for status in self.faults)


def find_faults(summary: SlideSummary, has_content: bool, read_error: str, min_cells: int | None) -> dict[str, str]:
    if summary.unread_share >= 1:
        return {UNREADABLE: f"No part of it could be decoded ({read_error or 'it holds no data'}). Copy it again."}
    faults = {}
    if summary.unread_share:
        cause = read_error or "the file holds no data there"
        faults[PARTLY_READ] = f"{max(summary.unread_share, 0.001):.1%} of it could not be read ({cause})."
    if not has_content:
        return faults | {BLANK: "Nothing but empty glass was seen."}
    if summary.blurred_share > _MOST_BLURRED_SHARE:
        faults[OUT_OF_FOCUS] = f"{summary.blurred_share:.0%} of the material is too blurred to judge. Scan it again."
    if min_cells is None:
        min_cells = min(_CELLS_WANTED, max(_FEWEST_CELLS, round(_CELLS_A_MM2 * (summary.area_mm2 or 0))))
    if (summary.cells or 0) < min_cells:
        faults[TOO_SPARSE] = f"Cells found: {summary.cells:,}. At least {min_cells:,} are wanted."
    return faults
