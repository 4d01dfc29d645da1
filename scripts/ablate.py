"""Measure what each part of the two methods is worth, and write the tables and the plot of docs/evidence.md.

usage: python scripts/ablate.py [--output FOLDER] [--only REGEX] [--page FILE]

CYTOSEMI_DATA names the folder of the sets. The same command goes on where it stopped. Each trial takes one thread,
so start as many copies as there are cores: they share the trials. Scores are logged to mlflow.db in the output.
"""

import argparse
import json
import multiprocessing
import os
import re
from contextlib import suppress
from pathlib import Path

import torch
from ablation.arms import SEGMENTATION, classification
from ablation.trials import Trial, run_trial, trials_of
from ablation.write_up import write_up
from filelock import FileLock, Timeout

from cytosemi.jobs.configs import read_config
from cytosemi.training.tracking import sqlite_uri

RESULT = "result.json"


def run_and_log(trial: Trial, data: Path, root: Path) -> None:
    from mlflow import MlflowClient

    torch.set_num_threads(1)
    result = run_trial(trial, data, root)
    with FileLock(root / "mlflow.lock"):
        client = MlflowClient(sqlite_uri(root / "mlflow.db"))
        known = client.get_experiment_by_name("ablation")
        experiment = known.experiment_id if known else client.create_experiment("ablation", (root / "mlruns").as_uri())
        run = client.create_run(experiment, run_name=trial.folder(Path()).as_posix()).info.run_id
        for name, value in {
            "set": trial.set_name,
            "arm": trial.arm.name,
            "draw": trial.draw,
            "minutes": trial.study.minutes,
        }.items():
            client.log_param(run, name, value)
        for name, value in result.items():
            if value is not None:
                client.log_metric(run, name, value)
        client.set_terminated(run)
    (trial.folder(root) / RESULT).write_text(json.dumps(result))
    print(trial.folder(Path()), result, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path("runs/ablation"))
    parser.add_argument("--only", default="", help="run only the trials whose folders match")
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[1] / "docs/evidence.md")
    arguments = parser.parse_args()
    data, root = Path(os.environ["CYTOSEMI_DATA"]).resolve(), arguments.output.resolve()
    studies = [*SEGMENTATION, *classification(read_config("train_classifier.json")["members"])]
    trials = [trial for study in studies for trial in trials_of(study)]

    def is_done(trial: Trial) -> bool:
        return (trial.folder(root) / RESULT).exists()

    for trial in trials:
        if re.search(arguments.only, trial.folder(Path()).as_posix()) and (not trial.parent or is_done(trial.parent)):
            with suppress(Timeout), FileLock(trial.folder(root) / "trial.lock", blocking=False):
                if not is_done(trial):
                    # A process of its own gives back the trial's memory, and has the imports done already.
                    process = multiprocessing.Process(target=run_and_log, args=(trial, data, root))
                    process.start()
                    process.join()
    results = [(trial, json.loads((trial.folder(root) / RESULT).read_text())) for trial in filter(is_done, trials)]
    print(f"Trials done: {len(results)} of {len(trials)}.")
    if len(results) == len(trials):
        write_up(arguments.page, studies, results)


if __name__ == "__main__":
    main()
