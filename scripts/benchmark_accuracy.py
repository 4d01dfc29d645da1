"""Train on the public sets, score the test rows, and print each run's time and memory.

usage: python scripts/benchmark_accuracy.py herlev/segment_few_0 [more] [--preset supervised] [-- --option value]

CYTOSEMI_DATA names the folder of the sets; the independent scorer, score.py, lies beside it. With --tuning, a
third of the training groups that no draw labels stand in for the test rows: choose defaults on those alone.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path


def read_rows(manifest: Path) -> list[dict[str, str]]:
    with manifest.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def tuning_manifest(manifest: Path, folder: Path) -> Path:
    job = manifest.stem.split("_")[0]
    target = "mask" if job == "segment" else "label"
    truth = {row["image"]: row[target] for row in read_rows(manifest.with_name(f"{job}_all.csv"))}
    rows = [row for row in read_rows(manifest) if row["split"] == "train"]
    draws = manifest.parent.glob(f"{manifest.stem.rsplit('_', 1)[0]}_*.csv")
    labelled = [row for draw in draws for row in read_rows(draw) if row["split"] == "train" and row[target]]
    groups = sorted({row["group"] for row in rows} - {row["group"] for row in labelled})
    share = 0.35
    if len(groups) < 3:  # nearly every group has a label, so some labels must go too
        groups, share = sorted({row["group"] for row in rows}), 0.25
    random.Random(0).shuffle(groups)
    held = set(groups[: int(share * len(groups))])
    for row in rows:
        if row["group"] in held:
            row.update({"split": "test", target: truth[row["image"]]})
        row.update({column: str(manifest.parent / row[column]) for column in ("image", "mask") if row.get(column)})
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "tuning.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return folder / "tuning.csv"


def recall_by_class(manifest: Path, predictions: Path) -> dict[str, str]:
    guesses = {row["image"]: row["label"] for row in read_rows(predictions)}
    tested = [row for row in read_rows(manifest) if row["split"] == "test"]
    hits = Counter(row["label"] for row in tested if guesses[row["image"]] == row["label"])
    return {label: f"{hits[label]}/{count}" for label, count in Counter(row["label"] for row in tested).most_common()}


def run_cytosemi(*arguments: object, ranks: int = 1) -> dict[str, float]:
    """`gigabytes` is that of the largest process."""
    launcher = ["-m", "torch.distributed.run", f"--nproc_per_node={ranks}", "--master_addr=127.0.0.1"]
    command = [sys.executable, *(launcher if ranks > 1 else []), "-m", "cytosemi", *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=sys.stderr, env={"GLOO_SOCKET_IFNAME": "lo", **os.environ})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"cytosemi {arguments[0]} failed")
    return {"minutes": round((time.perf_counter() - started) / 60, 2), "gigabytes": round(usage.ru_maxrss / 1e6, 2)}


def score_model(run: Path, manifest: Path, scorer: Path, *options: object) -> dict[str, object]:
    common = "--dataset_dir", manifest, "--output_dir", run, "--model_dir", run / "model"
    run_cytosemi("predict", *common, "--split", "test", *options)
    predictions = run / "masks" if (run / "masks").is_dir() else run / "predictions.csv"
    scores = json.loads(subprocess.check_output([sys.executable, scorer, manifest, predictions]))
    return scores | ({"recall": recall_by_class(manifest, predictions)} if predictions.is_file() else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifests", nargs="+")
    parser.add_argument("--preset")
    parser.add_argument("--ranks", type=int, default=1, help="train in so many processes")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark"))
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, options = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    options += ["--preset", arguments.preset] if arguments.preset else []
    data = Path(os.environ["CYTOSEMI_DATA"]).resolve()

    for name in arguments.manifests:
        folder = arguments.output / name / (arguments.preset or "default")
        if (folder / "run.json").exists():
            sys.exit(f"{folder} holds a run, which would be resumed and so mistimed. Give another --output.")
        manifest = tuning_manifest(data / f"{name}.csv", folder) if arguments.tuning else data / f"{name}.csv"
        cost = run_cytosemi("train", "--dataset_dir", manifest, "--output_dir", folder, *options, ranks=arguments.ranks)
        scores = score_model(folder, manifest, data.parent / "score.py")
        if "classify" in name:
            scores["whole_vote"] = score_model(folder, manifest, data.parent / "score.py", "--sure", 1)
        print(json.dumps({"manifest": name, "options": " ".join(options), **cost, **scores}), flush=True)


if __name__ == "__main__":
    main()
