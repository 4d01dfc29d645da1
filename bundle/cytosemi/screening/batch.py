"""Screening a list of slides. Each is a piece of work of its own, with a folder of its own."""

import hashlib
import json
import sys
import time
import traceback
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cytosemi import ranks
from cytosemi.data.images import ReadOptions
from cytosemi.data.samples import Sample
from cytosemi.errors import InputError
from cytosemi.inference.saved_model import SavedModel
from cytosemi.inference.scale import ScaleOptions
from cytosemi.outputs import Ledger, OutputFolder
from cytosemi.reports.batch_page import batch_page, summary_table
from cytosemi.reports.cell_files import CELLS_CSV, CELLS_GEOJSON, write_cell_files
from cytosemi.reports.slide_page import failure_page, slide_page
from cytosemi.screening.record import RECORD, read_record, record_text
from cytosemi.screening.screener import Screener
from cytosemi.screening.verdict import NO_SCALE, UNREADABLE, SlideSummary
from cytosemi.slides.opening import open_slide
from cytosemi.slides.slide import Slide
from cytosemi.training.run_folder import digest

_REPORT, _TABLE = "report.html", "summary.csv"
_SLIDE_FILES = (CELLS_CSV, CELLS_GEOJSON, _REPORT, RECORD)
_SAMPLED_BYTES = 1 << 20


