"""ASAP's XML, in which QuPath's MONAI Label extension submits outlines."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely

from cytosemi.data.annotations import refuse_unreadable
from cytosemi.data.outlines import Drawing
from cytosemi.errors import InputError

_NO_AREA = ("dot", "pointset", "measurement", "line", "polyline", "points")


def read_asap(path: Path) -> Drawing:
    refuse_unreadable(path)
    drawing = Drawing()
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag != "ASAP_Annotations":
            raise ValueError(f"it begins with {root.tag}")
        for item in root.iter("Annotation"):
            points = sorted(item.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
            # ASAP writes a decimal comma where the system does.
            corners = np.array([[point.attrib[axis].replace(",", ".") for axis in "XY"] for point in points], float)
            kind, name = item.get("Type", "").lower(), item.get("PartOfGroup", "None")
            if len(corners) < 3 or kind in _NO_AREA:
                drawing.skipped += 1
            else:
                drawing.add("" if name == "None" else name, _area(kind, corners))
    except (ElementTree.ParseError, KeyError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not ASAP's XML ({error}). Submit the label again.") from error
    return drawing


def _area(kind: str, corners: np.ndarray) -> shapely.Geometry:
    if not np.isfinite(corners).all():
        raise ValueError("a coordinate is no number")
    if not (corners % 1).any():  # QuPath's extension cuts off the fractions
        corners = corners + 0.5
    if kind == "ellipse":  # QuPath gives the ends of its axes
        centre, radii = corners.mean(0), np.ptp(corners, axis=0) / 2
        return shapely.transform(shapely.Point(0, 0).buffer(1), lambda circle: centre + circle * radii)
    return shapely.Polygon(corners)
