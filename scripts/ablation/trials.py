"""One trial: an arm, on a set and a draw of its labels. Test rows are never read: tuning groups stand in for them."""

import csv
import json
import random
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ablation.arms import DEFAULT, ENHANCER, Arm, Study
from benchmark_accuracy import read_rows, tuning_manifest

from cytosemi.cli import main as cytosemi

SUGGESTED, RANDOM, ALL = "suggested", "random", "all"


@dataclass(frozen=True)
class Trial:
    """`labels` is None for the draw's own, a number, ALL, or the kind of picks that are added to the draw's."""

    study: Study
    set_name: str
    arm: Arm
    draw: int = 0
    labels: int | str | None = None

    def folder(self, root: Path) -> Path:
        arm = self.arm.name if self.labels is None else f"labels {self.labels}"
        name = "".join(letter if letter.isalnum() else "_" for letter in arm)
        return root / f"{self.study.minutes:g}" / self.set_name / name / str(self.draw)

    @property
    def parent(self) -> "Trial | None":
        """The trial that must be done first."""
        name = self.arm.same_model_as or (DEFAULT if self.labels == SUGGESTED else None)
        return name and replace(self, arm=Arm(name), labels=None)


def trials_of(study: Study) -> list[Trial]:
    default = study.arms[0]
    return [
        *(
            Trial(study, name, arm, draw)
            for arm in study.arms
            for name in study.sets
            for draw in arm.draws
            if name.startswith(arm.only_on)
        ),
        *(Trial(study, study.label_set, default, 0, count) for count in (*study.label_counts, ALL) if study.label_set),
        *(
            Trial(study, study.label_set, default, draw, kind)
            for draw in study.pick_draws
            for kind in (SUGGESTED, RANDOM)
        ),
    ]


def run_trial(trial: Trial, data: Path, root: Path) -> dict[str, Any]:
    folder, options, is_cells = trial.folder(root), trial.arm.options, trial.study.target == "label"
    minutes = trial.study.minutes
    manifest, rows = _write_manifest(trial, data, root)
    common, model, seconds = {"dataset_dir": manifest, "output_dir": folder}, folder, None
    if trial.arm.same_model_as:
        model = trial.parent.folder(root)
    else:
        if options.get("enhancer_dir") == ENHANCER:
            options = options | {"enhancer_dir": folder / "enhancer"}
            _run("train", common | {"task": "enhance", "output_dir": folder / "enhancer", "minutes": minutes})
        is_fresh, started = not (folder / "run.json").exists(), time.process_time()
        _run("train", common | {"minutes": minutes, "seed": trial.draw} | options)
        options, seconds = {}, time.process_time() - started if is_fresh else None
    _run(
        "predict",
        common | {"model_dir": model, "split": "test"} | ({"turns": 1, "sure": 1} if is_cells else {}) | options,
    )
    scorer = [sys.executable, data.parent / "score.py", manifest, folder / ("predictions.csv" if is_cells else "masks")]
    return {
        "score": json.loads(subprocess.check_output(scorer))[trial.study.sets[trial.set_name]],
        "labels": sum(bool(row[trial.study.target]) for row in rows if row["split"] == "train"),
        "scored": sum(row["split"] == "test" for row in rows),
        "cpu_seconds": seconds,
    }


def _run(command: str, options: dict[str, Any]) -> None:
    try:
        status = cytosemi([command, *(f"--{name}={value}" for name, value in options.items())])
    except SystemExit as stop:  # a finished run is not repeated
        status = stop.code
    if status:
        raise RuntimeError(f"cytosemi {command} failed")


def _write_manifest(trial: Trial, data: Path, root: Path) -> tuple[Path, list[dict[str, str]]]:
    source, target = data / f"{trial.set_name}_{trial.draw}.csv", trial.study.target
    path = tuning_manifest(source, trial.folder(root))
    rows = read_rows(path)
    if trial.labels is None:
        return path, rows
    every = read_rows(source.with_name(f"{source.stem.split('_')[0]}_all.csv"))
    truth = {Path(row["image"]).name: row[target] for row in every if row["split"] == "train"}
    training = [row for row in rows if row["split"] == "train"]
    random.Random(trial.draw).shuffle(training)
    own, rest = ([row for row in training if bool(row[target]) == kind] for kind in (True, False))
    if trial.labels == SUGGESTED:
        order = [Path(row["image"]).name for row in read_rows(trial.parent.folder(root) / "label_next.csv")]
        rest.sort(key=lambda row: order.index(Path(row["image"]).name))
    firsts = list({row.get("label"): row for row in own}.values())  # so that the fewest labels hold every class
    own.sort(key=lambda row: row not in firsts)
    added = len(own) + trial.study.added_labels
    count = {ALL: len(training), SUGGESTED: added, RANDOM: added}.get(trial.labels, trial.labels)
    for place, row in enumerate(own + rest):
        known = truth[Path(row["image"]).name]
        row[target] = "" if place >= count else str(source.parent / known) if target == "mask" else known
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path, rows
