"""Folders of images: which files are masks, which image each belongs to, and which folders are classes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cytosemi.data.annotations import coco_lookup
from cytosemi.data.listing import (
    ANNOTATION_SUFFIXES,
    SPLITS,
    UNLABELLED,
    Entry,
    Listing,
    has_suffix,
    split_name,
    stem,
)
from cytosemi.data.provenance import Provenance
from cytosemi.data.text import fold, list_some
from cytosemi.errors import InputError

_IMAGE_FOLDERS = ("images", "image", "imgs", "img")
_MASK_FOLDERS = ("masks", "mask", "labels", "annotations", "gt", "ground_truth", "groundtruth")
_MASK_ENDING = re.compile(r"([-_.](masks?|labels?|seg|segmentation|gt|annotations?)|-d)$")
_IMAGE_ENDING = re.compile(r"[-_](image|img)$")
_UNREAD_IMAGE_SUFFIXES = (
    *(".czi", ".nd2", ".lif", ".heic", ".jp2"),
    *(".dcm", ".ndpi", ".mrxs", ".vsi", ".isyntax", ".kfb", ".sdpc", ".scn", ".bif"),
)


def list_folder(root: Path, suffixes: tuple[str, ...]) -> Listing:
    provenance = Provenance()
    # A run's outputs in a sub-folder are not data, even when edited.
    files = [path for path in _walk(root, set()) if root not in (provenance.writer(path) or root).parents]
    files = [path for path in files if not (has_suffix(path, ANNOTATION_SUFFIXES) and provenance.writer(path))]
    images, masks = _images_and_masks(root, files, suffixes)
    # Enhanced images count only when they are all that there is.
    images = [path for path in images if not provenance.writer(path)] or images
    left_out = [path for path in files if has_suffix(path, _UNREAD_IMAGE_SUFFIXES) and not has_suffix(path, suffixes)]
    if any(_top_folder(root, path) in _IMAGE_FOLDERS for path in images):
        inside = {path for path in images if _belongs_with_images_folder(root, path)}
        left_out += [path for path in images if path not in inside]
        images = [path for path in images if path in inside]
    if not images:
        raise InputError(f"{root} holds no images. These can be read: {' '.join(suffixes)}.")

    predicted = {path for path in masks if provenance.is_prediction(path)}
    paired, unused = _pair(root, images, [path for path in masks if path not in predicted])
    remarks = {
        "Left out, as outside the images folder or in a format that is not read": left_out,
        "Uncorrected predictions are not used as masks": sorted(predicted),
        "Not used as masks, since no image has their name or it has another mask": unused,
    }
    notes = [
        f"{remark}: {list_some(path.relative_to(root).as_posix() for path in paths)}."
        for remark, paths in remarks.items()
        if paths
    ]
    return Listing(_entries(root, images, paired), notes)


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back to a folder that holds it
        return
    try:
        children = sorted(os.scandir(folder), key=lambda child: child.name)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Allow reading it, or move it away.") from None
    for child in children:
        if not child.name.startswith(".") and child.name not in ("__MACOSX", "@eaDir"):
            yield from _walk(Path(child), above | {real}) if child.is_dir() else [Path(child)]


def _folders(root: Path, path: Path) -> tuple[str, ...]:
    return path.parts[len(root.parts) : -1]


def _top_folder(root: Path, path: Path) -> str:
    return fold("".join(_folders(root, path)[:1]))


def _belongs_with_images_folder(root: Path, path: Path) -> bool:
    return _top_folder(root, path) in _IMAGE_FOLDERS + UNLABELLED


def _own_folders(root: Path, path: Path) -> list[str]:
    """The folders above a file that say something other than 'images' or 'masks'."""
    return [folder for folder in _folders(root, path) if fold(folder) not in _IMAGE_FOLDERS + _MASK_FOLDERS]


def _stem(path: Path) -> str:
    return fold(stem(path)).removesuffix(".ome")


def _images_and_masks(root: Path, files: list[Path], suffixes: tuple[str, ...]) -> tuple[list[Path], list[Path]]:
    pictures = [path for path in files if has_suffix(path, suffixes)]
    stems = {(path.parent, _stem(path)) for path in pictures}
    images: list[Path] = []
    masks: list[Path] = []
    for path in pictures:
        ending = _MASK_ENDING.search(_stem(path))
        # `-d` and the like also end ordinary names, so they mark a mask only beside its image.
        named_as_mask = ending and ("mask" in ending[0] or (path.parent, ending.string[: ending.start()]) in stems)
        in_mask_folder = any(fold(folder) in _MASK_FOLDERS for folder in _folders(root, path))
        (masks if named_as_mask or in_mask_folder else images).append(path)
    return images, masks + [path for path in files if has_suffix(path, ANNOTATION_SUFFIXES)]


def _pair(root: Path, images: list[Path], masks: list[Path]) -> tuple[dict[Path, Path], list[Path]]:
    """Give each image its mask, and list the masks that are left over. Mask images win over annotations."""
    by_place: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    by_name: dict[str, list[Path]] = defaultdict(list)
    for image in images:
        for name in {_stem(image), fold(image.name), _IMAGE_ENDING.sub("", _stem(image))}:
            by_place[(*map(fold, _own_folders(root, image)), name)].append(image)
            by_name[name].append(image)
    paired: dict[Path, Path] = {}
    unused = []
    for mask in masks:
        place = [fold(folder) for folder in _own_folders(root, mask)]
        names = (_stem(mask), _MASK_ENDING.sub("", _stem(mask)))
        owners = [by_place[(*place, name)] for name in names] + [by_name[name] for name in names if not place]
        found = next(filter(None, owners), [])
        if len(found) > 1:  # a.png beside A.png: the exact spelling may tell
            found = [image for image in found if mask.name.startswith(stem(image))] or found
        if len(found) > 1:  # a.png beside a.tif: the extension may
            found = [image for image in found if image.suffix.lower() == mask.suffix.lower()]
        if len(found) != 1:
            found = _images_in_coco(mask, images)
        found = [image for image in found if image not in paired]
        paired.update(dict.fromkeys(found, mask))
        if not found:
            unused.append(mask)
    return paired, unused


def _images_in_coco(path: Path, images: list[Path]) -> list[Path]:
    if has_suffix(path, (".json",)):
        with suppress(InputError):  # any JSON may lie in a folder; it is then reported as not used
            return coco_lookup(path, images)
    return []


def _entries(root: Path, images: list[Path], masks: dict[Path, Path]) -> list[Entry]:
    folders = [_own_folders(root, image) for image in images]
    # A lone folder named `test` may be a class; beside `train` it is a split.
    has_splits = any(names and fold(names[0]) in ("train", "training") for names in folders)
    entries = []
    for image, names in zip(images, folders, strict=True):
        split = names.pop(0) if has_splits and names and split_name(names[0]) in SPLITS else ""
        label = names[0] if names and fold(split) not in UNLABELLED else ""
        entries.append(Entry(image, image.relative_to(root).as_posix(), masks.get(image), label, split=split))
    return entries
