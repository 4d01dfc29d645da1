"""Handlers that write a segmenter's masks, or its scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cytosemi.data.listing import NIFTI_SUFFIXES, has_suffix
from cytosemi.data.masks import MaskScheme, write_mask
from cytosemi.data.samples import Sample
from cytosemi.inference.loading import ForgivingLoader
from cytosemi.inference.output_handler import OutputHandler, ScoreHandler
from cytosemi.reports.scoreboard import Scoreboard


class MaskWriter(OutputHandler):
    """Write `masks/<stem>.png`, or `.nii.gz` for a NIfTI image."""

    def __init__(self, output_dir: Path, samples: Sequence[Sample]) -> None:
        super().__init__(output_dir, [_mask_name(sample) for sample in samples])

    def add(self, batch: Any, output: Any) -> None:
        (item,) = batch
        with self.outputs.writing(_mask_name(item["sample"])) as path:
            write_mask(path, output["pred"], item["affine"], item["affine_unit"])


class MaskScorer(ScoreHandler):
    def __init__(self, output_dir: Path, scheme: MaskScheme, loader: ForgivingLoader) -> None:
        super().__init__(output_dir, loader, scheme.notes)
        self.board = Scoreboard(scheme.class_names)

    def add(self, batch: Any, output: Any) -> None:
        (item,) = batch
        self.board.add(item["sample"].name, item["image"], item["label"], output["pred"])

    def score(self) -> None:
        figures = self.board.figures()
        self.write_scores(figures, "segmentation_evaluation.html", scores=self.board.summary())
        if figures["mean_iou"] is not None:
            print(f"Mean IoU {figures['mean_iou']:.1%}; images scored: {figures['images']}.")


def _mask_name(sample: Sample) -> str:
    return f"masks/{sample.output_stem}{'.nii.gz' if has_suffix(sample.image, NIFTI_SUFFIXES) else '.png'}"
