import io
import json
import shutil
import time
from xml.etree import ElementTree

import numpy as np
import pytest
import requests
import shapely
import tifffile
from PIL import Image

from cytosemi import load
from cytosemi.data.demo import draw_smear
from cytosemi.integrations.label.environment import label_python

LOCATION, SIZE = [200, 330], [400, 260]


@pytest.fixture(scope="module")
def studies(tmp_path_factory, slide, field, smears):
    folder = tmp_path_factory.mktemp("studies")
    for path in (slide, field, *sorted(smears.parent.glob("images/*"))[3:7]):
        shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory, serve, program, studies, model):
    options = "--dataset_dir", studies, "--output_dir", tmp_path_factory.mktemp("label"), "--segmenter_dir", model
    options += "--classifier_dir", "shipped"
    with serve(lambda port: (program("cytosemi"), "label", *options, "--port", port), "/info/") as (address, _):
        yield address


def ask(address, method="POST", **content):
    response = requests.request(method, address, timeout=600, **content)
    assert response.ok, response.text
    return response


def mask_from(server, model, **content):
    return Image.open(io.BytesIO(ask(f"{server}/infer/{model}", **content).content))


def qupath_region(server, model):
    body = {"level": 0, "location": LOCATION, "size": SIZE, "tile_size": [1024, 1024], "params": {"max_workers": 1}}
    return ask(f"{server}/infer/wsi/{model}?output=asap&image=slide", json=body).content


def polygons(xml):
    return [
        (item.get("Name"), shapely.Polygon([(point.get("X"), point.get("Y")) for point in item.iter("Coordinate")]))
        for item in ElementTree.fromstring(xml).iter("Annotation")
    ]


def centres(outlines):
    return shapely.get_coordinates([area.centroid for _, area in outlines])


def train(server, model):
    ask(f"{server}/train/{model}", json={"minutes": 0.05})
    while (task := ask(f"{server}/train/", "GET").json())["status"] in ("SUBMITTED", "RUNNING"):
        time.sleep(1)
    assert task["status"] == "DONE", "\n".join(task["details"])
    return ask(f"{server}/info/", "GET").json()["train_stats"][model]["model"]


def test_a_field_gets_the_same_mask(server, field, assert_same_mask):
    assert_same_mask(mask_from(server, "segmentation?output=image&image=field"))
    assert_same_mask(mask_from(server, "segmentation?output=image", files={"file": ("a.jpg", field.read_bytes())}))


def test_outlines_of_a_region_lie_on_its_nuclei(server, slide, model):
    mask, outlines = load(model).predict(slide), polygons(qupath_region(server, "segmentation"))
    rows, columns = np.indices(mask.shape) + 0.5
    drawn = shapely.contains_xy(shapely.union_all([area for _, area in outlines]), columns, rows)
    inner = slice(LOCATION[1] + 20, LOCATION[1] + SIZE[1] - 20), slice(LOCATION[0] + 20, LOCATION[0] + SIZE[0] - 20)
    assert len(outlines) > 5 and (drawn & mask)[inner].sum() / (drawn | mask)[inner].sum() > 0.9
    assert ((centres(outlines) >= LOCATION) & (centres(outlines) <= np.add(LOCATION, SIZE))).all()


