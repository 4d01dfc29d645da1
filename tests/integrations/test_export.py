import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from monai import bundle
from PIL import Image

from cytosemi import load
from cytosemi.inference.saved_model import open_model, save_model
from cytosemi.integrations.export import run_export
from cytosemi.jobs.configs import CONFIG_DIR, MODEL_DIR
from cytosemi.networks.restorer import Restorer
from cytosemi.outputs import OutputFolder

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


def faulty_properties(config, kind, **options):
    workflow = bundle.ConfigWorkflow(str(config), workflow_type=kind, **options)
    workflow.initialize()
    return workflow.check_properties()


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder, restorer = tmp_path_factory.mktemp("exports"), Restorer()
    torch.nn.init.normal_(restorer.up[-2].weight, std=0.02)
    with OutputFolder(folder / "enhancer") as outputs:
        network = {"_target_": "cytosemi.networks.restorer.Restorer"}
        save_model(outputs, restorer, {"task": "enhance", "class_names": [], "network": network})
    for task in ("segment", "classify", "enhance"):
        run_export(folder / "enhancer" if task == "enhance" else None, folder / task, task)
    return folder


@pytest.mark.parametrize("task", ["segment", "classify", "enhance"])
def test_torchscript_and_onnx_match_the_network_at_any_size(exports, task):
    network, models = load(exports / task, device="cpu").network, exports / task / "models"
    traced, session = torch.jit.load(models / "model.ts"), onnxruntime.InferenceSession(models / "model.onnx")
    for count, height, width in ((1, 64, 64), (3, 101, 147)):
        inputs = {"image": torch.rand(count, 3, height, width)} | (
            {"size": torch.rand(count, 2)} if task == "classify" else {}
        )
        with torch.no_grad():
            expected = network(*inputs.values()).numpy()
            assert traced(*inputs.values()).numpy() == pytest.approx(expected, abs=1e-3)
        (found,) = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
        assert found == pytest.approx(expected, abs=1e-3) and expected.std() > 0.01


@pytest.mark.parametrize("task", ["segment", "classify", "enhance"])
def test_an_export_is_a_valid_bundle_in_the_zoos_layout(exports, task, tmp_path):
    root = exports / task
    files = {"config_file": str(root / "configs/inference.json"), "meta_file": str(root / "configs/metadata.json")}
    bundle.verify_net_in_out("network_def", **files, device="cpu", any=40)
    assert faulty_properties(files["config_file"], "infer", bundle_root=str(root), output_dir=str(tmp_path)) == []
    assert "Apache" in (root / "LICENSE").read_text() and (root / "docs/README.md").is_file()
    assert all(path.stat().st_size < 25e6 for path in (root / "models").iterdir())
    model = open_model(root)
    model.build_network().load_state_dict(torch.load(root / "models/model.pt"))


def test_a_moved_export_runs_as_a_bundle_and_gives_the_models_mask(exports, smears, tmp_path):
    root, image = shutil.copytree(exports / "segment", tmp_path / "moved"), smears.parent / "images/smear_001.png"
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", "configs/inference.json"]
    subprocess.run([*command, "--bundle_root", ".", "--dataset_dir", image], cwd=root, check=True)
    mask = np.array(Image.open(root / "runs/predict/masks/smear_001.png"))
    assert np.array_equal(mask, load().predict(image)) and mask.any()
    assert "Rezende" in (root / "docs/README.md").read_text()


def test_class_names_stay_text_in_an_export(tmp_path):
    folder = shutil.copytree(MODEL_DIR / "nuclei", tmp_path / "model")
    description, names = json.loads((folder / "model.json").read_text()), ["%a#b @#c", "$import no_such_module"]
    (folder / "model.json").write_text(json.dumps(description | {"class_names": names}))
    run_export(folder, tmp_path / "out")
    parser = bundle.ConfigParser()
    parser.read_config(tmp_path / "out/configs/inference.json")
    parser.read_meta(tmp_path / "out/configs/metadata.json")
    assert parser.get_parsed_content("model").class_names == names


def test_export_overwrites_nothing_of_the_users(cytosemi, tmp_path):
    (tmp_path / "LICENSE").write_text("mine")
    status, output = cytosemi("export", "--output_dir", tmp_path)
    assert status == 1 and "Will not overwrite LICENSE" in output and not (tmp_path / "models").exists()


def test_the_repository_is_a_valid_bundle(tmp_path, smears, cells):
    files = {"config_file": str(CONFIG_DIR / "inference.json"), "meta_file": str(CONFIG_DIR / "metadata.json")}
    bundle.verify_net_in_out("network_def", **files, device="cpu", any=40)
    weights, image = str(MODEL_DIR / "nuclei/weights.safetensors"), torch.rand(1, 3, 50, 70)
    bundle.ckpt_export("network_def", str(tmp_path / "model.ts"), weights, **files)
    assert torch.allclose(torch.jit.load(tmp_path / "model.ts")(image), load(device="cpu").network(image), atol=1e-3)
    for path in (*CONFIG_DIR.glob("train*.json"), *CONFIG_DIR.glob("inference*.json")):
        kind, data = "train" if "train" in path.name else "infer", cells if "classifier" in path.name else smears
        assert faulty_properties(path, kind, dataset_dir=str(data), output_dir=str(tmp_path / path.stem)) == []
