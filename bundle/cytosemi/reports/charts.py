"""Charts, as pictures to inline in a page."""

import base64
import io
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def curves_by_stage(records: Sequence[Mapping[str, Any]], titles: Mapping[str, str]) -> str:
    """One panel a metric, against the step, with one colour a stage. `titles` maps each metric to its title."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    panels = figure.subplots(1, len(titles), sharex=True, squeeze=False)[0]
    for axes, (metric, title) in zip(panels, titles.items(), strict=True):
        for stage, group in groupby(records, lambda record: record["stage"]):
            steps, values = zip(*((each["step"], each["metrics"].get(metric, np.nan)) for each in group), strict=True)
            axes.plot(steps, values, "o-", label=stage, markersize=4)
        axes.set(title=title, xlabel="step")
    panels[0].legend(frameon=False)
    return _uri(figure)


def ranking_chart(scores: Sequence[float], reliable: Sequence[int]) -> str:
    figure = Figure(figsize=(10, 2.6), layout="constrained")
    axes, order = figure.subplots(), np.argsort(scores)[::-1]
    is_reliable = np.isin(order, reliable)
    for chosen, label in ((is_reliable, "reliable"), (~is_reliable, "relabelled later")):
        axes.plot(np.flatnonzero(chosen) + 1, np.array(scores)[order][chosen], ".", label=label)
    axes.set(xlabel="rank", ylabel="reliability")
    axes.legend(frameon=False)
    return _uri(figure)


def dna_histogram(indices: np.ndarray, threshold: float) -> str:
    """On a logarithmic scale, as a few cells matter. The last bar holds all that lie beyond it."""
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    axes, edges = figure.subplots(), np.linspace(0, 6, 121)
    axes.hist(indices.clip(max=edges[-1]), edges.tolist(), log=True)
    axes.axvline(threshold, color="#b3261e")
    axes.set(xlabel="DNA index", ylabel="nuclei", ylim=(0.5, None))
    return _uri(figure)


def _uri(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=105)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