def test_cells_of_a_region_are_those_of_screening(server, slide, model, cytosemi, tmp_path, read_table):
    options = "--segmenter_dir", model, "--classifier_dir", "shipped", "--output_dir", tmp_path
    assert cytosemi("screen", "--dataset_dir", slide, *options)[0] == 0
    cells = {(int(row["x"]), int(row["y"])): row["label"] for row in read_table(tmp_path / "slide/cells.csv")}
    inside = {place: name for place, name in cells.items() if (np.subtract(place, LOCATION) // SIZE == 0).all()}
    outlines = polygons(qupath_region(server, "cells"))
    assert len(outlines) == len(inside) > 5
    assert all(any(area.intersects(shapely.Point(place)) for _, area in outlines) for place in inside)
    assert sorted(name for name, _ in outlines) == sorted(inside.values())
    body = {"location": [-1, -1], "size": [-1, -1], "params": {"wsi_tiles": []}}
    elements = ask(f"{server}/infer/wsi/cells?output=dsa&image=slide", json=body).json()["elements"]
    assert sorted(element["group"] for element in elements) == sorted(cells.values())


def test_qupath_may_upload_its_region(server, field):
    content = {"files": {"file": ("patch.jpg", field.read_bytes())}, "data": {"wsi": json.dumps({"size": [0, 0]})}}
    assert len(polygons(ask(f"{server}/infer/wsi_v2/segmentation?output=asap", **content).content)) > 2
    refusal = requests.post(f"{server}/infer/wsi_v2/cells?output=asap", **content)
    assert refusal.status_code == 400 and "--mpp" in refusal.json()["detail"]


def test_pages_from_elsewhere_are_refused(server):
    for headers in ({"Origin": "http://pages.invalid"}, {"Host": "pages.invalid"}):
        assert requests.get(f"{server}/datastore/image?image=field", headers=headers).status_code == 403
    assert "http" not in ask(server, "GET").text


def test_submit_train_and_infer_with_the_new_models(server, studies, field, read_table):
    """As QuPath submits a region: a patch, and outlines from its corner. And a mask, as other clients do."""
    patch, picture = f"slide-patch-{'_'.join(map(str, LOCATION + SIZE))}", io.BytesIO()
    Image.fromarray(tifffile.imread(studies / "slide.tif")).crop((*LOCATION, *np.add(LOCATION, SIZE).tolist())).save(
        picture, "PNG"
    )
    label = ElementTree.fromstring(qupath_region(server, "cells"))
    for item in label.iter("Annotation"):
        item.set("PartOfGroup", "HSIL")
    for point in label.iter("Coordinate"):
        point.attrib |= {
            axis: str(int(float(point.get(axis))) - start) for axis, start in zip("XY", LOCATION, strict=True)
        }
    ask(f"{server}/datastore/image?image={patch}", "PUT", files={"file": ("patch.png", picture.getvalue())})
    ask(f"{server}/datastore/label?image={patch}", "PUT", files={"label": ("a.xml", ElementTree.tostring(label))})
    pixels, classes = draw_smear(96, 128, np.random.default_rng(1))
    for kind, name, values in (("image", "file", np.moveaxis(pixels, 0, -1)), ("label", "label", classes // 2)):
        Image.fromarray(values).save(picture := io.BytesIO(), "PNG")
        ask(f"{server}/datastore/{kind}?image=drawn", "PUT", files={name: ("a.png", picture.getvalue())})

    before, trained = (
        np.array(mask_from(server, "segmentation?output=image&image=field")),
        train(server, "segmentation"),
    )
    after = np.array(mask_from(server, "segmentation?output=image&image=field"))
    assert np.array_equal(after, load(trained).predict(field)) and after.any() and not np.array_equal(before, after)
    rows = read_table(load(trained).model.folder.parent / "label_next.csv")
    assert sum(bool(row["mask"]) for row in rows) == 2
    suggested = [row["group"] for row in rows if row["suggestion"]]
    assert [ask(f"{server}/activelearning/suggested").json()["id"] for _ in range(2)] == suggested[:2]
    assert ask(f"{server}/activelearning/suggested", json={"image": "slide"}).json()["bbox"] == [0, 0, 768, 768]

    for name in ("drawn", "field", *(path.stem for path in studies.glob("smear*"))):  # they have no scale
        ask(f"{server}/datastore/?id={name}", "DELETE")
    train(server, "cells")
    assert np.mean([name == "HSIL" for name, _ in polygons(qupath_region(server, "cells"))]) > 0.6


def test_the_stock_app_loads_an_export(serve, export, field, assert_same_mask, tmp_path):
    python, app = label_python(), export.parents[1]
    shutil.copy(python.parents[1] / "monailabel/sample-apps/monaibundle/main.py", app)
    options = "--app", app, "--studies", shutil.copytree(field.parent, tmp_path / "studies"), "--host", "127.0.0.1"
    options += "--conf", "models", "nuclei", "--conf", "zoo_source", "local", "--conf", "sam2", "false"
    with serve(
        lambda port: (python, "-m", "monailabel.main", "start_server", *options, "--port", port), "/info/"
    ) as up:
        assert_same_mask(mask_from(up[0], "nuclei?output=image&image=field"))
