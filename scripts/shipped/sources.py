"""The training rows of the sets that the shipped models may learn from."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

CRIC_MPP, CRIC_CROP = 0.25, 90
BTTFA_MPP = 0.8  # estimated: its median nucleus is 8.9 pixels across, and a normal one about 7 µm


@dataclass(frozen=True)
class Sources:
    """`held_out` names groups to leave out, so that settings can be chosen on them."""

    folder: Path
    held_out: tuple[str, ...] = ()

    def rows(self, manifest: str) -> list[dict[str, str]]:
        path = self.folder / manifest
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [{"group": Path(row["image"]).stem, **row} for row in csv.DictReader(file)]
        return [
            row | {column: str(path.parent / row[column]) for column in ("image", "mask") if column in row}
            for row in rows
            if row["split"] == "train" and row["group"] not in self.held_out
        ]

    def marked_fields(self) -> dict[str, np.ndarray]:
        """Each CRIC field's file, and its (N, 2) marks (x, y)."""
        marks = defaultdict(list)
        for row in self.rows("cric/field_cells.csv"):
            marks[row["image"]].append((int(row["x"]), int(row["y"])))
        return {image: np.array(points) for image, points in marks.items()}


def read_rgb(path: str) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB"))


def far_from(points: np.ndarray, marks: np.ndarray, distance: float) -> np.ndarray:
    return points[np.linalg.norm(points[:, None] - marks, axis=2).min(1) > distance]
