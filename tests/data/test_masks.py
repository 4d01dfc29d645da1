import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from cytosemi.data.masks import IGNORE, MaskScheme, infer_mask_scheme, write_mask
from cytosemi.errors import InputError

COLOURS = np.array([(0, 0, 0), (0, 0, 255), (255, 0, 0)], np.uint8)
CELL_CLASSES = ("background", "cytoplasm", "nucleus")


def read(samples, **options):
    """The class names and the masks, by way of a saved and loaded scheme."""
    scheme = MaskScheme.from_dict(json.loads(json.dumps(infer_mask_scheme(samples, **options).to_dict())))
    return scheme.class_names, [scheme.read(sample, (40, 60)) for sample in samples]


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def objects(count, dtype):
    ids = np.zeros((40, 60), dtype)
    for index in range(count):
        row, column = divmod(index, 6)
        ids[row * 10 :, column * 10 :][:6, :6] = index + 1
    return ids


@pytest.mark.parametrize("seed", range(10))
def test_written_masks_read_back(masked, seed):
    random = np.random.default_rng(seed)
    mask = random.choice([*range(random.integers(2, 8)), IGNORE], (40, 60)).astype(np.uint8)
    samples = masked(mask)
    write_mask(samples[0].mask, mask)
    assert np.array_equal(Image.open(samples[0].mask), mask)
    assert np.array_equal(read(samples)[1][0], mask)


@pytest.mark.parametrize(
    "encode",
    [
        lambda mask: mask,
        lambda mask: mask.astype(np.uint16),
        lambda mask: mask.astype(np.float32),
        lambda mask: np.dstack([mask] * 3),
        lambda mask: COLOURS[mask],
        lambda mask: with_palette(mask, COLOURS),
    ],
)
def test_values_keep_their_meaning_in_a_file_that_lacks_a_class(masked, cell, encode):
    truth = [cell, np.where(cell == 2, cell, 0), cell * 0]
    names, masks = read(masked(*map(encode, truth), suffix=".tif"))
    assert names == ("background", "class 1", "class 2")
    assert np.array_equal(masks, truth)


@pytest.mark.parametrize(
    "encode",
    [
        lambda mask: mask,
        lambda mask: mask * np.uint8(255),
        lambda mask: mask * np.uint16(65535),
        lambda mask: COLOURS[mask * 2],
        lambda mask: with_palette(~mask, [(255, 255, 255), (0, 0, 0)]),
        lambda mask: np.dstack([mask * np.uint8(0)] * 3 + [mask * np.uint8(255)]),
    ],
)
def test_a_lone_class_is_the_nucleus(masked, cell, encode):
    names, (mask,) = read(masked(encode(cell == 2)))
    assert names == ("background", "nucleus")
    assert np.array_equal(mask, cell == 2)


def test_an_inverting_lookup_table_does_not_invert_the_mask(masked, cell):
    samples = masked(cell, suffix=".tif")
    tifffile.imwrite(samples[0].mask, (cell == 2) * np.uint8(255), photometric="miniswhite")
    assert np.array_equal(read(samples)[1][0], cell == 2)


def test_reordered_palettes_are_read_by_colour(masked, cell):
    _, masks = read(masked(with_palette(cell, COLOURS), with_palette(2 - cell, COLOURS[::-1])))
    assert np.array_equal(masks, [cell, cell])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_object_ids_are_one_class(masked, dtype):
    names, masks = read(masked(objects(20, dtype), objects(2, dtype)))
    assert names == ("background", "nucleus")
    assert np.array_equal(masks, [objects(20, dtype) > 0, objects(2, dtype) > 0])


def test_jpeg_damage_is_undone(masked, cell):
    binary = masked((cell == 2) * np.uint8(255), suffix=".jpg", quality=60)
    assert np.array_equal(read(binary)[1][0], cell == 2)
    assert np.array_equal(read(masked(Image.open(binary[0].mask), folder="saved again"))[1][0], cell == 2)
    assert np.mean(read(masked(COLOURS[cell], suffix=".jpg", folder="colour"))[1][0] == cell) > 0.98


