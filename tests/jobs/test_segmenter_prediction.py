import json
import shutil
import subprocess

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from cytosemi import load


@pytest.fixture
def pixels(smears):
    return np.array(Image.open(smears.parent / "images/smear_010.png"))


def read(path):
    return np.array(Image.open(path))


def test_every_interface_gives_one_mask(segmenter_run, smears, pixels, bundle_command, cytosemi, tmp_path):
    options = ["--dataset_dir", smears, "--model_dir", segmenter_run / "model", "--split", "test", "--output_dir"]
    subprocess.run(bundle_command("inference", "inference.json", *options, tmp_path / "bundle"), check=True)
    assert cytosemi("predict", *options, tmp_path / "command")[0] == 0
    assert len(list((tmp_path / "bundle/masks").iterdir())) == 3
    expected, model = read(tmp_path / "bundle/masks/smear_010.png"), load(segmenter_run / "model")
    assert expected.shape == pixels.shape[:2] and set(np.unique(expected)) == {0, 1, 2}
    np.testing.assert_array_equal(read(tmp_path / "command/masks/smear_010.png"), expected)
    for image in (smears.parent / "images/smear_010.png", pixels, pixels.transpose(2, 0, 1), Image.fromarray(pixels)):
        np.testing.assert_array_equal(model.predict(image), expected)


def test_evaluation_scores_what_prediction_gives(segmenter_run, smears, bundle_command, tmp_path):
    options = ["--dataset_dir", smears, "--model_dir", segmenter_run, "--split", "test", "--output_dir", tmp_path]
    subprocess.run(bundle_command("evaluation", "evaluate.json", *options), check=True)
    model, names = load(segmenter_run), [f"smear_{index:03}.png" for index in (10, 11, 12)]
    found = np.concatenate([model.predict(smears.parent / "images" / name).ravel() for name in names]) == 2
    true = np.concatenate([read(smears.parent / "masks" / name).ravel() for name in names]) == 2
    figures = json.loads((tmp_path / "metrics.json").read_text())
    assert figures["classes"]["class 2"]["iou"] == pytest.approx((found & true).sum() / (found | true).sum())
    assert figures["mean_iou"] > 0.6
    assert "Worst images" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_one_picture_in_any_format_gives_one_mask(segmenter_run, pixels, cytosemi, tmp_path):
    folder, affine = tmp_path / "é data/sub", np.diag([2.0, 2.0, 1.0, 1.0])
    folder.mkdir(parents=True)
    Image.fromarray(pixels).save(folder.parent / "plain.v1.PNG")
    Image.fromarray(pixels).convert("RGBA").save(folder / "same.png")
    tifffile.imwrite(folder / "same.tif", pixels.astype(np.uint16) * 257)
    tifffile.imwrite(folder / "twelve.tif", pixels.astype(np.uint16) << 4)
    tifffile.imwrite(folder / "float.tif", pixels.astype(np.float32) / 255, photometric="rgb")
    rgb = np.ascontiguousarray(pixels.transpose(1, 0, 2)).view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]
    nibabel.save(nibabel.Nifti1Image(rgb, affine), folder / "volume.nii.gz")
    assert (
        cytosemi("predict", "--model_dir", segmenter_run, "--dataset_dir", folder.parent, "--output_dir", tmp_path)[0]
        == 0
    )

    expected, volume = read(tmp_path / "masks/plain.v1.png"), nibabel.load(tmp_path / "masks/sub/volume.nii.gz")
    for name in ("same.png", "same.tif", "twelve", "float"):
        assert (read(tmp_path / f"masks/sub/{name}.png") == expected).mean() > 0.999
    np.testing.assert_array_equal(np.asarray(volume.dataobj).T, expected)
    np.testing.assert_array_equal(volume.affine, affine)


@pytest.mark.parametrize("good_images", [0, 2])
def test_a_corrupt_file_is_named_and_the_others_are_finished(segmenter_run, pixels, cytosemi, tmp_path, good_images):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/b.png").write_bytes(b"not a picture")
    for name in "ac"[:good_images]:
        Image.fromarray(pixels).save(tmp_path / f"in/{name}.png")
    options = ["--model_dir", segmenter_run, "--dataset_dir", tmp_path / "in", "--output_dir", tmp_path]
    status, output = cytosemi("predict", *options)
    assert status == 1 and "b.png" in output and f"{good_images} of {good_images + 1} images were done" in output
    assert len(list(tmp_path.glob("masks/*.png"))) == good_images


def test_true_masks_are_never_overwritten(segmenter_run, smears, cytosemi, tmp_path):
    data = shutil.copytree(smears.parent, tmp_path / "data")
    before = {path: path.read_bytes() for path in (data / "masks").iterdir()}
    options = ["--model_dir", segmenter_run, "--dataset_dir", data / "manifest.csv", "--output_dir", data]
    status, output = cytosemi("predict", *options)
    assert status == 1 and "Will not overwrite masks/smear_000.png" in output
    assert {path: path.read_bytes() for path in (data / "masks").iterdir()} == before
