import json
import shutil
import subprocess

import numpy as np
import pytest
from monai.bundle import ConfigWorkflow
from PIL import Image, ImageFilter

from cytosemi import load
from cytosemi.data.demo import draw_cell
from cytosemi.data.samples import find_samples
from cytosemi.jobs.configs import CONFIG_DIR

BRIEF = ["--minutes", "0.05", "--batch_size", "8", "--views#edge", "32"]


@pytest.fixture(scope="module")
def options(cells):
    return ["--dataset_dir", cells, "--minutes", "0.3", "--batch_size", "16", "--views#edge", "32"]


@pytest.fixture(scope="module")
def run(tmp_path_factory, bundle_command, options):
    folder = tmp_path_factory.mktemp("classifier")
    subprocess.run(bundle_command("training", "train_classifier.json", *options, "--output_dir", folder), check=True)
    return folder


def write_folders(root, counts):
    """One folder a name, with that many cells of alternating kinds."""
    generator = np.random.default_rng(0)
    for position, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True)
        for index in range(count):
            pixels = draw_cell(("normal", "high grade")[position % 2], generator, side=40 + 4 * index)
            Image.fromarray(pixels.transpose(1, 2, 0)).save(root / name / f"{position}_{index}.png")
    return root


@pytest.mark.parametrize("job", ["train", "inference", "evaluate"])
def test_configs_have_the_properties_that_monai_asks_for(job, run, tmp_path):
    kind, model = ("train", {}) if job == "train" else ("infer", {"model_dir": str(run)})
    config = str(CONFIG_DIR / f"{job}_classifier.json")
    workflow = ConfigWorkflow(config, workflow_type=kind, output_dir=str(tmp_path), **model)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_every_interface_gives_the_same_probabilities(run, cells, bundle_command, cytosemi, read_table, tmp_path):
    options = ["--dataset_dir", cells, "--model_dir", run / "model", "--split", "test", "--output_dir"]
    subprocess.run(bundle_command("inference", "inference_classifier.json", *options, tmp_path / "bundle"), check=True)
    assert cytosemi("predict", *options, tmp_path)[0] == cytosemi("evaluate", *options, tmp_path)[0] == 0
    rows, model = read_table(tmp_path / "predictions.csv"), load(run)
    assert rows == read_table(tmp_path / "bundle/predictions.csv")
    assert list(rows[0]) == ["image", "label", "confidence", "p_high grade", "p_low grade", "p_normal", "flag"]
    for row in rows[:5]:
        result = model.predict(cells.parent / row["image"])
        assert (result.label, result.confidence) == (row["label"], pytest.approx(float(row["confidence"]), abs=0.02))
        assert sum(result.probabilities.values()) == pytest.approx(1)
    paths = [cells.parent / row["image"] for row in rows]
    assert [result.label for result in model.predict_all(iter(paths * 10))] == [row["label"] for row in rows] * 10

    truth = {row["image"]: row["label"] for row in read_table(cells)}
    accuracy = np.mean([truth[row["image"]] == row["label"] for row in rows])
    assert json.loads((tmp_path / "metrics.json").read_text())["accuracy"] == pytest.approx(accuracy)
    assert accuracy > 0.85


def test_the_run_leaves_a_report_and_suggestions(run, cells, read_table):
    page = (run / "report.html").read_text(encoding="utf-8")
    for part in ("Confusion matrix", "macro precision", "Left in the pool", "Pruned cells", "Dropped cells"):
        assert part in page
    assert "://" not in page
    suggested = find_samples(run / "label_next.csv")
    assert {(row.image, row.label) for row in suggested} == {(row.image, row.label) for row in find_samples(cells)}
    assert {row.label for row in suggested[:50]} == {None}


