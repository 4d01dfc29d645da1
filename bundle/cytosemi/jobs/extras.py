"""Packages that only some jobs need."""

from collections.abc import Iterator
from contextlib import contextmanager

from cytosemi.errors import InputError


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around an import: if it fails, say how to install what it needs."""
    try:
        yield
    except ImportError as error:
        raise InputError(f'This needs the {extra} extra ({error}). Run: pip install "cytosemi[{extra}]"') from error
