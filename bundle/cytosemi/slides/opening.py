"""Finding slides, and choosing each one's reader."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import openslide
import tifffile

from cytosemi.data.images import ReadOptions, read_image
from cytosemi.data.listing import IMAGE_SUFFIXES, has_suffix
from cytosemi.data.planes import NO_OPTIONS
from cytosemi.data.provenance import is_enhanced
from cytosemi.data.samples import Sample, find_samples
from cytosemi.errors import InputError
from cytosemi.slides.scanner import ScannerSlide
from cytosemi.slides.slide import Field, Slide

_DICOM_SUFFIXES = (".dcm", ".dicom")
_TIFF_SUFFIXES = (".tif", ".tiff", ".svs", ".btf", ".tf8", ".qptiff")
_SCANNER_SUFFIXES = (".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi", ".avs")
SLIDE_SUFFIXES = tuple(dict.fromkeys((*IMAGE_SUFFIXES, *_TIFF_SUFFIXES, *_SCANNER_SUFFIXES, *_DICOM_SUFFIXES)))
_MOST_STRIP_PIXELS = 1 << 22


def find_slides(dataset: Path) -> list[Sample]:
    """As `find_samples`, with each slide once, however many rows or files it has."""
    samples = find_samples(dataset, suffixes=SLIDE_SUFFIXES, once=True)
    if dicoms := [sample.image for sample in samples if has_suffix(sample.image, _DICOM_SUFFIXES)]:
        from cytosemi.slides.dicom import lesser_levels

        lesser = lesser_levels(dicoms)
        samples = [sample for sample in samples if sample.image not in lesser]
    return samples


def open_slide(path: Path, options: ReadOptions = NO_OPTIONS) -> Slide:
    slide = None
    if path.is_file() and not is_read_whole(path):
        with _explaining_failure(path):
            slide = _open_by_region(path, options)
    slide = slide or Field(read_image(path, options))
    slide.is_enhanced = is_enhanced(path)
    return slide


def is_read_whole(path: Path) -> bool:
    """Whether it is a plain field, and not a slide that is read by region."""
    if not has_suffix(path, _TIFF_SUFFIXES):
        return not has_suffix(path, (*_DICOM_SUFFIXES, *_SCANNER_SUFFIXES))
    if _is_scanners_tiff(path):
        return False
    with _explaining_failure(path), tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        has_short_strips = page.rowsperstrip * page.imagewidth <= _MOST_STRIP_PIXELS < page.size // 64
        return not (page.is_tiled or has_short_strips) or page.tags.valueof("Orientation", 1) != 1


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except Exception as error:  # each format's library has errors of its own
        raise InputError(f"{path} cannot be opened as a slide ({error}). Copy or export it again.") from error


def _is_scanners_tiff(path: Path) -> bool:
    return openslide.OpenSlide.detect_format(path) not in (None, "generic-tiff", "aperio")


def _open_by_region(path: Path, options: ReadOptions) -> Slide:
    if has_suffix(path, _DICOM_SUFFIXES):
        from cytosemi.slides.dicom import DicomSlide, is_pyramid_level, read_header

        header = read_header(path)
        return ScannerSlide(path) if is_pyramid_level(header) else DicomSlide(path, header, options)
    if has_suffix(path, _SCANNER_SUFFIXES) or _is_scanners_tiff(path):
        return ScannerSlide(path)
    from cytosemi.slides.tiff import TiffSlide

    return TiffSlide(path, options)
