import json
import shutil
import subprocess
import time

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from cytosemi.data.demo import DEMO_MPP, NUCLEUS, draw_cell, draw_smear
from cytosemi.data.images import read_image
from cytosemi.data.tiff import write_tiff


@pytest.fixture
def screen(cytosemi, read_table, tmp_path):
    """Screen into tmp_path/out, for the exit status, the output and the batch's rows by slide."""

    def run(dataset, *options):
        status, output = cytosemi("screen", "--dataset_dir", dataset, "--output_dir", tmp_path / "out", *options)
        table = tmp_path / "out/summary.csv"
        return status, output, {row["slide"]: row for row in read_table(table)} if table.exists() else {}

    return run


def places(cells):
    return np.array([(float(cell["x"]), float(cell["y"])) for cell in cells])


def test_cells_are_ranked_and_both_files_agree(screened, read_table):
    cells, features = (
        read_table(screened / "cells.csv"),
        json.loads((screened / "cells.geojson").read_text())["features"],
    )
    assert list(cells[0])[:5] == ["id", "x", "y", "label", "confidence"] and len(cells) == len(features) > 50
    scores = [float(cell["abnormality"]) for cell in cells]
    assert scores == sorted(scores, reverse=True)
    for cell, feature in zip(cells, features, strict=True):
        outline, properties = shapely.geometry.shape(feature["geometry"]), feature["properties"]
        assert outline.is_valid and outline.centroid.distance(shapely.Point(*places([cell])[0])) < 2
        assert outline.area * DEMO_MPP**2 == pytest.approx(properties["measurements"]["area_um2"], rel=0.15)
        assert (properties["objectType"], properties["classification"]["name"]) == ("detection", cell["label"])
        assert float(cell["abnormality"]) == pytest.approx(1 - float(cell["p_NILM"]) - float(cell["p_other"]), abs=1e-3)


@pytest.mark.parametrize("tile_size", [128, 320])
def test_other_tiles_give_the_same_cells_once_and_whole(screened, slide, screen, read_table, tmp_path, tile_size):
    assert screen(slide, "--screener#tile_size", tile_size)[0] == 0
    whole, tiled = read_table(screened / "cells.csv"), read_table(tmp_path / "out/slide/cells.csv")
    distances, nearest = KDTree(places(tiled)).query(places(whole))
    assert len(tiled) == len(whole) and distances.max() < 2
    areas = [float(tiled[place]["area_um2"]) for place in nearest]
    assert areas == pytest.approx([float(cell["area_um2"]) for cell in whole], rel=0.05)


def test_nuclei_have_their_true_place_and_size_at_any_scale(screen, read_table, tmp_path):
    pixels, mask = draw_smear(200, 330, np.random.default_rng(3))
    ids, count = ndimage.label(mask == NUCLEUS)
    centres = np.array(ndimage.center_of_mass(ids > 0, ids, range(1, count + 1)))[:, ::-1] + 0.5
    for zoom in (1, 3):
        write_tiff(tmp_path / f"x{zoom}.tif", ndimage.zoom(pixels, (1, zoom, zoom), order=1), DEMO_MPP / zoom)
        screen(tmp_path / f"x{zoom}.tif")
        cells = read_table(tmp_path / f"out/x{zoom}/cells.csv")
        distances, nearest = KDTree(places(cells) / zoom).query(centres)
        areas = np.array([float(cells[place]["area_um2"]) for place in nearest]) / DEMO_MPP**2
        assert np.median(distances) < 1.2 and np.median(areas / np.bincount(ids.ravel())[1:]) == pytest.approx(
            1, abs=0.15
        )


def test_glass_is_skipped_but_a_lone_cell_is_found(screen, read_table, tmp_path):
    cell = draw_cell("normal", np.random.default_rng(0), side=80)
    pixels = np.full((3, 6000, 6000), np.median(cell[:, 0]), np.uint8)
    pixels[:, 5000:5080, 1200:1280] = cell
    write_tiff(tmp_path / "lone.tif", pixels, DEMO_MPP, tile=(512, 512), compression="zlib")
    assert screen(tmp_path / "lone.tif")[2]["lone.tif"]["status"] == "too sparse"
    assert places(read_table(tmp_path / "out/lone/cells.csv")).tolist() == [pytest.approx([1240, 5040], abs=6)]


def test_no_bad_slide_passes_or_stops_the_rest(slide, screen, tmp_path):
    folder, pixels = tmp_path / "slides", read_image(slide).pixels[:, :512, :512]
    folder.mkdir()
    write_tiff(folder / "good.tif", pixels, DEMO_MPP)
    write_tiff(folder / "blank.tif", np.random.default_rng(0).normal(230, 3, pixels.shape).astype(np.uint8), DEMO_MPP)
    write_tiff(folder / "blurred.tif", ndimage.gaussian_filter(pixels, (0, 3, 3)), DEMO_MPP)
    write_tiff(folder / "hazy.tif", np.dstack([pixels, ndimage.gaussian_filter(pixels, (0, 20, 20))]), DEMO_MPP)
    write_tiff(folder / "dot.tif", pixels[:, :1, :1], DEMO_MPP)
    write_tiff(folder / "coarse.tif", pixels, 4.0)
    write_tiff(folder / "unscaled.tif", pixels, None)
    (folder / "broken.svs").write_bytes(b"II*\0 not a slide")
    (folder / "cut.tif").write_bytes(slide.read_bytes()[:-100_000])
    status, output, rows = screen(folder, "--screener#tile_size", 192)
    expected = {
        "good.tif": "screened",
        "blank.tif": "blank",
        "blurred.tif": "out of focus",
        "hazy.tif": "out of focus",
        "dot.tif": "blank",
        "coarse.tif": "too coarse",
        "unscaled.tif": "no scale",
        "broken.svs": "unreadable",
        "cut.tif": "partly read",
    }
    assert {name: row["status"].split(",")[0] for name, row in rows.items()} == expected
    assert status == 1 and "4 of 9 slides were not screened in full" in output and "Give --mpp" in output
    assert (
        rows["broken.svs"]["cells"] == rows["blank.tif"]["abnormal_cells"] == "" and int(rows["cut.tif"]["cells"]) > 10
    )
    assert 0 < float(rows["cut.tif"]["examined_mm2"]) < 0.95 * float(rows["cut.tif"]["area_mm2"])
    for name in expected:
        page = (tmp_path / "out" / name.split(".")[0] / "report.html").read_text(encoding="utf-8")
        assert ("cannot be called clear" in page) == (name != "good.tif") and "not diagnosis" in page