class SlideBatch:
    """Screens what is not done yet, and writes the batch's summary. Each slide goes to the first rank that is free.

    Args:
        samples: The slides.
        screener: Screens one.
        output_dir: Gets a folder a slide.
        read_options, scale_options: How slides are read.
        models: The segmenter and the classifier, if there is one.
        settings: All else that shapes a result. A slide that was screened with other settings is screened again.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        screener: Screener,
        output_dir: Path,
        read_options: ReadOptions,
        scale_options: ScaleOptions,
        models: Sequence[SavedModel | None],
        settings: Mapping[str, Any],
    ) -> None:
        self.samples, self.screener, self.root = samples, screener, Path(output_dir).absolute()
        self.read_options, self.scale_options = read_options, scale_options
        shaping = {name: value for name, value in settings.items() if not name.endswith(("_dir", "split"))}
        files = [path for model in models if model for path in model.files]
        self._method = digest([json.dumps(shaping, default=str, sort_keys=True), *files])

    def run(self) -> None:
        with OutputFolder(self.root) if ranks.is_first() else nullcontext() as outputs:
            summaries = ranks.on_first(lambda: self._prepare(outputs))
            waiting = [place for place, summary in enumerate(summaries) if summary is None]
            own = {}
            for number, place in ranks.take_turns(waiting):
                own[place] = summary = self.screen(self.samples[place])
                print(f"[{number}/{len(waiting)}] {summary.slide}: {_headline(summary)}", flush=True)
            screened = ChainMap(*ranks.gather(own))
            if outputs is None:
                return
            done = {
                sample.output_stem: summaries[place] or screened[place] for place, sample in enumerate(self.samples)
            }
            outputs.write_table(_TABLE, summary_table(list(done.values()), self.screener))
            outputs.write_text(_REPORT, batch_page(done, self.samples[0].listing_notes))
        print(f"Open {self.root / _REPORT}")
        if failed := [summary for summary in done.values() if summary.has_failed]:
            heading = f"{len(failed)} of {len(done)} slides were not screened in full:"
            lines = (f"{each.slide}: {each.status}. {next(iter(each.faults.values()))}" for each in failed)
            raise InputError("\n- ".join([heading, *lines]))

    def screen(self, sample: Sample) -> SlideSummary:
        """Screen one slide into its folder. The record goes last, so a folder that has one is whole."""
        with OutputFolder(self._folder(sample)) as folder:
            for name in _SLIDE_FILES[::-1]:
                folder.remove(name)
            summary = self._open_and_screen(sample, folder)
            if summary.cells is None:
                folder.write_text(_REPORT, failure_page(summary))
            grader = self.screener.grader
            facts = {
                "fingerprint": self._fingerprint(sample),
                "read_options": asdict(self.read_options),
                "classifier": grader and {"folder": grader.model.option, "class_names": grader.class_names},
                "crop": self.screener.crop,
            }
            folder.write_text(RECORD, record_text(summary, sample.image, folder.root, facts))
        return summary

    def _prepare(self, outputs: Any) -> list[SlideSummary | None]:
        """Each slide's result, if it has one. Refuses now if screening the others would overwrite the user's files."""
        outputs.claim([_TABLE, _REPORT])
        summaries = list(map(self._finished, self.samples))
        for sample, summary in zip(self.samples, summaries, strict=True):
            if summary is None and self._folder(sample).exists():
                with OutputFolder(self._folder(sample)) as folder:
                    folder.claim(_SLIDE_FILES)
        if any(summaries):
            print(f"Already screened: {sum(map(bool, summaries))} of {len(self.samples)}.")
        for name in (_TABLE, _REPORT):  # a killed batch must not leave an earlier one's summary
            outputs.remove(name)
        return summaries

    def _open_and_screen(self, sample: Sample, folder: OutputFolder) -> SlideSummary:
        try:
            slide = open_slide(sample.image, self.read_options)
        except InputError as error:
            return SlideSummary(sample.name, {UNREADABLE: str(error)})
        with slide:
            try:
                mpp = self.scale_options.resolve(slide.mpp, sample.name)
            except InputError as error:
                return SlideSummary(sample.name, {NO_SCALE: str(error)})
            if mpp is None:
                return SlideSummary(sample.name, {NO_SCALE: "The file does not say its µm per pixel. Give --mpp."})
            if faults := self.screener.refusal(slide, mpp):
                return SlideSummary(sample.name, faults, mpp)
            try:
                return self._screen_open(slide, mpp, sample.name, folder)
            except InputError:  # a full disk is no fault of this slide, and would fail the others too
                raise
            except Exception as error:
                traceback.print_exc()
                return SlideSummary(sample.name, {UNREADABLE: f"Screening failed on it: {error!r}."}, mpp)

    def _screen_open(self, slide: Slide, mpp: float, name: str, folder: OutputFolder) -> SlideSummary:
        started = time.perf_counter()
        found = self.screener(slide, mpp, name)
        with closing(found.table):
            screened = time.perf_counter()
            write_cell_files(folder, found, self.screener.class_names)
            folder.write_text(_REPORT, slide_page(found, slide, self.screener))
        seconds = found.summary.seconds | {"writing": time.perf_counter() - screened}
        seconds["elapsed"] = time.perf_counter() - started
        found.summary.seconds = {stage: round(value, 2) for stage, value in seconds.items()}
        return found.summary

    def _folder(self, sample: Sample) -> Path:
        return self.root / sample.output_stem

    def _finished(self, sample: Sample) -> SlideSummary | None:
        """The slide's result, if it stands. A failure is tried again, unless a person has worked on its cells."""
        folder = self._folder(sample)
        if not (ledger := Ledger(folder)).is_unedited(RECORD):
            return None
        record = read_record(folder)
        summary = SlideSummary(**record["summary"] | {"slide": sample.name})
        is_whole = all((folder / name).exists() for name in _SLIDE_FILES)
        if record["fingerprint"] != self._fingerprint(sample) or not is_whole:
            return None
        return None if summary.has_failed and ledger.is_unedited(CELLS_CSV) else summary

    def _fingerprint(self, sample: Sample) -> str:
        """A slide is known by its size and three samples of its bytes: hashing gigabytes would slow every resume."""
        content = hashlib.sha256(self._method.encode())
        try:
            size = sample.image.stat().st_size
            with sample.image.open("rb") as file:
                for start in (0, size // 2, max(0, size - _SAMPLED_BYTES)):
                    file.seek(start)
                    content.update(file.read(_SAMPLED_BYTES))
        except OSError:
            return ""
        return f"{size}:{content.hexdigest()}"


def _headline(summary: SlideSummary) -> str:
    for explanation in summary.faults.values():
        print(f"warning: {summary.slide}: {explanation}", file=sys.stderr)
    if summary.cells is None:
        return summary.status
    abnormal = "" if summary.abnormal_cells is None else f", {summary.abnormal_cells:,} classed as abnormal"
    return f"{summary.status}; {summary.cells:,} cells{abnormal}, in {summary.examined_mm2:.3g} mm²"
