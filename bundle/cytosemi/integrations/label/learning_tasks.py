"""Training from the submitted labels, and choosing what to label next."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from monailabel.interfaces.datastore import Datastore, DefaultLabelTag
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask

from cytosemi.data.samples import find_samples
from cytosemi.errors import InputError
from cytosemi.integrations.label.submitted import Study, source_name, write_cell_set, write_mask_set
from cytosemi.integrations.label.workspace import Workspace
from cytosemi.jobs.options import refuse_wrong_value
from cytosemi.jobs.startup import input_error_in
from cytosemi.jobs.workflow import run_job
from cytosemi.loop.regions import windows_with_content
from cytosemi.loop.set_writer import SetWriter
from cytosemi.outputs import OutputFolder
from cytosemi.slides.opening import open_slide
from cytosemi.tiles import window_around

_SET = "data"
_PATCH_SIDE, _PATCHES_OFFERED = 1024, 100
Place = tuple[int, int]  # (row, column)


def study_of(datastore: Datastore, name: str) -> Study:
    if not (image := datastore.get_image_uri(name)):
        raise InputError(f"The server's folder has no image named '{name}'. Give its file name without the extension.")
    label = datastore.get_label_uri(name, DefaultLabelTag.FINAL.value)  # predictions are kept under another tag
    source = source_name(name) != name and datastore.get_image_uri(source_name(name))
    return Study(name, Path(image), Path(label) if label else None, Path(source) if source else None)


class Trainer(TrainTask):
    """Each run takes all the labels so far, and starts from the model that the server was started with."""

    def __init__(self, workspace: Workspace, task: str) -> None:
        super().__init__("Trains on the submitted labels, with the other images as unlabelled")
        self.workspace, self.task = workspace, task

    def config(self) -> dict[str, Any]:
        return {"minutes": 10.0, "new_classes": False}

    def stats(self) -> dict[str, Any]:
        runs = self.workspace.runs(self.task)
        return {"model": str(runs[-1] / "model"), "report": str(runs[-1] / "report.html")} if runs else {}

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> dict[str, Any]:
        settings, studies = self.config() | request, [study_of(datastore, name) for name in datastore.list_images()]
        refuse_wrong_value("minutes", settings["minutes"])
        if not any(study.label for study in studies):
            raise InputError("No label has been submitted yet.")
        run, write_set = self.workspace.new_run(self.task), write_mask_set if self.task == "segment" else write_cell_set
        with OutputFolder(run / _SET) as outputs:
            manifest = write_set(studies, SetWriter(outputs), self.workspace)
        options = {"dataset_dir": manifest, "output_dir": run, "minutes": settings["minutes"]}
        if self.task == "segment":  # cells were cut from some level of their slide, and carry its scale
            options |= asdict(self.workspace.scale_options)
        if settings["new_classes"] is not True:
            options["init_from"] = self.workspace.starts[self.task].folder
        try:
            run_job("train", self.task, options | {"device": self.workspace.device})
        except Exception as error:
            if (fault := input_error_in(error)) is None:
                raise
            raise InputError(str(fault)) from None  # clients show only the last lines of the log
        return self.stats()


class Suggestions(Strategy):
    """The order of the last run's `label_next.csv`, then the other unlabelled images. None comes twice in a row."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("What the last training run most wants labelled")
        self.workspace = workspace
        self._offered: dict[tuple[str, Place | None], int] = {}

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> dict[str, Any] | None:
        if name := request.get("image"):
            return self._next_patch(study_of(datastore, name))
        unlabelled = dict.fromkeys(datastore.get_unlabeled_images())
        names = [name for name, _ in self._suggested() if name in unlabelled] + list(unlabelled)
        return {"id": self._take([(name, None) for name in names])[0]} if names else None

    def _next_patch(self, study: Study) -> dict[str, Any]:
        """QuPath asks for a region of the image that it shows."""
        with open_slide(study.image, self.workspace.read_options) as slide:
            places = [place for name, place in self._suggested() if name == study.name and place]
            windows = windows_with_content(slide, _PATCHES_OFFERED)
            places += [
                ((rows.start + rows.stop) // 2, (columns.start + columns.stop) // 2) for rows, columns in windows
            ]
            _, centre = self._take([(study.name, place) for place in places or [(0, 0)]])
            rows, columns = window_around(centre or (0, 0), slide.shape, _PATCH_SIDE**2)
        return {
            "id": study.name,
            "bbox": [columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start],
        }

    def _take(self, candidates: list[tuple[str, Place | None]]) -> tuple[str, Place | None]:
        chosen = min(candidates, key=lambda candidate: self._offered.get(candidate, 0))
        self._offered[chosen] = max(self._offered.values(), default=0) + 1
        return chosen

    def _suggested(self) -> Iterator[tuple[str, Place | None]]:
        """Each suggestion's image and, if it was cut from one, the place that its file is named for."""
        if runs := [run for task in self.workspace.starts for run in self.workspace.runs(task)[-1:]]:
            run = max(runs, key=lambda folder: (folder / "report.html").stat().st_mtime)
            for sample in find_samples(run / "label_next.csv"):
                if not (sample.mask or sample.label):
                    is_cut = sample.image.is_relative_to(run.resolve() / _SET)
                    yield sample.group, _middle(list(map(int, sample.image.stem.split("_")))) if is_cut else None


def _middle(corners: list[int]) -> Place:
    """Of x, y or of left, top, right, bottom."""
    return sum(corners[1::2]) * 2 // len(corners), sum(corners[::2]) * 2 // len(corners)
