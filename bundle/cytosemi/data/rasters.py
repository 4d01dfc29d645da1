"""Decode one plane of an image file, upright and with its stored values. Images and masks both start here."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from cytosemi.data.listing import NIFTI_SUFFIXES, has_suffix
from cytosemi.data.planes import MAX_PIXELS, ReadOptions, check_size, orient, pick_plane, scale_from, take_plane
from cytosemi.errors import InputError

Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit would warn of a 10,000 × 10,000 image

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_STRIP_ROWS = 256


@dataclass
class Raster:
    values: np.ndarray  # (H, W, C), in the file's own type
    alpha: np.ndarray | None = None  # (H, W)
    palette: np.ndarray | None = None  # (N, 3) uint8, where the values are indices
    is_lossy: bool = False
    mpp: float | None = None
    affine: np.ndarray | None = None
    affine_unit: str = "unknown"


def read_raster(path: Path, options: ReadOptions) -> Raster:
    if not path.is_file():
        raise InputError(f"{path} is missing. Correct its path, or take it out of the manifest.")
    try:
        if has_suffix(path, NIFTI_SUFFIXES):
            return _read_nifti(path, options)
        with path.open("rb") as file:
            is_tiff = file.read(4) in _TIFF_SIGNATURES
        if is_tiff:
            from cytosemi.data.tiff import read_tiff

            return read_tiff(path, options)
        return _read_with_pillow(path, options)
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} is over the limit of {MAX_PIXELS:,} pixels. Cut it into tiles.") from None
    except Exception as error:  # decoders fail on damaged files in every way there is
        reason = "not PNG, JPEG, BMP, TIFF or NIfTI" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{path} cannot be read ({reason}). Export it again, or leave it out.") from error


def _read_with_pillow(path: Path, options: ReadOptions) -> Raster:
    with Image.open(path, formats=("PNG", "JPEG", "BMP", "GIF", "WEBP")) as image:
        check_size(image.height, image.width)
        is_jpeg = image.format in ("JPEG", "MPO")  # a camera's further frames are previews
        image.seek(pick_plane(1 if is_jpeg else getattr(image, "n_frames", 1), options))
        if image.format == "PNG" and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile):
            import imagecodecs  # Pillow would keep only the upper 8 bits

            values = imagecodecs.png_decode(path.read_bytes())
        else:
            values = _to_array(image.convert("RGB") if image.mode == "CMYK" else image)
        values = orient(np.atleast_3d(values), image.getexif().get(ExifTags.Base.Orientation, 1))
        raster = Raster(values, is_lossy=is_jpeg)
        if values.shape[2] in (2, 4):
            raster.values, raster.alpha = values[..., :-1], values[..., -1]
        if image.mode == "P":
            colours = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
            raster.palette = np.pad(colours, ((0, 256 - len(colours)), (0, 0)))
        raster.mpp = scale_from(*image.info.get("dpi", (0, 0)), unit="inch")
        return raster


def _to_array(image: Image.Image) -> np.ndarray:
    """Copy in strips: `np.asarray` on the whole would briefly hold the picture three times."""
    first_row = np.asarray(image.crop((0, 0, image.width, 1)))
    values = np.empty((image.height, *first_row.shape[1:]), first_row.dtype)
    for top in range(0, image.height, _STRIP_ROWS):
        values[top : top + _STRIP_ROWS] = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))
    return values


def _read_nifti(path: Path, options: ReadOptions) -> Raster:
    import nibabel
    from numpy.lib.recfunctions import structured_to_unstructured

    volume = nibabel.load(path)
    assert isinstance(volume, nibabel.Nifti1Image)
    check_size(volume.shape[1], volume.shape[0], math.prod(volume.shape) * volume.get_data_dtype().itemsize)
    values = np.asanyarray(volume.dataobj)
    axes = "XYQQCQQ"[: values.ndim]
    if values.dtype.names:  # RGB or RGBA
        values, axes = structured_to_unstructured(values)[..., :3], axes + "S"
    affine, unit = volume.affine.copy(), volume.header.get_xyzt_units()[0]
    if options.plane and len(volume.shape) == 3 and volume.shape[2] > 1:
        affine[:, 3] += options.plane * affine[:, 2]  # the mask is that one slice, and must lie on it
    densities = (1 / float(size) if size else 0 for size in volume.header.get_zooms()[:2])
    mpp = scale_from(*densities, unit=unit)
    return Raster(take_plane(values, axes, options), mpp=mpp, affine=affine, affine_unit=unit)
