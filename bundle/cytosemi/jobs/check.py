"""`cytosemi check`: list every problem of a data set, and show how its masks were read."""

from pathlib import Path
from typing import Any

from cytosemi.data.check import check_dataset, guess_task
from cytosemi.data.images import ReadOptions
from cytosemi.errors import InputError
from cytosemi.jobs.inputs import list_samples
from cytosemi.outputs import OutputFolder
from cytosemi.reports.check_page import check_page


def run_check(
    dataset_dir: Path | None = None,
    output_dir: Path = Path("runs/check"),
    group_pattern: str | None = None,
    classes: Any = None,
    annotation: str | None = None,
    channels: Any = None,
    plane: Any = None,
) -> None:
    samples = list_samples(dataset_dir, output_dir, "segment", group_pattern=group_pattern)
    with OutputFolder(output_dir) as outputs:
        outputs.claim(["check.html"])
        options = ReadOptions(channels, plane)
        check = check_dataset(samples, guess_task(samples), classes, annotation, options, include_test=True)
        outputs.write_text("check.html", check_page(samples, check))
    unit = "pixels" if check.task == "segment" else "images"
    print(f"Images: {len(samples)}. Labelled: {sum(bool(row.mask or row.label) for row in samples)}.")
    print(*(f"  {name}: {count:,} {unit}" for name, count in check.class_counts.items()), sep="\n")
    print(
        *(f"note: {note}" for note in check.notes[len(samples[0].listing_notes) :]),
        f"Open {outputs.root / 'check.html'}",
        sep="\n",
    )
    if check.problems:
        raise InputError("\n- ".join(["The data has problems:", *check.problems]))
