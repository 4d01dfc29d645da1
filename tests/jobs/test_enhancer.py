import shutil
import subprocess

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow
from monai.utils import AdversarialKeys
from PIL import Image
from safetensors.torch import load_file, save_file

from cytosemi import load
from cytosemi.data.demo import DEMO_MPP
from cytosemi.data.images import read_image
from cytosemi.enhancer.validation import degrade, psnr
from cytosemi.jobs.configs import CONFIG_DIR


@pytest.fixture(scope="module")
def options(smears):
    small = "--crop_size", "32", "--network_def#widths", "[16,16]", "--network_def#depths", "[1,1,1]"
    return ["--dataset_dir", smears.parent / "images", "--minutes", "0.15", *small]


@pytest.fixture(scope="module")
def run(tmp_path_factory, bundle_command, options):
    folder = tmp_path_factory.mktemp("enhancer")
    subprocess.run(bundle_command("training", "train_enhancer.json", *options, "--output_dir", folder), check=True)
    return folder


def test_it_learns_from_a_plain_folder(run, slide):
    sharp = read_image(slide).pixels[:, :200, :300]
    damaged = degrade(sharp, 1.5, 5, np.random.default_rng(0))
    assert psnr(np.moveaxis(load(run).predict(damaged), -1, 0), sharp) > psnr(damaged, sharp) + 1
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "Before:" in page and "SSIM" in page and "data:image/png" in page


def test_the_discriminator_takes_the_sharp_images_as_real(smears, tmp_path):
    options = {"dataset_dir": str(smears), "output_dir": str(tmp_path), "minutes": 0.001}
    workflow = ConfigWorkflow(str(CONFIG_DIR / "train_enhancer.json"), workflow_type="train", **options)
    workflow.initialize()
    assert workflow.check_properties() == []
    workflow.run()
    output = workflow.parser.get_parsed_content("train#trainer").state.output
    assert torch.equal(output[AdversarialKeys.REALS], output["label"]) and not torch.equal(
        output["image"], output["label"]
    )


def test_a_killed_run_ends_in_the_same_model(run, options, bundle_command, kill_after_epoch, cytosemi, tmp_path):
    kill_after_epoch(bundle_command("training", "train_enhancer.json", *options, "--output_dir", tmp_path), tmp_path, 4)
    assert "Resuming" in cytosemi("train", "--task", "enhance", *options, "--output_dir", tmp_path)[1]
    assert (tmp_path / "model/weights.safetensors").read_bytes() == (run / "model/weights.safetensors").read_bytes()


def test_enhanced_images_keep_size_and_scale_but_give_no_density(run, slide, cytosemi, read_table, tmp_path):
    assert cytosemi("predict", "--model_dir", run, "--dataset_dir", slide, "--output_dir", tmp_path)[0] == 0
    copy = shutil.copy(tmp_path / "images/slide.png", tmp_path / "copy.png")
    assert np.array_equal(Image.open(copy), load(run).predict(slide))
    assert read_image(copy).mpp == pytest.approx(DEMO_MPP, rel=1e-4)

    screen = "screen", "--dataset_dir", copy, "--output_dir", tmp_path / "out"
    assert cytosemi(*screen)[0] == 0 and {cell["iod"] for cell in read_table(tmp_path / "out/copy/cells.csv")} == {""}
    status, output = cytosemi(*screen, "--ploidy", "true", "--reference_class", "NILM")
    assert status == 1 and "Screen the original" in output


def test_a_segmenter_carries_its_enhancer_and_measures_the_original(
    run, smears, slide, screened, cytosemi, read_table, tmp_path
):
    darkening = shutil.copytree(run / "model", tmp_path / "darkening")
    weights = load_file(darkening / "weights.safetensors")
    weights["up.1.weight"].zero_(), weights["up.1.bias"].fill_(-0.3)  # by 19 levels
    save_file(weights, darkening / "weights.safetensors")
    options = (
        "--init_from",
        "shipped",
        "--classes",
        "1=background,2=nucleus,0=background",
        "--learning_rate",
        0,
        "--minutes",
        0.001,
    )
    options += "--dataset_dir", smears, "--mpp", DEMO_MPP, "--scale", 1.1, "--validation#fit_crf", "false"
    assert cytosemi("train", *options, "--enhancer_dir", darkening, "--output_dir", tmp_path / "run")[0] == 0
    shutil.rmtree(darkening)
    model = (tmp_path / "run/model").rename(tmp_path / "moved")

    pixels, plan = read_image(slide).pixels, load(model)._inferer.plan
    window = slice(30, 90), slice(200, 300)
    assert np.median(pixels[:, *window] - plan.working_pixels(pixels, pixels.shape[1:], window).astype(int)) == 19

    assert (
        cytosemi("screen", "--dataset_dir", slide, "--segmenter_dir", model, "--output_dir", tmp_path / "out")[0] == 0
    )
    plain, enhanced = (
        np.median([float(cell["iod"]) / float(cell["area_um2"]) for cell in read_table(folder / "cells.csv")])
        for folder in (screened, tmp_path / "out/slide")
    )
    assert enhanced == pytest.approx(plain, rel=0.08)
