"""The app's two models: masks and their outlines, and classified cells."""

import math
import os
import tempfile
from abc import abstractmethod
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.utils.others.pathology import create_asap_annotations_xml, create_dsa_annotations_json
from PIL import ImageColor

from cytosemi.data.listing import NIFTI_SUFFIXES, has_suffix
from cytosemi.data.masks import write_mask
from cytosemi.data.samples import Sample
from cytosemi.inference.loading import LoadSample
from cytosemi.integrations.label.outlining import Outline, region_window, screen_region, segment_region
from cytosemi.integrations.label.submitted import Study
from cytosemi.integrations.label.workspace import Workspace
from cytosemi.reports.page import class_colour
from cytosemi.screening.cell_table import UNCLASSIFIED
from cytosemi.slides.opening import open_slide
from cytosemi.slides.slide import Slide, refusing_damage
from cytosemi.tiles import Window, whole

_WRITERS = {"asap": create_asap_annotations_xml, "dsa": create_dsa_annotations_json}


class OutliningTask(InferTask):
    """Answers the whole-slide requests of QuPath and DSA."""

    def __init__(self, workspace: Workspace, description: str) -> None:
        super().__init__(InferType.SEGMENTATION, None, 2, description)
        self.workspace = workspace

    @abstractmethod
    def class_indices(self) -> dict[str, int]: ...

    @abstractmethod
    def outlines(self, study: Study, slide: Slide, window: Window) -> list[Outline]: ...

    def is_valid(self) -> bool:
        return True

    def info(self) -> dict[str, Any]:
        return super().info() | {"labels": self.class_indices(), "pathology": True}

    def annotate(self, study: Study, request: dict[str, Any]) -> dict[str, Any]:
        """In the form of `MONAILabelApp.infer_wsi`."""
        with open_slide(study.image, self.workspace.read_options) as slide, refusing_damage(study.name):
            window = region_window(request.get("location") or (0, 0), request.get("size") or (0, 0), slide.shape)
            outlines = self.outlines(study, slide, window)
        output = request.get("output")
        text = _xml_text if output == "asap" else str
        colours = {text(name): ImageColor.getrgb(class_colour(index)) for name, index in self.class_indices().items()}
        elements = [{"label": text(name), "contours": [corners]} for name, corners in outlines]
        result = {
            "name": f"cytosemi {request['model']}",
            "description": self.description,
            "model": request["model"],
            "location": [span.start for span in window[::-1]],
            "size": [span.stop - span.start for span in window[::-1]],
            "annotations": [{"annotation": {"labels": colours, "elements": elements}}],
        }
        return {"file": _WRITERS[output](result, "WARNING")[0] if output in _WRITERS else None, "params": result}


class SegmentationTask(OutliningTask):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, "Segments a field, or outlines the objects in a region of a slide")

    def class_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.workspace.current("segment").class_names) if index}

    def outlines(self, study: Study, slide: Slide, window: Window) -> list[Outline]:
        return list(segment_region(self.workspace.predictor(), slide, study.scale(slide, self.workspace), window))

    def __call__(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The mask, in a file that the server deletes once it is sent."""
        path = Path(request["image"])
        item = LoadSample(self.workspace.read_options, self.workspace.scale_options)(Sample(path, path.name, ""))
        mask = np.asarray(self.workspace.predictor().predict(np.moveaxis(item["image"], 0, -1), item["mpp"]))
        wants_nifti = has_suffix(Path(f"mask{request.get('result_extension') or path.name}"), NIFTI_SUFFIXES)
        handle, name = tempfile.mkstemp(".nii.gz" if wants_nifti else ".png")
        os.close(handle)
        write_mask(Path(name), mask, item["affine"], item["affine_unit"])
        return name, {"label_names": self.class_indices()}


class CellTask(OutliningTask):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, "Finds and classifies cells, as screening does. For research, not diagnosis")

    def class_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.workspace.cell_classes or [UNCLASSIFIED], 1)}

    def outlines(self, study: Study, slide: Slide, window: Window) -> list[Outline]:
        return [(cell["label"], cell["outline"]) for cell in self._cells(study, slide, window)]

    def __call__(self, request: dict[str, Any]) -> tuple[None, dict[str, Any]]:
        """The rows of `cells.csv`."""
        path = Path(request["image"])
        with open_slide(path, self.workspace.read_options) as slide, refusing_damage(path.name):
            cells = self._cells(Study(path.name, path), slide, whole(slide.shape))
        known = [{key: value for key, value in cell.items() if not _is_nan(value)} for cell in cells]
        return None, {"cells": known}

    def _cells(self, study: Study, slide: Slide, window: Window) -> list[dict[str, Any]]:
        mpp, options = study.known_scale(slide, self.workspace), self.workspace.read_options
        return screen_region(self.workspace.screener(), slide, study.image, mpp, window, options)


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _xml_text(text: str) -> str:
    """MONAI Label pastes class names into its XML as they are, in the system's encoding."""
    return escape(text, {'"': "&quot;"}).encode("ascii", "xmlcharrefreplace").decode()
