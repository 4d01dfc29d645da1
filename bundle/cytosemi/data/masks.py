"""Masks as class indices: settle what a set's marks mean, read them so, and write predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cytosemi.data.class_option import RESERVED_MEANINGS, parse_classes
from cytosemi.data.guessing import guess_scheme, takes_255_as_ignore
from cytosemi.data.images import read_image
from cytosemi.data.marks import BLACK, UNMARKED, Mark, read_marking
from cytosemi.data.mask_writer import mask_suffix, write_mask
from cytosemi.data.planes import NO_OPTIONS, ReadOptions
from cytosemi.data.samples import Sample
from cytosemi.data.scheme import ANY_OTHER, IGNORE, MaskScheme
from cytosemi.data.survey import Survey
from cytosemi.data.text import fold, list_some
from cytosemi.errors import InputError

__all__ = ["IGNORE", "MaskScheme", "infer_mask_scheme", "mask_suffix", "settle_scheme", "write_mask"]

_DRAW_BACKGROUND = "outline some empty areas as 'background', or a fully annotated area as 'Region*'"


def infer_mask_scheme(
    samples: Sequence[Sample],
    classes: Any = None,
    annotation: str | None = None,
    options: ReadOptions = NO_OPTIONS,
    known: MaskScheme | None = None,
) -> MaskScheme:
    """Decide once, for all these samples' masks, which mark is which class.

    `annotation` says whether what nobody marked is background ("complete") or unknown ("partial").
    With `known`, a model's scheme, the result has exactly that model's classes.
    """
    survey = Survey()
    for sample in samples:
        if sample.mask:
            _, height, width = read_image(sample.image, options).pixels.shape
            survey.add(Survey.of(read_marking(sample, (height, width), options.plane), sample.name))
    return settle_scheme(survey, classes, annotation, options, known)


def settle_scheme(
    survey: Survey, classes: Any, annotation: str | None, options: ReadOptions, known: MaskScheme | None
) -> MaskScheme:
    """`infer_mask_scheme` for masks that have been surveyed already."""
    if annotation not in (None, "complete", "partial"):
        raise InputError(f"--annotation takes complete or partial; it was given {annotation}.")
    if not survey.areas:
        raise InputError(
            "No image has a mask. Put masks in masks/ beside images/, named like their images, "
            "or fill in the manifest's mask column."
        )
    if classes:
        scheme = _from_option(classes, survey, annotation)
        scheme = _in_classes_of(known, scheme) if known else scheme
    else:
        scheme = _guess_for_model(known, survey) if known else guess_scheme(survey)
        if annotation == "partial":
            zeros = [key for key in ("0", BLACK) if scheme.meanings.get(key) == 0]
            scheme = replace(scheme, meanings=scheme.meanings | dict.fromkeys(zeros, IGNORE))
    scheme = replace(_with_unmarked(scheme, survey, annotation), plane=options.plane)

    if unnamed := [mark for mark in survey.areas if scheme.meaning(mark) is None]:
        raise InputError(f"The masks also hold {survey.describe(unnamed)}. Add these to --classes, or add '*=ignore'.")
    found = set(map(scheme.meaning, survey.areas))
    if not known and found <= {0, IGNORE}:
        raise InputError(
            f"The masks mark no object: they hold {survey.describe() or 'nothing'}. Check them and --classes."
        )
    if not known and 0 not in found:
        raise InputError(
            f"Nothing is marked as background, so there is none to learn from. In annotations, {_DRAW_BACKGROUND}; "
            "in mask images, name its value in --classes."
        )
    return scheme


def _from_option(classes: Any, survey: Survey, annotation: str | None) -> MaskScheme:
    """The option's scheme, and the usual meanings of the marks that it leaves out."""
    stated = parse_classes(classes)
    usual = RESERVED_MEANINGS | {fold(name): index for index, name in enumerate(stated.class_names)}
    usual = {name: index for name, index in usual.items() if not name.isdecimal()}
    by_colour = any(key.startswith("#") for key in stated.meanings)
    if "0" not in stated.meanings and (annotation == "partial" or 0 not in stated.meanings.values()):
        usual[BLACK if by_colour else "0"] = IGNORE if annotation == "partial" else 0
    if not by_colour and ANY_OTHER not in stated.meanings and takes_255_as_ignore(survey):
        usual[str(IGNORE)] = IGNORE
    return replace(stated, meanings=usual | stated.meanings)


