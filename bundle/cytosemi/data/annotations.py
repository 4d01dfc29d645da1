"""Annotation files in place of masks: QuPath GeoJSON, LabelMe and COCO."""

import base64
import io
import json
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cytosemi.data.coco import Coco
from cytosemi.data.outlines import IGNORE_NAMES, Drawing, Stencil
from cytosemi.data.planes import check_size
from cytosemi.data.text import read_text
from cytosemi.errors import InputError

MAX_ANNOTATION_BYTES = 100 * 1024**2
DETECTION_MARK = "cytosemi id"  # the measurement by which a screening's own detections are known

_loading = threading.Lock()  # threads that share a COCO file parse it once


def read_drawing(path: Path, image: Path) -> Drawing:
    content = _load(path)
    with explaining_faults(path):
        if isinstance(content, Coco):
            drawing = content.drawing(image)
        else:
            drawing = _from_labelme(content) if "shapes" in content else _from_geojson(content)
        if drawing.skipped and not drawing.outlines:
            raise InputError("marks only points, lines or bare boxes, which give no mask. Draw outlines.")
        return drawing


def coco_lookup(path: Path, images: list[Path]) -> list[Path]:
    """The images that a file annotates, if it is in COCO's format."""
    content = _load(path)
    return content.annotated(images) if isinstance(content, Coco) else []


def refuse_unreadable(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is missing. Correct its path, or take it out of the manifest.")
    if path.stat().st_size > MAX_ANNOTATION_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_ANNOTATION_BYTES >> 20} MB. Split it into several files.")


def _load(path: Path) -> Any:
    refuse_unreadable(path)
    status = path.stat()
    with _loading:
        return _parse(path, version=(status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=3)
def _parse(path: Path, version: tuple[int, int]) -> Any:
    text = read_text(path, cure="Export it again, or save it as UTF-8.")
    with explaining_faults(path):
        content = json.loads(text)
        return Coco(content) if "images" in content and "annotations" in content else content


@contextmanager
def explaining_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except Exception as error:  # JSON of another shape fails in every way there is
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not QuPath GeoJSON, LabelMe or COCO ({reason}). Export it again.") from error


def _from_geojson(content: Any) -> Drawing:
    from shapely.geometry import shape

    drawing, planes = Drawing(), set()
    for feature in features_of(content):
        geometry, name = feature.get("geometry", feature), feature_name(feature.get("properties") or {})
        if geometry is None:
            continue
        planes.add(tuple(geometry.get("plane", {}).get(axis, 0) for axis in "zt"))
        if is_our_detection(feature):  # a prediction is no truth, and the nucleus under it no background
            name = IGNORE_NAMES[0]
        if nucleus := feature.get("nucleusGeometry"):  # a QuPath cell
            drawing.add("nucleus", shape(nucleus))
        drawing.add(name or ("cytoplasm" if nucleus else ""), shape(geometry))
    if len(planes) > 1:
        raise InputError("has outlines on several planes of a stack. Export those of one plane.")
    return drawing


def features_of(content: Any) -> list[dict[str, Any]]:
    if isinstance(content, dict):
        return content["features"] if content["type"] == "FeatureCollection" else [content]
    return content


def measurements_of(feature: dict[str, Any]) -> dict[str, Any]:
    """QuPath has written them as a list, and since 0.4 as a map."""
    found = (feature.get("properties") or {}).get("measurements") or {}
    return found if isinstance(found, dict) else {each["name"]: each["value"] for each in found}


def is_our_detection(feature: dict[str, Any]) -> bool:
    """One that a person has turned into an annotation is theirs."""
    return DETECTION_MARK in measurements_of(feature) and feature["properties"].get("objectType") != "annotation"


def feature_name(properties: dict[str, Any]) -> str:
    name = properties.get("classification")
    if isinstance(name, dict):
        name = name.get("name") or ": ".join(name.get("names", ()))
    return str(name or properties.get("name") or "")


def _from_labelme(content: dict[str, Any]) -> Drawing:
    import shapely

    drawing = Drawing(
        size=(int(content["imageHeight"]), int(content["imageWidth"])) if content.get("imageHeight") else None
    )
    for item in content["shapes"]:
        name, points = str(item["label"] or ""), np.array(item["points"], float)
        match item.get("shape_type") or "polygon":
            case "polygon" | "oriented_rectangle" if len(points) >= 3:
                drawing.add(name, shapely.Polygon(points))
            case "rectangle":
                drawing.add(name, shapely.box(*points.min(0), *points.max(0)))
            case "circle":
                drawing.add(name, shapely.Point(points[0]).buffer(math.dist(*points)))
            case "mask":
                with Image.open(io.BytesIO(base64.b64decode(item["mask"])), formats=["PNG"]) as patch:
                    check_size(patch.height, patch.width)
                    drawing.add(name, Stencil(np.array(patch.convert("L")) > 0, int(points[0, 0]), int(points[0, 1])))
            case _:
                drawing.skipped += 1
    return drawing
