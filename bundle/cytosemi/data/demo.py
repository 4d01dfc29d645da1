"""Generated smears, so that the commands can be tried with no data. They say nothing about accuracy."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from cytosemi.data.tables import csv_text
from cytosemi.data.tiff import write_tiff

CYTOPLASM, NUCLEUS = 1, 2
DEMO_MPP = 0.7
# Radii in pixels of the cell and its nucleus, and how common the kind is.
_CELL_KINDS = {"normal": (26, 5, 0.6), "low grade": (22, 8, 0.25), "high grade": (14, 10, 0.15)}
BETHESDA_NAMES = {"normal": "NILM", "low grade": "LSIL", "high grade": "HSIL"}
# Optical density in red, green and blue.
_CYTOPLASM_STAINS = np.array([[0.45, 0.2, 0.16], [0.1, 0.42, 0.3]])
_NUCLEUS_STAIN = np.array([0.7, 0.9, 0.45])


def draw_smear(height: int, width: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A (3, H, W) uint8 field of scattered cells, and its (H, W) classes."""
    density, mask = np.zeros((3, height, width)), np.zeros((height, width), np.uint8)
    for _ in range(max(2, height * width // 6000)):
        _add_cell(density, mask, generator.uniform(0, (height, width)), _pick_kind(generator), generator)
    return _photograph(density, generator), mask


def draw_cell(kind: str, generator: np.random.Generator, side: int = 64) -> np.ndarray:
    """A (3, side, side) uint8 crop of one cell."""
    density = np.zeros((3, side, side))
    _add_cell(density, np.zeros((side, side), np.uint8), generator.normal(side / 2, 2, 2), kind, generator)
    return _photograph(density, generator)


def demo_manifest(folder: Path, task: str) -> Path:
    """The manifest of the demo set in `folder`, which is generated if it is not there."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            write: Any = {"segment": write_smears, "classify": write_cells, "screen": write_slide}[task]
            made = write(Path(scratch) / "set").parent
            try:
                made.rename(folder)
            except OSError:
                if not folder.exists():  # or else another rank was quicker
                    raise
    return folder / "manifest.csv"


def write_smears(folder: Path, labelled: int = 6, unlabelled: int = 30, test: int = 8, side: int = 192) -> Path:
    """Write fields of mixed sizes with masks for some, and return their manifest."""
    generator, rows = np.random.default_rng(0), []
    for index in range(labelled + unlabelled + test):
        pixels, mask = draw_smear(side, side + 16 * (index % 3), generator)
        image = _save(folder, f"images/smear_{index:03}.png", np.moveaxis(pixels, 0, -1))
        has_mask = not labelled <= index < labelled + unlabelled
        target = _save(folder, f"masks/smear_{index:03}.png", mask) if has_mask else ""
        rows.append([image, target, "train" if index < labelled + unlabelled else "test"])
    return _save_manifest(folder, "mask", rows)


def write_cells(folder: Path, labelled: int = 60, unlabelled: int = 300, test: int = 90) -> Path:
    """Write cell crops with labels for some, and return their manifest."""
    generator, rows = np.random.default_rng(0), []
    for index in range(labelled + unlabelled + test):
        kind = list(_CELL_KINDS)[index % 3] if index < 6 else _pick_kind(generator)
        image = _save(folder, f"images/cell_{index:04}.png", np.moveaxis(draw_cell(kind, generator), 0, -1))
        has_label = not labelled <= index < labelled + unlabelled
        rows.append([image, kind if has_label else "", "train" if index < labelled + unlabelled else "test"])
    return _save_manifest(folder, "label", rows)


def write_slide(folder: Path, fields: int = 4, side: int = 256) -> Path:
    """Write a tiled TIFF of `fields` × `fields` smears, and return its manifest."""
    generator = np.random.default_rng(0)
    smears = [[draw_smear(side, side, generator)[0] for _ in range(fields)] for _ in range(fields)]
    folder.mkdir(parents=True, exist_ok=True)
    write_tiff(folder / "slide.tif", np.block(smears), DEMO_MPP, tile=(256, 256))
    return _save_manifest(folder, "label", [["slide.tif", "", "test"]])


def _pick_kind(generator: np.random.Generator) -> str:
    return str(generator.choice(list(_CELL_KINDS), p=[share for *_, share in _CELL_KINDS.values()]))


def _add_cell(
    density: np.ndarray, mask: np.ndarray, centre: np.ndarray, kind: str, generator: np.random.Generator
) -> None:
    cell_radius, nucleus_radius, _ = _CELL_KINDS[kind]
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    offsets = rows - centre[0], columns - centre[1]
    distance, angle = np.hypot(*offsets), np.arctan2(*offsets)
    parts = (
        (CYTOPLASM, cell_radius, _CYTOPLASM_STAINS[generator.integers(2)]),
        (NUCLEUS, nucleus_radius, _NUCLEUS_STAIN),
    )
    for value, radius, stain in parts:
        ripple = sum(0.15 / lobes * np.cos(lobes * angle + generator.uniform(0, 7)) for lobes in (2, 3, 5))
        inside = distance < radius * generator.uniform(0.85, 1.15) * (1 + ripple)
        density[:, inside] += stain[:, None] * generator.uniform(0.7, 1.3)
        mask[inside] = np.maximum(mask[inside], value)


def _photograph(density: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    grain = 1 + ndimage.gaussian_filter(generator.normal(0, 0.6, density.shape[1:]), 1.2)
    light = generator.uniform(215, 245) * np.exp(-ndimage.gaussian_filter(density * grain, (0, 0.8, 0.8)))
    return (light + generator.normal(0, 3, light.shape)).clip(0, 255).astype(np.uint8)


def _save(folder: Path, name: str, values: np.ndarray) -> str:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(folder / name)
    return name


def _save_manifest(folder: Path, target: str, rows: list[list[str]]) -> Path:
    (folder / "manifest.csv").write_text(csv_text(["image", target, "split"], rows), encoding="utf-8", newline="")
    return folder / "manifest.csv"
