"""Handlers that write a segmenter's masks, or its scores."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from cytosemi.data.listing import NIFTI_SUFFIXES, has_suffix
from cytosemi.data.masks import write_mask
from cytosemi.data.samples import Sample
from cytosemi.inference.loading import ForgivingLoader
from cytosemi.outputs import OutputFolder
from cytosemi.reports.page import render_page
from cytosemi.reports.scoreboard import Scoreboard


class OutputHandler:
    """Hold `output_dir` while an engine runs, having made sure first that `names` may be written."""

    def __init__(self, output_dir: Path, names: Sequence[str]) -> None:
        self.outputs, self.names = OutputFolder(Path(output_dir)), names

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda: self.outputs.open().claim(self.names))
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.add(engine.state.batch, engine.state.output))
        engine.add_event_handler(Events.COMPLETED, self.finish)
        engine.add_event_handler(Events.COMPLETED, self.outputs.close)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._release)

    def add(self, item: Any, output: Any) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        print(f"The results are in {self.outputs.root}")

    def _release(self, error: BaseException) -> None:
        self.outputs.close()
        raise error


class MaskWriter(OutputHandler):
    """Write `masks/<stem>.png`, or `.nii.gz` for a NIfTI image."""

    def __init__(self, output_dir: Path, samples: Sequence[Sample]) -> None:
        super().__init__(output_dir, [_mask_name(sample) for sample in samples])

    def add(self, item: Any, output: Any) -> None:
        with self.outputs.writing(_mask_name(item["sample"])) as path:
            write_mask(path, output["pred"], item["picture"].affine, item["picture"].affine_unit)


class MaskScorer(OutputHandler):
    """Write `metrics.json` and `report.html`."""

    def __init__(self, output_dir: Path, class_names: Sequence[str], loader: ForgivingLoader) -> None:
        super().__init__(output_dir, ["metrics.json", "report.html"])
        self.board, self.loader = Scoreboard(class_names), loader

    def add(self, item: Any, output: Any) -> None:
        self.board.add(item["sample"].name, item["image"], item["label"], output["pred"])

    def finish(self) -> None:
        notes = evaluation_notes(self.loader)
        figures = {**self.board.figures(), "notes": notes}
        self.outputs.write_text("metrics.json", json.dumps(figures, indent=1, ensure_ascii=False))
        page = render_page("segmentation_evaluation.html", scores=self.board.summary(), notes=notes)
        self.outputs.write_text("report.html", page)
        if figures["mean_iou"] is not None:
            print(f"Mean IoU {100 * figures['mean_iou']:.1f} on {figures['images']} images.", *notes, sep="\n")
        super().finish()


def evaluation_notes(loader: ForgivingLoader) -> list[str]:
    """What a reader of the scores must know."""
    notes = [f"Not scored: {failure}" for failure in loader.failures]
    if {"train", "test"} <= {sample.split for sample in loader.dataset.data}:
        notes.insert(0, "These scores include training rows, which flatters a model. Add --split test.")
    return notes


def _mask_name(sample: Sample) -> str:
    return f"masks/{sample.output_stem}{'.nii.gz' if has_suffix(sample.image, NIFTI_SUFFIXES) else '.png'}"