def _guess_for_model(known: MaskScheme, survey: Survey) -> MaskScheme:
    """Read masks as the model's own were read; failing that, as its class indices or names; failing that, afresh."""
    by_name = RESERVED_MEANINGS | {fold(name): index for index, name in enumerate(known.class_names)}
    as_trained = replace(known, meanings=by_name | known.meanings, notes=())
    if ANY_OTHER in known.meanings and not _wildcard_fits(known, survey):
        del as_trained.meanings[ANY_OTHER]
    as_predicted = MaskScheme(known.class_names, notes=("Mask values are read as the model's class indices.",))
    keys = survey.keys()
    for scheme in (as_trained, as_predicted):
        # A value only counts where it is the mark's own key: reordered palettes have meaningless indices.
        found = {
            scheme.meaning(mark._replace(value=None) if key == mark.colour and mark.in_palette else mark)
            for mark, key in keys.items()
            if mark.name != UNMARKED
        }
        has_object_as_ignore = survey.has_lone_255 and scheme.meaning(Mark(IGNORE)) == IGNORE
        if None not in found and not has_object_as_ignore:
            return scheme
    guessed = guess_scheme(survey)
    if len(guessed.class_names) != 2 or len(known.class_names) != 2:
        raise _class_mismatch(known, survey.describe())
    return replace(guessed, class_names=known.class_names)


def _wildcard_fits(known: MaskScheme, survey: Survey) -> bool:
    """Whether these masks are of the kind for which the model's '*' was meant. It would swallow any other."""
    if known.meanings[ANY_OTHER] != IGNORE:  # object ids
        return survey.numbers_objects or survey.most_marks_in_a_file <= 1
    found = set(map(known.meaning, survey.areas))
    return bool(found - {0, IGNORE}) and (0 in found or Mark(name=UNMARKED) in survey.areas)


def _in_classes_of(known: MaskScheme, scheme: MaskScheme) -> MaskScheme:
    if len(scheme.class_names) == len(known.class_names) == 2:
        return replace(scheme, class_names=known.class_names)
    positions = {fold(name): index for index, name in enumerate(known.class_names)}
    if strangers := [name for name in scheme.class_names if fold(name) not in positions]:
        raise _class_mismatch(known, list_some(strangers))
    indices = {index: positions[fold(name)] for index, name in enumerate(scheme.class_names)} | {IGNORE: IGNORE}
    return MaskScheme(known.class_names, {key: indices[index] for key, index in scheme.meanings.items()})


def _class_mismatch(known: MaskScheme, found: str) -> InputError:
    return InputError(
        f"The masks hold {found}, but the model's classes are {', '.join(known.class_names)}. "
        f"Say which is which, as in --classes '255={known.class_names[-1]},0=background'."
    )


def _with_unmarked(scheme: MaskScheme, survey: Survey, annotation: str | None) -> MaskScheme:
    """Settle what lies outside every outline. A wrong guess would train a plausible, poor model, so none is made."""
    drawn = [mark for mark in survey.areas if mark.name is not None]
    if not drawn or (annotation is None and UNMARKED in scheme.meanings):
        return scheme
    notes = scheme.notes
    if annotation is None and Mark(name=UNMARKED) in drawn:
        if not any(mark.name != UNMARKED and scheme.meaning(mark) == 0 for mark in drawn):
            raise InputError(
                "Is every object in the annotated images outlined? If so, add --annotation complete. "
                f"If not, add --annotation partial, and mark background too: {_DRAW_BACKGROUND}."
            )
        notes += (
            "Background is outlined, so what is unmarked is ignored. If it is not so, add --annotation complete.",
        )
    return replace(
        scheme, meanings=scheme.meanings | {UNMARKED: 0 if annotation == "complete" else IGNORE}, notes=notes
    )
