"""Time each feature through each interface, on a small and a large input, beside its baseline in the same run.

usage: python scripts/benchmark_speed.py CLASSIFIER [--hosts]

CYTOSEMI_DATA names the folder of the sets, whose test rows are the inputs. It needs the pydensecrf extra, and with
--hosts the deploy extra. Run it on a quiet machine. benchmark_crf.py and benchmark_slide.py time the rest.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import numpy as np
import requests
from benchmark_accuracy import read_rows
from speed.baselines import resnet_seconds_a_cell, stock_segmentation, stock_training_step

import cytosemi
from cytosemi.data.images import read_image
from cytosemi.data.tiff import write_tiff
from cytosemi.jobs.configs import MODEL_DIR, config_file
from cytosemi.jobs.workflow import job_components

PORT = 18765
GIGAPIXEL_CROPS = 65_000


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def whole_command(*arguments: object, repeats: int = 1) -> float:
    """Of `python -m`, where OUT stands for a fresh folder."""

    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            words = [folder if word == "OUT" else str(word) for word in arguments]
            subprocess.run([sys.executable, "-m", *words], check=True, capture_output=True)

    return seconds(run, repeats)


def report(work: str, interface: str, ours: float, baseline: float) -> None:
    print(f"| {work} | {interface} | {ours:.3g} | {baseline:.3g} | {baseline / ours:.1f}× |", flush=True)


@contextmanager
def label_server(images: Path, model: Path) -> Iterator[str]:
    options = f"--dataset_dir={images}", f"--segmenter_dir={model}", f"--output_dir={images.with_name('label')}"
    server = subprocess.Popen(
        [sys.executable, "-m", "cytosemi", "label", f"--port={PORT}", *options], stdout=sys.stderr
    )
    try:
        while server.poll() is None:
            with suppress(requests.ConnectionError), closing(requests.get(f"http://127.0.0.1:{PORT}/info/")):
                break
            time.sleep(1)
        yield f"http://127.0.0.1:{PORT}"
    finally:
        server.kill()


def time_segmenting(data: Path, folder: Path, start_up: float, hosts: bool) -> None:
    """The shipped network with the default CRF, on images at its working scale."""
    model = shutil.copytree(MODEL_DIR / "nuclei", folder / "model")
    description = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(description | {"crf": {"iterations": 5}}))
    names = dict.fromkeys(row["image"] for row in read_rows(data / "cric/field_cells.csv") if row["split"] == "test")
    fields = [read_image(data / "cric" / name).pixels[:, :960, :1280] for name in list(names)[:6]]
    images = {"small": fields[0][:, :256, :320], "large": np.block([fields[:3], fields[3:]])}
    predictor, mpp = cytosemi.load(model), description["plan"]["mpp"] / description["plan"]["scale"]
    (folder / "images").mkdir()
    for name, pixels in images.items():
        write_tiff(folder / f"images/{name}.tif", pixels, mpp)
    stock = stock_segmentation(predictor.model)
    predictor.predict(fields[0], mpp), stock(images["small"])  # compiles what each needs
    list(predictor.predict_all([images["small"]] * 30, mpp))
    with label_server(folder / "images", model) if hosts else nullcontext() as server:
        for name, pixels in images.items():
            time_image(name, pixels, folder, predictor, stock, start_up, server)


def time_image(
    name: str, pixels: np.ndarray, folder: Path, predictor: object, stock: Callable, start_up: float, server: str | None
) -> None:
    work, path = f"Segment {pixels.shape[2]} × {pixels.shape[1]}", folder / f"images/{name}.tif"
    repeats, model = 3 if name == "small" else 1, folder / "model"
    baseline = seconds(lambda: stock(pixels), repeats)
    report(work, "Python", seconds(lambda: predictor.predict(path), 3), baseline)
    options = "--model_dir", model, "--dataset_dir", path, "--output_dir", "OUT"
    commands = {
        "`monai.bundle`": ("monai.bundle", "run", "--config_file", config_file("predict", "segment"), *options),
        "`cytosemi`": ("cytosemi", "predict", *options),
    }
    if server:
        address = f"{server}/infer/segmentation?output=image&image={name}"
        report(work, "Label", seconds(lambda: requests.post(address).raise_for_status(), 3), baseline)
        commands["Deploy"] = "cytosemi.integrations.deploy", "--job", "predict", "-m", model, "-i", path, "-o", "OUT"
    for interface, arguments in commands.items():
        report(work, interface, whole_command(*arguments, repeats=repeats), start_up + baseline)


def consume(predictor: object, images: list) -> None:
    list(predictor.predict_all(images))


def time_classifying(data: Path, folder: Path, start_up: float, classifier: Path) -> None:
    manifest, baseline = data / "pbc/classify_all.csv", resnet_seconds_a_cell()
    paths = [manifest.parent / row["image"] for row in read_rows(manifest) if row["split"] == "test"]
    predictor = cytosemi.load(classifier)
    crops = [read_image(path).pixels for path in paths]
    list(predictor.predict_all(crops))  # compiles
    report("Classify a cell", "Python", seconds(lambda: list(map(predictor.predict, crops[:100]))) / 100, baseline)
    options = "predict", f"--model_dir={classifier}", f"--dataset_dir={manifest}", "--split=test", "--output_dir"
    work, baseline = f"Classify {len(paths):,} cells", baseline * len(paths)
    for source, images in (("arrays", crops), ("files", paths)):
        report(work, f"Python, {source}", seconds(partial(consume, predictor, images), 3), baseline)
    report(work, "`cytosemi`", whole_command("cytosemi", *options, "OUT"), start_up + baseline)
    print(f"The gigapixel's baseline: {baseline / len(paths) * GIGAPIXEL_CROPS:.0f} s", file=sys.stderr)


def time_training_step(data: Path, folder: Path) -> None:
    options = {"dataset_dir": data / "dsb2018/segment_few_0.csv", "output_dir": folder / "steps", "minutes": 0.1}
    parser = job_components("train", "segment", options)
    trainer, dataset, average = map(parser.get_parsed_content, ("train::trainer", "train::dataset", "average"))
    batches, stock = iter(dataset), stock_training_step(parser.get_parsed_content("data"), average.network)

    def step() -> None:
        trainer._iteration(trainer, next(batches))
        average._update(trainer)

    report("A training step", "Python", seconds(step, 40), seconds(stock, 40))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("classifier", type=Path, help="one that was trained on pbc with the default members")
    parser.add_argument("--hosts", action="store_true", help="time MONAI Label and Deploy too")
    arguments, data = parser.parse_args(), Path(os.environ["CYTOSEMI_DATA"]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        (empty := Path(scratch, "empty.json")).write_text('{"run": []}')
        start_up = whole_command("monai.bundle", "run", "--config_file", empty, repeats=3)
        print(f"An empty bundle takes {start_up:.1f} s, which the baselines of whole commands include.\n")
        print("| Work | Interface | Seconds | Baseline | Ratio |\n| --- | --- | --- | --- | --- |")
        time_segmenting(data, Path(scratch), start_up, arguments.hosts)
        time_classifying(data, Path(scratch), start_up, arguments.classifier)
        time_training_step(data, Path(scratch))


if __name__ == "__main__":
    main()
