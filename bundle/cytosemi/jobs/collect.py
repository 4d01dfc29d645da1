"""`cytosemi collect`: a training set of what a person corrected or outlined on slides."""

import shlex
from pathlib import Path
from typing import Any

from cytosemi.data.images import ReadOptions
from cytosemi.errors import InputError
from cytosemi.inference.scale import ScaleOptions
from cytosemi.jobs.options import refuse_wrong_value
from cytosemi.loop.cell_crops import collect_cells
from cytosemi.loop.regions import collect_regions
from cytosemi.loop.set_writer import SetWriter
from cytosemi.outputs import Ledger, OutputFolder
from cytosemi.screening.record import RECORD
from cytosemi.slides.opening import find_slides


def run_collect(
    dataset_dir: Path | None = None,
    output_dir: Path = Path("runs/collect"),
    task: str | None = None,
    most_unlabelled: int | None = None,
    mpp: float | None = None,
    force_mpp: bool = False,
    channels: Any = None,
    plane: Any = None,
) -> None:
    if dataset_dir is None:
        raise InputError("Give --dataset_dir: the output of `cytosemi screen`, or slides with outlined regions.")
    if task not in (None, "segment", "classify"):
        raise InputError(f"--task takes segment or classify, not '{task}'.")
    refuse_wrong_value("most_unlabelled", most_unlabelled)
    refuse_wrong_value("mpp", mpp)
    if (dataset_dir.parent / RECORD).is_file() and dataset_dir.is_file():  # the corrected file stands for its slide
        dataset_dir = dataset_dir.parent
    screened = [path.parent for path in sorted(dataset_dir.rglob(RECORD)) if Ledger(path.parent).lists(RECORD)]
    with OutputFolder(output_dir) as outputs:
        writer, start = SetWriter(outputs), None
        if task == "classify" or (screened and task is None):
            start = collect_cells(screened, writer, 10_000 if most_unlabelled is None else most_unlabelled)
            manifest = writer.finish("label")
        else:
            options = ReadOptions(channels, plane), ScaleOptions(mpp, force_mpp)
            collect_regions(
                find_slides(dataset_dir), writer, 40 if most_unlabelled is None else most_unlabelled, *options
            )
            manifest = writer.finish("mask")
    command = ["cytosemi", "train", "--dataset_dir", str(manifest), *(["--init_from", start] if start else [])]
    print(f"Train on it:\n  {shlex.join([*command, '--output_dir', str(outputs.root / 'trained')])}")
