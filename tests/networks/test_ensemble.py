import copy
import math

import pytest
import torch

from cytosemi.errors import InputError
from cytosemi.networks.depthwise import with_float32_depthwise
from cytosemi.networks.ensemble import Ensemble, EnsembleLoss
from cytosemi.networks.resnext29 import ResNeXt29

PAPER = [{"name": name} for name in ("vgg19", "resnet18", "resnet50", "resnext29_2x64d", "resnext29_4x64d")]
CUT = [
    {"name": "mobilenetv3_large_100", "level": 3, "frozen": ["conv_stem", "blocks.0"], "learning_rate": 0.002},
    {"name": "resnet18", "level": 3},
    {"name": "convnext_atto", "level": 2},
]


def train(ensemble, images, sizes, labels, steps):
    optimiser = torch.optim.SGD(ensemble.parameter_groups(), lr=0.01)
    for _ in range(steps):
        optimiser.zero_grad()
        EnsembleLoss()(ensemble(images, sizes), labels).backward()
        optimiser.step()


def test_the_papers_five_networks_run_on_small_images():
    logits = Ensemble(PAPER, class_count=3, pretrained=False)(torch.rand(2, 3, 32, 32))
    assert logits.shape == (2, 5, 3)
    assert logits.isfinite().all()


def test_resnext29_has_the_published_size():
    with torch.device("meta"):
        network = ResNeXt29(8, 64)
        assert network(torch.empty(2, 3, 32, 32)).shape == (2, 1024, 8, 8)
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(34.4e6, abs=0.05e6)


def test_cut_members_keep_no_unused_weight_and_train_all_but_the_frozen():
    ensemble = Ensemble(CUT, class_count=2, pretrained=False)
    train(ensemble, torch.rand(2, 3, 32, 32), None, torch.tensor([0, 1]), steps=1)
    untrained = [name for name, parameter in ensemble.named_parameters() if parameter.grad is None]
    assert untrained
    assert all(name.startswith("members.0.") and ("conv_stem" in name or "blocks.0." in name) for name in untrained)
    groups = torch.optim.AdamW(ensemble.parameter_groups(), lr=0.01).param_groups
    assert [group["lr"] for group in groups] == [0.002] + [0.01] * 5
    assert sum(len(group["params"]) for group in groups) == len(list(ensemble.parameters())) - len(untrained)


def test_size_alone_can_tell_two_classes_apart():
    ensemble = Ensemble([{"name": "resnet18", "level": 1}], class_count=2, pretrained=False)
    images, sizes = torch.rand(1, 3, 16, 16).expand(2, -1, -1, -1), torch.tensor([[-0.5, -0.5], [0.5, 0.5]])
    train(ensemble, images, sizes, torch.tensor([0, 1]), steps=3)
    assert ensemble(images, sizes)[:, 0].argmax(1).tolist() == [0, 1]


def test_the_loss_sums_the_members_cross_entropies():
    logits = torch.tensor([[[0.5, 0.5], [0.25, 0.75]]]).log()
    assert EnsembleLoss()(logits, torch.tensor([0])).item() == pytest.approx(math.log(2) + math.log(4))
    soft = math.log(2) + (math.log(4) + math.log(4 / 3)) / 2
    assert EnsembleLoss()(logits, torch.tensor([[0.5, 0.5]])).item() == pytest.approx(soft)


@pytest.mark.parametrize(
    ("members", "class_count", "message"),
    [
        ([], 2, "at least one member"),
        (CUT, 1, "at least two classes"),
        (["resnet18"], 2, "needs a name"),
        ([{"name": "resnet18", "depth": 3}], 2, "takes only"),
        ([{"name": "resnet19"}], 2, "no network named 'resnet19'"),
        ([{"name": "resnet18", "level": 1, "frozen": ["stem"]}], 2, "no module 'stem'"),
    ],
)
def test_a_wrong_description_is_refused(members, class_count, message):
    with pytest.raises(InputError, match=message):
        Ensemble(members, class_count, pretrained=False)


def test_depthwise_layers_learn_in_float32_under_autocast():
    plain = torch.nn.Conv2d(8, 8, 5, stride=2, groups=8)
    changed, images = with_float32_depthwise(copy.deepcopy(plain)), torch.rand(2, 8, 12, 12)
    plain(images).sum().backward()
    with torch.autocast("cpu", torch.bfloat16):
        changed(images).sum().backward()
    assert torch.equal(changed.weight.grad, plain.weight.grad)
