"""Save class indices in the format that suits the image they belong to."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from cytosemi.data.images import Picture
from cytosemi.data.listing import NIFTI_SUFFIXES, has_suffix
from cytosemi.data.scheme import IGNORE
from cytosemi.reports.page import class_colour

# A palette leaves the indices as they are, and lets a person see them: 0, 1 and 2 would all look black.
_COLOURS = ("black", *map(class_colour, range(1, IGNORE)), "white")
_PALETTE = [level for colour in _COLOURS for level in ImageColor.getrgb(colour)]


def mask_suffix(picture: Picture) -> str:
    return ".png" if picture.affine is None else ".nii.gz"


def write_mask(path: Path, mask: np.ndarray, affine: np.ndarray | None = None, affine_unit: str = "unknown") -> None:
    """Write (H, W) class indices. A PNG is upright, as viewers show an input that has an EXIF rotation."""
    indices = np.asarray(mask, np.uint8)
    if has_suffix(path, NIFTI_SUFFIXES):
        import nibabel

        volume = nibabel.Nifti1Image(indices.T, np.eye(4) if affine is None else affine)
        volume.header.set_xyzt_units(affine_unit)
        nibabel.save(volume, path)
    else:
        image = Image.fromarray(indices)
        image.putpalette(_PALETTE)
        image.save(path, "PNG")
