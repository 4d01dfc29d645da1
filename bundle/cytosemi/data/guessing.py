"""The meaning of marks where no option states it. Whatever could be read two ways is refused."""

from collections import Counter
from typing import NoReturn

from cytosemi.data.class_option import EXAMPLE, RESERVED_MEANINGS
from cytosemi.data.marks import BLACK, UNMARKED
from cytosemi.data.outlines import UNCLASSIFIED
from cytosemi.data.scheme import ANY_OTHER, BACKGROUND, IGNORE, NUCLEUS, MaskScheme
from cytosemi.data.survey import LARGEST_CLASS_INDEX, Survey
from cytosemi.data.text import fold, usual_spellings
from cytosemi.errors import InputError

_MOST_CLASSES = 12  # more marks than this in one file, each a single blob, are object ids
# Shares of the pixels under which 0 or black may be stray pixels, and the true background another mark.
_LEAST_BACKGROUND, _LEAST_BACKGROUND_AMONG_COLOURS = 0.01, 0.1
_LEAST_BLACK = 1 / 3  # a whiter mask may be black objects on white
_ONE_CLASS = (BACKGROUND, NUCLEUS)


def guess_scheme(survey: Survey) -> MaskScheme:
    drawn = [mark.name for mark in survey.areas if mark.name is not None]
    schemes = [_from_names(survey, drawn)] if drawn else []
    if len(drawn) < len(survey.areas):
        schemes.append(_from_pixels(survey))
    if len({scheme.class_names for scheme in schemes}) > 1:
        _ask(survey, "The annotations and the mask images may not share their classes", "1=nucleus,Nuclei=nucleus")
    meanings = {key: index for scheme in schemes for key, index in scheme.meanings.items()}
    return MaskScheme(schemes[0].class_names, meanings, notes=schemes[0].notes)


def takes_255_as_ignore(survey: Survey) -> bool:
    """255 beside small class indices is the usual mark for 'ignore', provided that it never stands alone."""
    return not survey.has_lone_255 and all(
        0 <= (mark.value or 0) % IGNORE <= LARGEST_CLASS_INDEX for mark in survey.areas
    )


def _from_names(survey: Survey, drawn: list[str]) -> MaskScheme:
    spellings = usual_spellings(name for name in drawn if name != UNMARKED and fold(name) not in RESERVED_MEANINGS)
    names = sorted(set(spellings.values()), key=fold)
    if len(names) > 1 and UNCLASSIFIED in names:
        _ask(survey, "Some outlines have no class", f"{UNCLASSIFIED}=ignore,Cell=cytoplasm,Nucleus=nucleus")
    if len(names) > _MOST_CLASSES:
        _ask(survey, "The outlines' names may be of objects, not of classes", "*=nucleus")
    meanings = RESERVED_MEANINGS | {fold(name): index for index, name in enumerate(names, start=1)}
    if len(names) > 1:
        return MaskScheme((BACKGROUND, *(NUCLEUS if fold(name) == NUCLEUS else name for name in names)), meanings)
    renamed = [f"The only class, '{name}', is taken as the nucleus." for name in names if fold(name) != NUCLEUS]
    return MaskScheme(_ONE_CLASS, meanings, notes=tuple(renamed))


def _from_pixels(survey: Survey) -> MaskScheme:
    areas: Counter[str] = Counter()
    for mark, key in survey.keys().items():
        if mark.name is None:
            areas[key] += survey.areas[mark]
    zero, white = (BLACK, "#ffffff") if survey.goes_by_colour else ("0", "255")
    others = sorted(set(areas) - {zero})
    if others in ([white], ["65535"]):
        background_is_in_doubt = areas[zero] < _LEAST_BLACK * areas.total()
    else:
        is_coloured = survey.goes_by_colour or any(mark.in_palette for mark in survey.areas)
        least = _LEAST_BACKGROUND_AMONG_COLOURS if is_coloured else _LEAST_BACKGROUND
        background_is_in_doubt = areas[zero] < least * (areas.total() - areas[str(IGNORE)])
    if background_is_in_doubt:
        _ask(survey, "It is not clear which is the background", "VALUE=background,VALUE=nucleus,VALUE=ignore")
    entries = [mark.value for mark in survey.areas if mark.in_palette and mark.value]
    if not survey.goes_by_colour and len(set(entries)) < len(entries):
        _ask(survey, "The files' palettes give one value different colours", "#ff0000=cytoplasm,#0000ff=nucleus")
    if len(others) <= 1:
        return MaskScheme(_ONE_CLASS, {zero: 0} | dict.fromkeys(others, 1))
    return _from_colours(survey, others) if survey.goes_by_colour else _from_values(survey, set(map(int, others)))


def _from_colours(survey: Survey, colours: list[str]) -> MaskScheme:
    if len(colours) > _MOST_CLASSES:
        _ask(survey, "So many colours may be objects, or blurred edges", "*=nucleus")
    if any(mark.value and not mark.in_palette for mark in survey.areas):
        _ask(survey, "Grey or white beside colours may be a class or 'ignore'", f"{colours[0]}=nucleus,*=ignore")
    meanings = {colour: index for index, colour in enumerate([BLACK, *colours])}
    return MaskScheme(_numbered_names(len(colours)), meanings)


def _from_values(survey: Survey, values: set[int]) -> MaskScheme:
    indices = values - {IGNORE}
    if survey.numbers_objects and survey.most_marks_in_a_file > _MOST_CLASSES and min(values) > 0:
        note = "Each value is one object, so values are read as ids of nuclei."
        return MaskScheme(_ONE_CLASS, {"0": 0, ANY_OTHER: 1}, notes=(note,))
    if survey.numbers_objects and len(indices) >= (2 if survey.is_wide else 4):
        _ask(survey, "They may be classes or ids of objects", f"*=nucleus' for ids, or '{EXAMPLE}")
    if min(indices) < 0 or max(indices) > LARGEST_CLASS_INDEX:
        _ask(survey, "They are not class indices", f"{min(values)}=cytoplasm,{max(values)}=nucleus,*=ignore")
    if IGNORE in values and not takes_255_as_ignore(survey):
        _ask(survey, "255 may be an object or 'ignore'", f"1=nucleus,255=nucleus' or '{EXAMPLE}")
    notes = ("255 is read as 'ignore'. If it is a class, name it in --classes.",) if IGNORE in values else ()
    if len(indices) == 1:
        return MaskScheme(_ONE_CLASS, {"0": 0, str(max(indices)): 1, str(IGNORE): IGNORE}, notes=notes)
    return MaskScheme(_numbered_names(max(indices)), notes=notes)


def _numbered_names(count: int) -> tuple[str, ...]:
    return (BACKGROUND, *(f"class {index}" for index in range(1, count + 1)))


def _ask(survey: Survey, doubt: str, example: str) -> NoReturn:
    raise InputError(
        f"The masks hold {survey.describe()}. {doubt}. Say what each is, in the form --classes '{example}'."
    )
