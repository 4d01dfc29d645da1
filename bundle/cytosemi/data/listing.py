"""What a folder or a manifest says about each image, and the file names that both understand."""

from dataclasses import dataclass, field
from pathlib import Path

from cytosemi.data.text import fold

NIFTI_SUFFIXES = (".nii", ".nii.gz")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".svs", *NIFTI_SUFFIXES)
ANNOTATION_SUFFIXES = (".json", ".geojson")
UNLABELLED = ("unlabeled", "unlabelled")
SPLITS = {
    "train": ("train", "training", *UNLABELLED),
    "val": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing", "holdout", "hold-out"),
}


@dataclass
class Entry:
    image: Path
    name: str
    mask: Path | None = None
    label: str = ""
    group: str = ""
    split: str = ""


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def stem(path: Path) -> str:
    """The file name without its extension. `.nii.gz` is one extension; other dots belong to the name."""
    return Path(path.stem).stem if has_suffix(path, (".nii.gz",)) else path.stem


def split_name(text: str) -> str:
    """`train`, `val` or `test` for their synonyms, and any other name in lower case."""
    return next((split for split, names in SPLITS.items() if fold(text) in names), text.strip().lower())