def test_a_damaged_tile_makes_a_slide_partly_read(slide, screen, tmp_path):
    write_tiff(tmp_path / "a.tif", read_image(slide).pixels, DEMO_MPP, tile=(128, 128), compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        start = tiff.pages.first.dataoffsets[0]
    with (tmp_path / "a.tif").open("r+b") as file:
        file.seek(start)
        file.write(bytes(200))
    row = screen(tmp_path / "a.tif", "--screener#tile_size", 256)[2]["a.tif"]
    assert row["status"] == "partly read" and 0 < float(row["unread_share"]) < 0.5 and int(row["cells"]) > 10


def test_a_killed_batch_resumes(slide, screened, screen, bundle_command, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abc":
        shutil.copy(slide, tmp_path / f"in/{name}.tif")
    command = bundle_command(
        "screening", "screen.json", "--dataset_dir", tmp_path / "in", "--output_dir", tmp_path / "out"
    )
    with subprocess.Popen(command) as process:
        while not (tmp_path / "out/a/summary.json").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    first = (tmp_path / "out/a/cells.csv").stat().st_mtime_ns
    status, output, rows = screen(tmp_path / "in")
    assert status == 0 and len(rows) == 3 and "Already screened: 1 of 3" in output
    assert (tmp_path / "out/a/cells.csv").stat().st_mtime_ns == first
    assert (tmp_path / "out/c/cells.csv").read_bytes() == (screened / "cells.csv").read_bytes()


def test_corrections_are_never_overwritten(slide, screened, screen, tmp_path):
    table = shutil.copytree(screened.parent, tmp_path / "out") / "slide/cells.csv"
    table.write_bytes(edited := table.read_bytes().replace(b",,", b",x,", 1))
    assert screen(slide)[0] == 0
    status, output, _ = screen(slide, "--turns", 2)
    assert status == 1 and "Will not overwrite cells.csv" in output and table.read_bytes() == edited


def test_an_own_segmenter_needs_a_scale_and_gets_no_classifier_unasked(
    slide, segmenter_run, screen, read_table, tmp_path
):
    model = shutil.copytree(segmenter_run / "model", tmp_path / "model")
    assert "none is named nucleus" in screen(slide, "--segmenter_dir", model, "--segmenter_mpp", DEMO_MPP)[1]
    description = json.loads((model / "model.json").read_text()) | {"class_names": ["glass", "Cytoplasm", "Nucleus"]}
    (model / "model.json").write_text(json.dumps(description))
    assert "--segmenter_mpp" in screen(slide, "--segmenter_dir", model)[1]

    assert screen(slide, "--segmenter_dir", model, "--segmenter_mpp", DEMO_MPP)[2]["slide.tif"]["abnormal_cells"] == ""
    cells = read_table(tmp_path / "out/slide/cells.csv")
    ratios = [float(cell["nc_ratio"]) for cell in cells if cell["nc_ratio"]]
    assert {cell["label"] for cell in cells} == {"nucleus"} and 0.02 < np.median(ratios) < 0.3

    screen(slide, "--segmenter_dir", model, "--segmenter_mpp", DEMO_MPP, "--classifier_dir", "shipped")
    assert "p_HSIL" in read_table(tmp_path / "out/slide/cells.csv")[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--mpp", "0.25"], "gives its scale as 0.7 µm per pixel, but --mpp is 0.25"),
        (["--ploidy", "true"], "give both --ploidy true and --reference_class"),
        (["--ploidy", "maybe"], "--ploidy must be true or false"),
        (["--normal_classes", "NIML"], "--normal_classes names NIML"),
        (["--classifier_mpp", "1"], "The classifier records 0.25"),
        (["--min_cells", "many"], "--min_cells must be a whole number"),
    ],
)
def test_wrong_options_are_explained(slide, screen, options, message):
    status, output, _ = screen(slide, *options)
    assert status == 1 and message in output


def test_the_demo_runs_with_no_option(cytosemi, read_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cytosemi("screen")[0] == 0
    assert [row["status"] for row in read_table(tmp_path / "runs/screen/summary.csv")] == ["screened"]


def test_a_name_stays_text(slide, screen, tmp_path):
    Image.fromarray(np.moveaxis(read_image(slide).pixels[:, :128, :128], 0, -1)).save(tmp_path / "=<b>#1.png")
    assert list(screen(tmp_path / "=<b>#1.png", "--mpp", DEMO_MPP)[2]) == ["'=<b>#1.png"]
    assert 'href="./%3D%3Cb%3E%231/report.html">=&lt;b&gt;#1.png' in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(("name", "status"), [("boxes.tiff", "no scale"), ("small_dicom.dcm", "no scale")])
def test_real_slides_name_what_they_lack(real_data, screen, name, status):
    assert screen(real_data / "formats" / name)[2][name]["status"] == status
