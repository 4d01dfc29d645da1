"""Segmentation scores, pooled over images, with pictures of the best and the worst."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cytosemi.reports import metrics
from cytosemi.reports.metrics import plain
from cytosemi.reports.page import image_uri, overlay

_PICTURE_SIDE = 250


class Scoreboard:
    """Its memory does not grow with the images: only those now among the `pictures` best or worst are kept."""

    def __init__(self, class_names: Sequence[str], pictures: int = 4) -> None:
        self.class_names, self.pictures = list(class_names), pictures
        self.confusion = np.zeros((len(class_names),) * 2, np.int64)
        self.by_image: dict[str, float | None] = {}
        self._shown: list[dict[str, Any]] = []

    def add(self, name: str, pixels: np.ndarray, truth: np.ndarray, prediction: np.ndarray) -> None:
        confusion = metrics.confusion_matrix(truth, prediction, len(self.class_names))
        self.confusion += confusion
        self.by_image[name] = score = plain(metrics.mean_iou(confusion))
        if score is None or not self.pictures:
            return
        entry: dict[str, Any] = {"name": name, "score": score}
        ranked = sorted([*self._shown, entry], key=lambda shown: shown["score"])
        self._shown = ranked[: self.pictures] + ranked[self.pictures :][-self.pictures :]
        if any(shown is entry for shown in self._shown):
            entry["truth"], entry["prediction"] = (
                image_uri(overlay(pixels, mask, _PICTURE_SIDE)) for mask in (truth, prediction)
            )

    def metrics(self, prefix: str = "") -> dict[str, float]:
        by_class = zip(self.class_names, metrics.iou(self.confusion).tolist(), strict=True)
        return {f"{prefix}mean_iou": metrics.mean_iou(self.confusion), **{f"{prefix}iou/{n}": v for n, v in by_class}}

    def figures(self) -> dict[str, Any]:
        """The scores, from 0 to 1, as JSON holds them. A class that is neither true nor predicted has None."""
        iou, dice = metrics.iou(self.confusion), metrics.dice(self.confusion)
        return {
            "images": len(self.by_image),
            "mean_iou": plain(metrics.mean_iou(self.confusion)),
            "classes": {
                name: {"iou": plain(iou[index]), "dice": plain(dice[index]), "pixels": int(self.confusion[index].sum())}
                for index, name in enumerate(self.class_names)
            },
            "confusion": self.confusion.tolist(),
            "mean_iou_by_image": self.by_image,
        }

    def summary(self) -> dict[str, Any]:
        """The figures, and the pictures for a page."""
        middle = len(self._shown) // 2
        return {**self.figures(), "worst": self._shown[:middle], "best": self._shown[middle:][::-1]}
