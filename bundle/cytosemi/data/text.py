"""Text that people typed: reading it, comparing it, and quoting it back in messages."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from cytosemi.errors import InputError


def read_text(path: Path, cure: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. {cure}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def fold(text: str) -> str:
    """The form in which two spellings of one name are equal: case, spaces and accent encoding do not count."""
    return "".join(unicodedata.normalize("NFC", text).casefold().split())


def find_name(names: Iterable[str], *wanted: str) -> int | None:
    """The place of the first name that folds to one of `wanted`."""
    return next((index for index, name in enumerate(names) if fold(name) in wanted), None)


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the commonest of the spellings that fold alike."""
    counts = Counter(names)
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(fold(name), unicodedata.normalize("NFC", " ".join(name.split())))
    return {name: usual[fold(name)] for name in counts}


def list_some(items: Iterable[object], limit: int = 5) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")
