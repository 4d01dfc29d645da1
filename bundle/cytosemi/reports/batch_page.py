"""One row a slide: the batch's table and its page."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote

from cytosemi.data.tables import csv_text
from cytosemi.reports.page import render_page
from cytosemi.screening.verdict import SlideSummary

if TYPE_CHECKING:
    from cytosemi.screening.screener import Screener

_FIGURES = ("cells", "abnormal_cells", "top_abnormality", "examined_mm2", "area_mm2", "blurred_share", "unread_share")


def summary_table(summaries: Sequence[SlideSummary], screener: "Screener") -> str:
    """A slide that gave no result has empty counts, not zeros."""
    ploidy = ("high_dna_cells", "reference_nuclei") if screener.reference else ()
    header = ["slide", "status", *_FIGURES, "mpp", *ploidy, *(f"n_{name}" for name in screener.class_names), "remarks"]
    rows = (
        [
            summary.slide,
            summary.status,
            *(value and round(value, 4) for value in (getattr(summary, name) for name in (*_FIGURES, "mpp"))),
            *map((summary.ploidy or {}).get, ploidy),
            *map(summary.counts.get, screener.class_names),
            " ".join(summary.faults.values()),
        ]
        for summary in summaries
    )
    return csv_text(header, rows)


def batch_page(summaries: Mapping[str, SlideSummary], notes: Sequence[str]) -> str:
    """`summaries` are by folder. Slides that need a second look come first, then the most suspicious."""
    order = sorted(summaries.items(), key=lambda item: (not item[1].faults, -(item[1].top_abnormality or 0)))
    slides = [(f"./{quote(folder, errors='surrogateescape')}/report.html", summary) for folder, summary in order]
    return render_page("batch.html", slides=slides, notes=notes)