def test_a_run_killed_inside_a_round_or_between_rounds_ends_in_the_same_model(
    run, options, bundle_command, kill_after_epoch, tmp_path
):
    command = bundle_command("training", "train_classifier.json", *options, "--output_dir", tmp_path)
    first_round = json.loads((CONFIG_DIR / "train_classifier.json").read_text(encoding="utf-8"))["round_epochs"][0]
    for epoch in (first_round, first_round + 1):
        kill_after_epoch(command, tmp_path, epoch)
    result = subprocess.run(command, capture_output=True, text=True)
    assert "Resuming after epoch" in result.stdout, result.stderr
    for name in ("model/weights.safetensors", "model/model.json", "report.html"):
        assert (tmp_path / name).read_bytes() == (run / name).read_bytes()


def test_the_paper_preset_runs_two_rounds_with_five_networks(cytosemi, tmp_path):
    data = write_folders(tmp_path / "data", {"a": 6, "b": 6, "unlabeled": 6})
    options = ["--preset", "paper", "--round_epochs", "[1,1]", "--batch_size", "8", "--views#edge", "32"]
    status, output = cytosemi("train", "--dataset_dir", data, *options, "--output_dir", tmp_path / "run")
    assert status == 0, output
    assert "round 2" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    model = load(tmp_path / "run")
    assert len(model.network.members) == 5
    assert model.predict(data / "a/0_0.png").label in "ab"


@pytest.mark.parametrize(
    "counts",
    [{"01": 4, "2": 4}, {"正常": 5, "异常": 1, "unlabeled": 3}, {"=1+1": 1, "NA": 1, "unlabeled": 2}],
    ids=["numbers, and no unlabelled cell", "not English, and a single label", "nothing to validate on"],
)
def test_two_classes_in_awkward_folders(cytosemi, read_table, tmp_path, counts):
    data, common = write_folders(tmp_path / "data", counts), ["--output_dir", tmp_path / "run", "--dataset_dir"]
    status, output = cytosemi("train", *common, data, *BRIEF)
    assert status == 0, output
    assert set(load(tmp_path / "run").class_names) == set(counts) - {"unlabeled"}
    assert cytosemi("predict", *common, data, "--model_dir", tmp_path / "run")[0] == 0
    rows = read_table(tmp_path / "run/predictions.csv")
    assert len(rows) == sum(counts.values())
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_labels_match_a_models_classes_whatever_their_case_and_spaces(run, cells, cytosemi, tmp_path):
    manifest = shutil.copytree(cells.parent, tmp_path / "data") / "manifest.csv"
    manifest.write_text(manifest.read_text().replace("high grade", " High  Grade").replace("normal", "NORMAL", 5))
    options = ["--dataset_dir", manifest, "--init_from", run, "--output_dir", tmp_path / "run"]
    assert cytosemi("train", *options, *BRIEF)[0] == 0
    assert load(tmp_path / "run").class_names == ["high grade", "low grade", "normal"]

    manifest.write_text(manifest.read_text().replace("low grade", "debris"))
    status, output = cytosemi("evaluate", "--dataset_dir", manifest, "--model_dir", run, "--output_dir", tmp_path)
    assert status == 1 and "The model has no class debris" in output


def test_a_blurred_cell_is_dropped_from_training_but_only_flagged_in_prediction(cells, cytosemi, read_table, tmp_path):
    data = shutil.copytree(cells.parent, tmp_path / "data")
    blurred = data / "images/cell_0010.png"
    Image.open(blurred).filter(ImageFilter.GaussianBlur(6)).save(blurred)
    assert cytosemi("train", "--dataset_dir", data / "manifest.csv", *BRIEF, "--output_dir", tmp_path / "run")[0] == 0
    assert "<b>blurred</b><br>images/cell_0010.png" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    model = load(tmp_path / "run")
    assert [model.predict(path).flag for path in (blurred, data / "images/cell_0011.png")] == ["blurred", ""]
    assert model.predict(draw_cell("normal", np.random.default_rng(0), side=128)).flag == "unusual size"


def test_a_classifier_is_refused_by_the_segmenters_config(run, bundle_command, tmp_path):
    command = bundle_command("inference", "inference.json", "--model_dir", run, "--output_dir", tmp_path)
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "holds a classifier, but this job needs a segmenter" in result.stderr
