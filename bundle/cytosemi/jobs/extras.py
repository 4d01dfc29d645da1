"""Packages that only some jobs need."""

from collections.abc import Iterator
from contextlib import contextmanager

from cytosemi.errors import InputError

_COMMANDS = {
    "deploy": 'pip install "cytosemi[deploy]", in Python 3.12 or 3.13',
    # It pins a Cython whose output does not compile after Python 3.12.
    "pydensecrf": 'pip install cython setuptools && pip install --no-build-isolation "cytosemi[pydensecrf]"',
}


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around an import: if it fails, say how to install what it needs."""
    try:
        yield
    except ImportError as error:
        raise InputError(f"This needs the {extra} extra ({error}). Run: {_COMMANDS[extra]}") from error
