"""Which of a classifier's classes are normal, which abnormal, and which no cells of interest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cytosemi.data.text import fold, list_some
from cytosemi.errors import InputError

_NORMAL_NAME = re.compile(r"(normal|nilm|negative|benign|healthy)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class ClassRoles:
    """A class that is neither normal nor ignored is abnormal. `normal` is None while nobody has said."""

    normal: list[str] | None
    ignored: list[str]

    def is_abnormal(self, name: str) -> bool:
        return name not in (*(self.normal or ()), *self.ignored)


def class_roles(
    class_names: Sequence[str], normal: object = None, ignored: object = None, description: dict | None = None
) -> ClassRoles:
    """By the options; failing those, by a model's description; failing that, by names such as 'normal'."""
    recorded = (description or {}).get("roles", {})
    guessed = [name for name in class_names if _NORMAL_NAME.match(name)] or None
    return ClassRoles(
        named_classes(normal, class_names, "normal_classes") if normal else recorded.get("normal") or guessed,
        named_classes(ignored, class_names, "ignored_classes") if ignored else recorded.get("ignored", []),
    )


def named_classes(option: object, class_names: Sequence[str], option_name: str) -> list[str]:
    """The classes that an option lists, in the model's spelling."""
    spellings = {fold(name): name for name in class_names}
    if isinstance(option, list | tuple):
        words = list(map(str, option))
    else:
        words = [str(option)] if fold(str(option)) in spellings else str(option).strip("[]").split(",")
    words = [word.strip(" '\"") for word in words if word.strip()]
    if strangers := [word for word in words if fold(word) not in spellings]:
        raise InputError(f"--{option_name} names {list_some(strangers)}, but the classes are {', '.join(class_names)}.")
    return [spellings[fold(word)] for word in words]
