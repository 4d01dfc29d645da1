"""Outlines drawn in QuPath or LabelMe, or stored as COCO."""

from pathlib import Path


def coco_lookup(path: Path, images: list[Path]) -> list[Path]:
    return []
