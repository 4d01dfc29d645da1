import base64

import numpy as np
import pytest
import shapely
from shapely import box

from cytosemi.data.annotations import MAX_ANNOTATION_BYTES
from cytosemi.data.masks import IGNORE, infer_mask_scheme
from cytosemi.data.outlines import Drawing, paint
from cytosemi.data.samples import find_samples
from cytosemi.errors import InputError

CELL, NUCLEUS = box(10, 5, 40, 35), box(18, 13, 32, 27)


def geojson(*outlines):
    features = [
        {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"classification": name and {"name": name}},
        }
        for name, shape in outlines
    ]
    return {"type": "FeatureCollection", "features": features}


def labelme(*shapes, height=40):
    return {"shapes": shapes, "imageHeight": height, "imageWidth": 60}


def read(samples, annotation="complete", **options):
    scheme = infer_mask_scheme(samples, annotation=annotation, **options)
    return scheme.class_names, scheme.read(samples[0], (40, 60))


def test_a_nucleus_stays_on_top_of_its_cell(masked, cell):
    names, mask = read(masked(geojson(("Nucleus", NUCLEUS), ("Cell", CELL))))
    assert names == ("background", "Cell", "nucleus")
    assert np.array_equal(mask, cell)


def test_a_qupath_cell_brings_its_nucleus(masked, cell):
    feature = {"type": "Feature", "geometry": CELL.__geo_interface__, "nucleusGeometry": NUCLEUS.__geo_interface__}
    names, mask = read(masked(feature))
    assert names == ("background", "cytoplasm", "nucleus")
    assert np.array_equal(mask, cell)


def test_holes_parts_and_crossed_outlines(masked, cell):
    bow_tie = shapely.Polygon([(44, 0), (56, 12), (56, 0), (44, 12)])
    names, mask = read(masked(geojson((None, (CELL - NUCLEUS) | box(-5, -5, 2, 2)), (None, bow_tie))))
    cell[:2, :2] = 1
    assert names == ("background", "nucleus")
    assert np.array_equal(mask[:, :44], cell[:, :44] == 1)
    assert mask[:, 44:].sum() == 72


def test_a_large_outline_is_filled_to_the_pixel():
    drawing = Drawing()
    drawing.add("disc", shapely.Point(300, 250).buffer(240, quad_segs=512))
    rows, columns = np.indices((500, 600)) + 0.5
    assert np.array_equal(paint(drawing, (500, 600))[0], np.hypot(columns - 300, rows - 250) < 240)


def test_labelme_shapes(masked, save, cell):
    patch = base64.b64encode(save("patch.png", np.ones((14, 14), np.uint8)).read_bytes()).decode()
    content = labelme(
        {"label": "nucleus", "shape_type": "mask", "points": [[18, 13], [31, 26]], "mask": patch},
        {"label": "cytoplasm", "shape_type": "rectangle", "points": [[40, 35], [10, 5]]},
        {"label": "__ignore__", "shape_type": "circle", "points": [[50, 20], [50, 25]]},
        {"label": "tick", "shape_type": "point", "points": [[1, 1]]},
    )
    _, mask = read(masked(content))
    assert np.array_equal(mask[:, :42], cell[:, :42])
    assert (mask == IGNORE).sum() == 80


# Both are the nucleus: 18 empty columns and 13 rows, then 14 columns of 14 pixels, 26 apart.
@pytest.mark.parametrize("counts", [[733, *[14, 26] * 13, 14, 1133], "mf0>j0" + "0" * 25 + "cR1"])
def test_coco_polygons_and_run_lengths(save, tmp_path, cell, counts):
    names = ["p1/a.png", "p2/a.png", "untouched.png"]
    for name in names:
        save(f"images/{name}")
    content = {
        "images": [{"id": i, "file_name": name, "height": 40, "width": 60} for i, name in enumerate(names)],
        "categories": [{"id": 7, "name": "nucleus"}, {"id": 9, "name": "cytoplasm"}],
        "annotations": [
            {"image_id": 0, "category_id": 7, "segmentation": {"size": [40, 60], "counts": counts}},
            {"image_id": 0, "category_id": 9, "segmentation": [[10, 5, 40, 5, 40, 35, 10, 35]]},
        ],
    }
    path = save("annotations/instances.json", content)
    samples = find_samples(tmp_path)
    assert [sample.mask for sample in samples] == [path, None, None]
    assert np.array_equal(read(samples)[1], cell)


@pytest.mark.parametrize("annotation", ["partial", None])
def test_outside_an_annotated_region_nothing_is_known(masked, cell, annotation):
    _, mask = read(masked(geojson(("nucleus", NUCLEUS), ("Region*", CELL))), annotation)
    assert np.array_equal(mask, np.array([IGNORE, 0, 1])[cell])


@pytest.mark.parametrize(
    ("annotation", "message"),
    [(None, "--annotation complete.*--annotation partial"), ("partial", "Nothing is marked as"), ("x", "takes")],
)
def test_the_meaning_of_unmarked_pixels_is_not_guessed(masked, annotation, message):
    with pytest.raises(InputError, match=message):
        read(masked(geojson(("nucleus", NUCLEUS))), annotation)


def test_names_map_to_classes_and_to_a_models(masked, cell):
    samples = masked(geojson(("Kern", NUCLEUS), ("Zelle: groß", CELL)))
    known = infer_mask_scheme(samples, "Zelle: groß=cytoplasm,kern=nucleus", "complete")
    for truth in (samples, masked(geojson(("Nucleus", NUCLEUS), ("Cytoplasm", CELL)), folder="other")):
        assert np.array_equal(read(truth, None, known=known)[1], cell)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (geojson(("a", box(900, 900, 950, 950))), "x=900, y=900, outside its 60 × 40 image"),
        (geojson(("a", shapely.Point(3, 3))), "only points"),
        (geojson(("a", CELL), (None, NUCLEUS)), "have no class"),
        (labelme(height=80), "is 60 × 80, but"),
        ({"settings": 1}, "not QuPath GeoJSON, LabelMe or COCO"),
    ],
)
def test_unusable_annotations_are_explained(masked, content, message):
    with pytest.raises(InputError, match=message):
        read(masked(content))


def test_an_oversized_file_is_refused_unread(masked):
    samples = masked({})
    with samples[0].mask.open("wb") as file:
        file.truncate(MAX_ANNOTATION_BYTES + 1)
    with pytest.raises(InputError, match="limit of 100 MB"):
        read(samples)
