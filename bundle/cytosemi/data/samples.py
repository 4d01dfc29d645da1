"""A data set as a list of samples, from a folder, a manifest or one image."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cytosemi.data.folders import list_folder
from cytosemi.data.listing import IMAGE_SUFFIXES, SPLITS, UNLABELLED, Entry, Listing, has_suffix, split_name, stem
from cytosemi.data.manifest import MANIFEST_SUFFIXES, list_manifest
from cytosemi.data.text import fold, list_some, usual_spellings
from cytosemi.errors import InputError
from cytosemi.outputs import Ledger

COLLECTED_MANIFEST = "manifest.csv"  # stands for its folder, if `cytosemi collect` wrote it


@dataclass(frozen=True)
class Sample:
    """One image, and what is known about it."""

    image: Path
    name: str  # as shown to users: relative to the manifest or folder
    output_stem: str  # where its outputs go, without extension; unique in the data set
    mask: Path | None = None  # a mask image or an annotation file
    label: str | None = None
    group: str = ""
    split: str = "train"
    # What was left out or chosen while listing the data set. Its samples share one tuple.
    listing_notes: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "group", self.group or self.name)


def find_samples(
    dataset: Path, group_pattern: str | None = None, suffixes: tuple[str, ...] = IMAGE_SUFFIXES, once: bool = False
) -> list[Sample]:
    """List a folder, a manifest or one image, without opening any image.

    `group_pattern` is a regular expression sought in each file name. Its first bracket, or else the whole
    match, is the group; it replaces a manifest's `group` column. With `once`, only an image's first row counts.
    """
    listing = _list(Path(dataset).expanduser(), suffixes)
    entries, notes = listing.entries, tuple(listing.notes)
    if once:
        firsts = {entry.image: entry for entry in reversed(entries)}
        entries = [entry for entry in entries if firsts[entry.image] is entry]
    labels = usual_spellings(entry.label for entry in entries if fold(entry.label) not in ("", *UNLABELLED))
    groups = [_match_group(entry, str(group_pattern)) if group_pattern else entry.group for entry in entries]
    group_spellings = usual_spellings(groups)
    return [
        Sample(
            image=entry.image,
            name=entry.name,
            output_stem=output_stem,
            mask=entry.mask,
            label=labels.get(entry.label),
            group=group_spellings[group],
            split=split_name(entry.split) or "train",
            listing_notes=notes,
        )
        for entry, group, output_stem in zip(entries, groups, _output_stems(entries), strict=True)
    ]


def training_samples(samples: Sequence[Sample]) -> list[Sample]:
    """All but the test rows. An unknown split name may be a mistyped `test`, so it is refused."""
    unknown = {sample.split: sample.name for sample in samples if sample.split not in SPLITS}
    if unknown:
        found = list_some(f"'{split}' ({name})" for split, name in unknown.items())
        raise InputError(f"Unknown split {found}. The split column takes train, val or test.")
    kept = [sample for sample in samples if sample.split != "test"]
    if not kept:
        raise InputError("Every image is in the test split, which training never reads. Mark some as train.")
    return kept


def select_split(samples: Sequence[Sample], split: str | None) -> list[Sample]:
    if split is None or split == "":
        return list(samples)
    wanted = split_name(str(split))
    selected = [sample for sample in samples if sample.split == wanted]
    if not selected:
        found = list_some(sorted({sample.split for sample in samples}))
        raise InputError(f"No image is in the split '{split}'. Set --split to one of: {found}; or leave it out.")
    return selected


def _list(dataset: Path, suffixes: tuple[str, ...]) -> Listing:
    if dataset.is_dir() and Ledger(dataset).lists(COLLECTED_MANIFEST):
        return list_manifest(dataset.resolve() / COLLECTED_MANIFEST)
    if dataset.is_dir():
        return list_folder(dataset.resolve(), suffixes)
    if not dataset.exists():
        raise InputError(f"{dataset} does not exist. Give --dataset_dir a folder, a CSV manifest or an image.")
    path = dataset.parent.resolve() / dataset.name
    if has_suffix(path, MANIFEST_SUFFIXES):
        return list_manifest(path)
    if has_suffix(path, suffixes):
        return Listing([Entry(path, path.name)])
    raise InputError(
        f"{dataset} is neither a manifest nor an image that can be read. Give --dataset_dir a folder, "
        f"a table saved as CSV UTF-8, or one of {' '.join(suffixes)}."
    )


def _match_group(entry: Entry, pattern: str) -> str:
    try:
        match = re.search(pattern, entry.image.name)
    except re.error as error:
        raise InputError(f"--group_pattern {pattern} is not a regular expression: {error}.") from None
    group = match and match[1 if match.re.groups else 0]
    if not group:
        raise InputError(f"--group_pattern {pattern} finds no group in {entry.image.name}. It must fit every name.")
    return group


def _output_stems(entries: list[Entry]) -> list[str]:
    def on_disk(name: str) -> str:  # names that some file systems do not tell apart
        return unicodedata.normalize("NFC", name).casefold()

    common = Path(os.path.commonpath({entry.image.parent for entry in entries}))
    paths = [entry.image.relative_to(common) for entry in entries]
    stems = [(path.parent / stem(path)).as_posix() for path in paths]
    stem_counts = Counter(map(on_disk, stems))
    uses: Counter[str] = Counter()
    unique = []
    for path, short in zip(paths, stems, strict=True):
        name = short if stem_counts[on_disk(short)] == 1 and path.stem.strip(".") else path.as_posix()
        while uses[on_disk(name)]:
            uses[on_disk(name)] += 1
            name = f"{name}-{uses[on_disk(name)]}"
        uses[on_disk(name)] = 1
        unique.append(name)
    return unique
