import csv
import json
import shlex
import shutil

import numpy as np
import pytest
import shapely

from cytosemi import load
from cytosemi.data.demo import DEMO_MPP
from cytosemi.data.images import read_image
from cytosemi.data.masks import IGNORE, infer_mask_scheme
from cytosemi.data.samples import find_samples


def test_screen_correct_retrain_screen(slide, screened, cytosemi, read_table, tmp_path):
    first = shutil.copytree(screened.parent, tmp_path / "first")
    status, output = cytosemi("collect", "--dataset_dir", first, "--output_dir", tmp_path / "set")
    assert status == 1 and "Nothing was corrected or confirmed" in output

    def truth(cell):
        return "SCC" if float(cell["area_um2"]) > 75 else "NILM"

    cells = read_table(first / "slide/cells.csv")
    reviewed = [cell | {"label": truth(cell), "confirmed": "x"} for cell in cells[::2]]
    with (first / "slide/cells.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, cells[0])
        writer.writeheader()
        writer.writerows([*reviewed, *cells[1::2]])
    status, output = cytosemi("collect", "--dataset_dir", first, "--output_dir", tmp_path / "set")
    samples = find_samples(tmp_path / "set")
    assert status == 0 and len(samples) == len(cells) and sum(bool(sample.label) for sample in samples) == len(reviewed)
    crop = next(sample.image for sample in samples if sample.image.stem == f"{cells[0]['x']}_{cells[0]['y']}")
    assert load(task="classify", turns=1).predict(crop).confidence == pytest.approx(
        float(cells[0]["confidence"]), abs=0.02
    )

    command = shlex.split(output[output.index("cytosemi train") :].splitlines()[0])
    assert command[command.index("--init_from") + 1] == "shipped"
    assert cytosemi(*command[1:], "--minutes", 0.3, "--batch_size", 16)[0] == 0
    options = "--classifier_dir", tmp_path / "set/trained", "--output_dir", tmp_path / "second"
    assert cytosemi("screen", "--dataset_dir", slide, *options)[0] == 0

    unseen = {(cell["x"], cell["y"]) for cell in cells[1::2]}
    before, after = (
        np.mean([cell["label"] == truth(cell) for cell in each if (cell["x"], cell["y"]) in unseen])
        for each in (cells, read_table(tmp_path / "second/slide/cells.csv"))
    )
    assert after > max(0.7, before + 0.15)


def test_real_corrections_do_not_erase_the_classes_that_they_lack(real_data, cytosemi, read_table, tmp_path):
    rows = [row for row in read_table(real_data / "cric/classify_all.csv") if row["split"] == "train"]
    of_class = {
        name: [real_data / "cric" / row["image"] for row in rows if row["label"] == name] for name in ("NILM", "HSIL")
    }
    (tmp_path / "set.csv").write_text("\n".join(["image,label", *(f"{path},NILM" for path in of_class["NILM"][::100])]))
    options = "--init_from", "shipped", "--minutes", 0.3, "--batch_size", 8, "--output_dir", tmp_path
    assert cytosemi("train", "--dataset_dir", tmp_path / "set.csv", *options)[0] == 0
    model = load(tmp_path, turns=1)
    assert np.mean([model.predict(path).label == "HSIL" for path in of_class["HSIL"][::5]]) > 0.6


def feature(name, geometry, **properties):
    properties |= {"classification": {"name": name}} if name else {}
    return {"type": "Feature", "geometry": shapely.geometry.mapping(geometry), "properties": properties}


def test_regions_outlined_on_a_slide_train_the_segmenter(slide, cytosemi, tmp_path):
    (tmp_path / "slides").mkdir()
    shutil.copy(slide, tmp_path / "slides/a.tif")
    outlines = [
        feature(None, shapely.box(220, 120, 230, 130)),
        feature("HSIL", shapely.box(260, 160, 270, 170), objectType="detection", measurements={"cytosemi id": 1}),
    ]
    options = "--dataset_dir", tmp_path / "slides", "--output_dir", tmp_path / "set"
    (tmp_path / "slides/a.geojson").write_text(json.dumps(outlines))
    assert "has no region" in cytosemi("collect", *options)[1]

    (tmp_path / "slides/a.geojson").write_text(
        json.dumps([feature("Region*", shapely.box(200, 100, 328, 196)), *outlines])
    )
    assert cytosemi("collect", *options)[0] == 0
    (sample,) = find_samples(tmp_path / "set")
    picture, scheme = read_image(sample.image), infer_mask_scheme([sample])
    assert np.array_equal(picture.pixels, read_image(slide).pixels[:, 68:228, 168:360]) and picture.mpp == DEMO_MPP
    expected = np.full((160, 192), IGNORE)
    expected[32:128, 32:160], expected[52:62, 52:62], expected[92:102, 92:102] = 0, 1, IGNORE
    assert scheme.class_names == ("background", "nucleus") and np.array_equal(scheme.read(sample, (160, 192)), expected)

    options = (
        "--init_from",
        "shipped",
        "--minutes",
        0.01,
        "--validation#fit_crf",
        "false",
        "--output_dir",
        tmp_path / "run",
    )
    assert cytosemi("train", "--dataset_dir", tmp_path / "set", *options)[0] == 0
    assert (
        cytosemi(
            "screen",
            "--dataset_dir",
            sample.image,
            "--segmenter_dir",
            tmp_path / "run",
            "--output_dir",
            tmp_path / "out",
        )[0]
        == 0
    )
