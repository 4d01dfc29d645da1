"""The evidence page's tables and plot."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from ablation.arms import DEFAULT, Study
from ablation.trials import RANDOM, SUGGESTED, Trial
from matplotlib.figure import Figure

Results = list[tuple[Trial, dict[str, Any]]]
_SCORE_NAMES = {"miou": "mIoU", "foreground_iou": "nucleus IoU", "accuracy": "accuracy", "macro_f1": "macro F1"}


def write_up(page: Path, studies: list[Study], results: Results) -> None:
    """Replace what stands between `<!-- NAME -->` and `<!-- end -->` in the page, and draw the plot beside it."""
    tables = {
        study.title: _arms_table(study, [each for each in results if each[0].study is study]) for study in studies
    }
    of_labels, results = (
        [study for study in studies if study.label_set],
        [each for each in results if each[0].study.label_set],
    )
    tables["labels"] = _picks_table(of_labels, results)
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    text = marked.sub(lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
    _plot(of_labels, results).savefig(page.with_suffix(".png"), dpi=90)


def _by_draw(
    results: Results, set_name: str, arm: str, labels: str | None = None, key: str = "score"
) -> dict[int, Any]:
    wanted = set_name, arm, labels
    return {
        trial.draw: found[key] for trial, found in results if (trial.set_name, trial.arm.name, trial.labels) == wanted
    }


def _spread(scores: dict[int, float]) -> str:
    values = list(scores.values())
    if len(values) < 2:
        return f"{values[0]:.1f}" if values else "–"
    return f"{np.mean(values):.1f} ({min(values):.1f}–{max(values):.1f})"


def _change(scores: dict[int, float], base: dict[int, float]) -> str:
    """Within each draw, since the draws differ more than the arms do."""
    return ", ".join(f"{scores[draw] - base[draw]:+.1f}" for draw in sorted(scores) if draw in base).replace("-", "−")


def _heading(study: Study, set_name: str) -> str:
    return f"{set_name.split('/')[0]} {_SCORE_NAMES[study.sets[set_name]]}"


def _arms_table(study: Study, results: Results) -> str:
    rows = [["Arm", "Against", *(cell for name in study.sets for cell in (_heading(study, name), "change")), "CPU s"]]
    for arm in study.arms:
        is_base = arm is study.arms[0]
        row, seconds = [arm.name, "" if is_base else arm.against], []
        for name in study.sets:
            scores = _by_draw(results, name, arm.name)
            row += [_spread(scores), "" if is_base else _change(scores, _by_draw(results, name, arm.against))]
            seconds += filter(None, _by_draw(results, name, arm.name, key="cpu_seconds").values())
        rows.append([*row, f"{np.mean(seconds):.0f}" if seconds else ""])
    return _markdown(rows)


def _picks_table(studies: list[Study], results: Results) -> str:
    rows = [["Score", "Labels added", "At random", "From `label_next.csv`", "Against random"]]
    for study in studies:
        chance, chosen = (_by_draw(results, study.label_set, DEFAULT, kind) for kind in (RANDOM, SUGGESTED))
        heading = _heading(study, study.label_set)
        rows.append([heading, str(study.added_labels), _spread(chance), _spread(chosen), _change(chosen, chance)])
    return _markdown(rows)


def _markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def _plot(studies: list[Study], results: Results) -> Figure:
    figure = Figure(figsize=(9, 3), layout="constrained")
    for axes, study in zip(figure.subplots(1, len(studies)), studies, strict=True):
        points = sorted(
            (found["labels"], found["score"])
            for trial, found in results
            if (trial.set_name, trial.arm.name, trial.draw) == (study.label_set, DEFAULT, 0)
            and trial.labels not in (RANDOM, SUGGESTED)
        )
        axes.semilogx(*np.reshape(points, (-1, 2)).T, "o-")
        for point in points:
            axes.annotate(f"{point[1]:.1f}", point, xytext=(0, 6), textcoords="offset points", ha="center")
        axes.set_xticks([count for count, _ in points], [str(count) for count, _ in points])
        axes.minorticks_off()
        axes.margins(0.08, 0.15)
        axes.set(xlabel="labels", title=_heading(study, study.label_set))
        axes.spines[["top", "right"]].set_visible(False)
    return figure
