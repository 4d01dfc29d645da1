import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import cytosemi
from cytosemi.data.demo import draw_smear, write_smears
from cytosemi.inference.runtime import OpenVinoInferer
from cytosemi.jobs.workflow import job_components, run_job
from cytosemi.networks import int8
from cytosemi.networks.ensemble import Ensemble
from cytosemi.networks.rsaa import RSAA
from cytosemi.training.devices import has_bf16

SLACK = 0.1 if has_bf16(torch.device("cpu")) else 1e-4


def watched(network):
    """The network, and a list that grows whenever torch runs it."""
    calls = []
    network.register_forward_hook(lambda *_: calls.append(1))
    return network.eval().requires_grad_(False), calls


def test_a_compiled_segmenter_agrees_with_torch_at_any_size_and_in_any_thread():
    network, calls = watched(RSAA(2, "resnet18", [8, 8, 8, 8], [1, 2]))
    tiles = [torch.randn(1, 3, *shape) for shape in ((64, 64), (37, 150), (200, 90), (5, 3))]
    expected, inferer = list(map(network, tiles)), OpenVinoInferer()
    inferer(tiles[0], network)
    calls.clear()
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda tile: inferer(tile, network), tiles * 3))
    assert not calls
    for ours, torchs in zip(found, expected * 3, strict=True):
        torch.testing.assert_close(ours, torchs, atol=SLACK, rtol=0)


def test_a_classifier_is_compiled_only_once_there_is_enough_work():
    network, calls = watched(Ensemble([{"name": "resnet18", "level": 1}] * 2, 3, pretrained=False))
    for head in network.heads:
        nn.init.normal_(head.weight, std=0.1)
    inferer, images, sizes = OpenVinoInferer(after_pixels=2 * 5 * 32 * 32), torch.rand(5, 3, 32, 32), torch.randn(5, 2)
    first = inferer(images, network, sizes)
    assert len(calls) == 1
    inferer(images, network, sizes)
    calls.clear()
    torch.testing.assert_close(inferer(images, network, sizes), first, atol=SLACK, rtol=0)
    assert not calls


def test_weights_that_are_loaded_later_are_used():
    (network, _), other, inferer = watched(nn.Conv2d(3, 2, 1)), nn.Conv2d(3, 2, 1), OpenVinoInferer()
    inferer(images := torch.rand(1, 3, 8, 8), network)
    network.load_state_dict(other.state_dict())
    torch.testing.assert_close(inferer(images, network), other(images), atol=SLACK, rtol=0)


class TiedToItsSize(nn.Conv2d):
    def forward(self, images):
        return super().forward(images) + int(images.shape[-1])


class Untraceable(nn.Conv2d):
    def forward(self, images):
        return super().forward(torch.fft.fft(images).real)


@pytest.mark.parametrize("kind", [TiedToItsSize, Untraceable])
def test_a_network_that_a_trace_would_change_stays_in_torch(kind):
    (network, _), images = watched(kind(3, 2, 1)), torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(OpenVinoInferer()(images, network), network(images), atol=SLACK, rtol=0)


def test_openvinos_telemetry_is_never_loaded():
    script = """
import sys, cytosemi, numpy
cytosemi.load(**{"runtime#after_pixels": 0}).predict(numpy.zeros((40, 40), "uint8"))
print("openvino" in sys.modules, [name for name in sys.modules if name.startswith("openvino_telemetry.")])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "True []"


@pytest.fixture(scope="module")
def well_validated(tmp_path_factory, segmenter_run):
    """Options that go on from the short run. Its one validation image is too few to tell harm from chance."""
    smears = write_smears(tmp_path_factory.mktemp("many"), labelled=60, unlabelled=0, test=0, side=192)
    return {"dataset_dir": smears, "init_from": segmenter_run, "minutes": 0.01, "learning_rate": 1e-6}


def test_training_records_ranges_with_which_a_large_image_is_segmented_in_integers(well_validated, tmp_path):
    brief = {"stages": {"supervised": 1, "reliable": 1, "full": 1, "refit": 1}, "validation#fit_crf": False}
    run_job("train", "segment", well_validated | brief | {"output_dir": tmp_path})
    small, large = (draw_smear(side, side, np.random.default_rng(0))[0] for side in (200, 1100))
    exact, rounded = (cytosemi.load(tmp_path, int8=wanted) for wanted in (False, True))
    assert np.array_equal(exact.predict(small), rounded.predict(small))
    assert 0.995 < (exact.predict(large) == rounded.predict(large)).mean() < 1


def test_a_model_that_rounding_harms_gets_no_ranges(well_validated, tmp_path, monkeypatch):
    options = well_validated | {"output_dir": tmp_path}
    validation = job_components("train", "segment", options).get_parsed_content("validation")
    assert validation.int8_ranges()
    monkeypatch.setattr(int8, "_WEIGHT_LEVELS", 0.1)
    assert validation.int8_ranges() is None
