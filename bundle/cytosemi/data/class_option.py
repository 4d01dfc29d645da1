"""The `classes` option: which value, colour or annotation name is which class."""

import json
import re
from contextlib import suppress
from typing import Any

from PIL import ImageColor

from cytosemi.data.outlines import BACKGROUND_NAMES, IGNORE_NAMES
from cytosemi.data.scheme import BACKGROUND, IGNORE, MaskScheme
from cytosemi.data.text import fold, usual_spellings
from cytosemi.errors import InputError

EXAMPLE = "0=background,1=cytoplasm,2=nucleus,255=ignore"
RESERVED_MEANINGS = dict.fromkeys(BACKGROUND_NAMES, 0) | dict.fromkeys(IGNORE_NAMES, IGNORE)


def parse_classes(classes: Any) -> MaskScheme:
    """The scheme that the option states. Classes are numbered by value, or else in the order given."""
    pairs = _pairs(classes)
    if all(key.isdecimal() for key, name in pairs if fold(name) not in RESERVED_MEANINGS):
        pairs.sort(key=lambda pair: int(pair[0]) if pair[0].isdecimal() else 0)
    spellings = usual_spellings(name for _, name in pairs if fold(name) not in RESERVED_MEANINGS)
    names = (BACKGROUND, *dict.fromkeys(spellings.values()))
    if not 1 < len(names) <= IGNORE:
        raise InputError(f"--classes must name 1 to {IGNORE - 1} classes besides the background, as in {EXAMPLE}")
    meanings: dict[str, int] = {}
    for text, name in pairs:
        index = names.index(spellings[name]) if name in spellings else RESERVED_MEANINGS[fold(name)]
        for key in _keys(text):
            if meanings.setdefault(key, index) != index:
                raise InputError(f"--classes gives {text} two meanings. Keep one.")
    return MaskScheme(names, meanings)


def _pairs(classes: Any) -> list[tuple[str, str]]:
    if not isinstance(classes, dict) and str(classes).lstrip().startswith("{"):
        with suppress(ValueError):
            classes = json.loads(str(classes))
    if isinstance(classes, dict):
        pairs = [(str(key), "ignore" if name is None else str(name)) for key, name in classes.items()]
    else:
        text = ",".join(map(str, classes)) if isinstance(classes, list | tuple) else str(classes)
        if separator := next((sign for sign in "=:" if sign in text), None):
            # Commas may stand in a key only as those of a colour.
            pair = rf"\s*((?:rgb)?\(?\d+, *\d+, *\d+\)?|[^,;{separator}]+)\s*{separator}([^,;=]+)(?:[,;]\s*|$)"
            pairs = [] if re.sub(pair, "", text) else re.findall(pair, text)
        else:  # names alone, in the order of their indices
            names = text.split(",")
            first = 0 if fold(names[0]) == BACKGROUND else 1
            pairs = [(str(index), name) for index, name in enumerate(names, first)]
    pairs = [(key.strip(), name.strip()) for key, name in pairs]
    if not pairs or not all(key and name for key, name in pairs):
        raise InputError(f"--classes {classes} is not understood. Write it like {EXAMPLE}")
    return pairs


def _keys(text: str) -> list[str]:
    """`red` may be a colour or an annotation's name, so it stands for both."""
    key = fold(text)
    if triple := re.fullmatch(r"[(\[]?(\d+,\d+,\d+)[)\]]?", key):
        key = f"rgb({triple[1]})"
    with suppress(ValueError):
        colour = "#{:02x}{:02x}{:02x}".format(*ImageColor.getrgb(key))
        return [colour, key] if key.isalpha() else [colour]
    return [key]
