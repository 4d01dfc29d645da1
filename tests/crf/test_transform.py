from dataclasses import asdict

import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from cytosemi.crf import CrfSettings, dense_crf
from cytosemi.crf.transform import DenseCrfd
from cytosemi.errors import InputError

SETTINGS = CrfSettings(bilateral_sigma=10)


@pytest.mark.parametrize("wrap", [np.array, torch.tensor, MetaTensor])
def test_refines_and_keeps_the_type(make_case, wrap):
    image, probabilities, _ = make_case(40, 50)
    data = {"rgb": wrap(image), "pred": wrap(probabilities.copy())}
    refined = DenseCrfd("pred", "rgb", SETTINGS)(data)["pred"]
    assert type(refined) is type(data["pred"])
    assert refined.tolist() == dense_crf(image, probabilities, SETTINGS).tolist()
    assert data["pred"].tolist() == probabilities.tolist()


def test_keeps_metadata_and_half_precision(make_case):
    image, probabilities, _ = make_case(40, 50)
    prediction = MetaTensor(torch.tensor(probabilities).bfloat16(), meta={"name": "smear"})
    refined = DenseCrfd("pred")({"image": image, "pred": prediction})["pred"]
    assert (refined.dtype, refined.meta["name"]) == (torch.bfloat16, "smear")


def test_takes_settings_as_a_config_writes_them():
    assert DenseCrfd("pred", settings=asdict(SETTINGS)).settings == SETTINGS


def test_no_settings_means_off():
    data = {"pred": torch.rand(2, 4, 4)}
    assert DenseCrfd("pred", settings=None)(data)["pred"] is data["pred"]


def test_a_wrong_backend_fails_before_any_data():
    with pytest.raises(InputError, match="no CRF backend 'numbah'"):
        DenseCrfd("pred", backend="numbah")


def test_alternates_with_torch_on_several_threads(make_case):
    image, probabilities, _ = make_case(400, 400)
    results = []
    for _ in range(2):
        blurred = torch.nn.functional.avg_pool2d(torch.tensor(probabilities), 3, stride=1)
        results.append(DenseCrfd("pred")({"image": image[:, 1:-1, 1:-1], "pred": blurred})["pred"])
    assert torch.equal(*results)