@pytest.mark.parametrize(("step", "message"), [(1, "small class numbers"), (85, "shades other than")])
def test_jpeg_damage_beyond_repair_is_refused(masked, cell, step, message):
    with pytest.raises(InputError, match=f"{message}.*PNG"):
        read(masked(cell * step, suffix=".jpg"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda cell: [cell // 2, cell // 2 * 255], r"1 \(.*255 \(.*object or 'ignore'"),
        (lambda cell: [cell * 100], r"100 \(.*200 \(.*not class indices"),
        (lambda cell: [objects(3, np.uint16)], r"classes or ids.*\*=nucleus"),
        (lambda cell: [255 - cell // 2 * 255], "which is the background"),
        (lambda cell: [cell + 1], "which is the background"),
        (lambda cell: [255 - COLOURS[cell]], "#ffffff.*which is the background"),
        (lambda cell: [with_palette(cell // 2, COLOURS[[0, i]]) for i in (1, 2)], "palettes"),
        (lambda cell: [cell * 0], "mark no object"),
    ],
)
def test_ambiguous_values_are_shown_with_the_option_that_settles_them(masked, cell, make, message):
    with pytest.raises(InputError, match=message) as error:
        read(masked(*make(cell)))
    assert "--classes" in str(error.value)


@pytest.mark.parametrize(
    "classes",
    [
        "0=background,1=cytoplasm,2=nucleus,255=ignore",
        "2 = nucleus; 1 = cytoplasm",
        "1:cytoplasm,2:nucleus",
        {0: "Background", 1: "cytoplasm", 2: "nucleus", 255: None},
        '{"1": "cytoplasm", "2": "nucleus"}',
        ("background", "cytoplasm", "nucleus"),
        "cytoplasm,nucleus",
    ],
)
def test_classes_name_values(masked, cell, classes):
    cell[0] = IGNORE
    names, (mask,) = read(masked(cell), classes=classes)
    assert names == CELL_CLASSES
    assert np.array_equal(mask, cell)


@pytest.mark.parametrize(
    "classes", ["#0000FF=cytoplasm,red=nucleus", "0,0,255=cytoplasm,(255, 0, 0)=nucleus", "blue=cytoplasm,*=nucleus"]
)
def test_classes_name_colours(masked, cell, classes):
    names, masks = read(masked(COLOURS[cell], with_palette(cell, COLOURS)), classes=classes)
    assert names == CELL_CLASSES
    assert np.array_equal(masks, [cell, cell])


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ("1=cytoplasm", r"also hold 2 \("),
        ("1=a,1=b", "two meanings"),
        ("1=a,2", "not understood"),
        ("0=background", "besides the background"),
    ],
)
def test_faults_in_classes_are_explained(masked, cell, classes, message):
    with pytest.raises(InputError, match=message):
        read(masked(cell), classes=classes)


def test_in_a_partial_mask_zero_is_unknown(masked, cell):
    _, (mask,) = read(masked(cell), classes="1=background,2=nucleus", annotation="partial")
    assert np.array_equal(mask, np.array([IGNORE, 0, 1])[cell])
    with pytest.raises(InputError, match="Nothing is marked as background"):
        read(masked(cell), annotation="partial")


def test_a_mask_of_another_size_is_refused(masked, cell):
    with pytest.raises(InputError, match=r"masks/0\.png is 40 × 60, but images/0\.png is 60 × 40\. One is rotated"):
        read(masked(cell.T))


def test_a_models_classes_are_kept_whatever_form_the_truth_has(masked, cell):
    known = infer_mask_scheme(masked(COLOURS[cell]), classes="blue=cytoplasm,red=nucleus,*=ignore")
    forms = [(COLOURS[cell], None), (cell, None), ((3 - cell) % 3 * 9, "9=Nucleus,18=cytoplasm")]
    for form, classes in forms:
        names, (mask,) = read(masked(form), known=known, classes=classes)
        assert names == CELL_CLASSES
        assert np.array_equal(mask, cell)
    for classes in (None, "255=debris"):
        with pytest.raises(InputError, match="the model's classes are background, cytoplasm, nucleus"):
            read(masked(cell // 2 * 255), known=known, classes=classes)


def test_a_one_class_model_takes_any_one_class_truth(masked):
    ids = objects(20, np.uint16)
    for known in (MaskScheme(("background", "nucleus")), infer_mask_scheme(masked(ids))):
        for form in (ids, (ids > 0) * np.uint8(255), (ids > 0) * np.uint8(1)):
            assert np.array_equal(read(masked(form), known=known)[1][0], ids > 0)


def test_a_model_trained_on_ids_does_not_merge_classes(masked, cell):
    known = infer_mask_scheme(masked(objects(20, np.uint16)))
    with pytest.raises(InputError, match="the model's classes are"):
        read(masked(cell), known=known)
