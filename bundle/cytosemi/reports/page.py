"""Self-contained HTML pages: templates, and pictures inlined as data URIs."""

import base64
import io
import math
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image, ImageColor

_COLOURS = ("#7f7f7f", "#00c853", "#ffd600", "#00b0ff", "#ff4081", "#aa00ff", "#ff6d00", "#1de9b6", "#8d6e63")


def render_page(template_name: str, **context: Any) -> str:
    """Fill a template of `reports/templates`. Every value is escaped, so users' text stays text."""
    environment = Environment(
        loader=PackageLoader("cytosemi.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = _percent
    environment.filters["area"] = lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    environment.globals["class_colour"] = class_colour
    return environment.get_template(template_name).render(**context)


def class_colour(index: int) -> str:
    """The colour of a class in every picture and legend. Class 0, the background, is grey."""
    return _COLOURS[1 + (index - 1) % (len(_COLOURS) - 1)] if index else _COLOURS[0]


def image_uri(pixels: np.ndarray, longest_side: int = 320, lossless: bool = False) -> str:
    """A (3, H, W) uint8 picture as a data URI, shrunk to fit `longest_side`."""
    picture = Image.fromarray(np.moveaxis(pixels, 0, -1))
    picture.thumbnail((longest_side, longest_side))
    buffer = io.BytesIO()
    kind = "png" if lossless else "jpeg"
    picture.save(buffer, kind, quality=85, subsampling=0)
    return f"data:image/{kind};base64," + base64.b64encode(buffer.getvalue()).decode()


def overlay(pixels: np.ndarray, mask: np.ndarray, longest_side: int = 320) -> np.ndarray:
    """Tint and outline each class of an (H, W) mask on a (3, H, W) picture; hatch what is ignored.

    The picture is brought to `longest_side` first, so that outlines are equally thin at any size.
    """
    scale = longest_side / max(mask.shape)
    size = (max(1, round(mask.shape[1] * scale)), max(1, round(mask.shape[0] * scale)))
    picture = np.array(Image.fromarray(np.moveaxis(pixels, 0, -1)).resize(size), np.float32)
    classes = np.array(Image.fromarray(mask.astype(np.uint8)).resize(size, Image.Resampling.NEAREST))
    padded = np.pad(classes, 1, mode="edge")
    neighbours = np.stack([padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]])
    opacity = np.where((neighbours != classes).any(0), 1.0, 0.2) * (classes > 0)
    palette = np.array([ImageColor.getrgb(class_colour(index)) for index in range(255)] + [(127, 127, 127)])
    hatching = np.indices(classes.shape).sum(0) % 6 == 0
    opacity = np.where(classes == 255, 0.8 * hatching, opacity)[..., None]
    return np.moveaxis(picture * (1 - opacity) + palette[classes] * opacity, -1, 0).astype(np.uint8)


def _percent(value: float | None, signed: bool = False) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{100 * value:+.1f}" if signed else f"{100 * value:.1f}"
