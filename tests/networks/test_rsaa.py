import pytest
import torch
from safetensors.torch import save_file

from cytosemi.errors import InputError
from cytosemi.networks.blocks import AtrousPyramid, AttentionGate, SqueezeExcitation
from cytosemi.networks.pretrained import create_backbone
from cytosemi.networks.rsaa import RSAA


@pytest.mark.parametrize("encoder", [None, "resnet18.a1_in1k"])
@pytest.mark.parametrize("parts", [{}, {"se_ratio": None, "attention": None, "rates": []}])
def test_logits_have_the_size_of_any_input(encoder, parts):
    network = RSAA(3, encoder, **{"widths": [8, 8, 16, 16, 16], "rates": [1, 2], **parts}).eval()
    for size in ((1, 1), (37, 90)):
        assert network(torch.zeros(1, 3, *size)).shape == (1, 3, *size)


def test_the_papers_encoder_halves_the_image_three_times():
    encoder = RSAA(2, None, [4, 8, 16, 32, 64], [6, 12, 18]).encoder
    assert [tuple(level.shape[1:3]) for level in encoder(torch.zeros(2, 3, 64, 64))] == [
        (4, 64),
        (8, 32),
        (16, 16),
        (32, 8),
    ]


def test_squeeze_excitation_scales_by_the_excited_mean():
    block = SqueezeExcitation(2, ratio=1)
    for layer in (block.excite[0], block.excite[2]):
        layer.weight.data, layer.bias.data = torch.eye(2)[..., None, None], torch.zeros(2)
    features = torch.tensor([[[[1.0, 3.0]], [[-4.0, 2.0]]]])  # means 2 and −1, which ReLU makes 2 and 0
    torch.testing.assert_close(block(features), features * torch.tensor([0.880797, 0.5])[:, None, None])


def test_local_squeeze_excitation_ignores_what_is_far_away():
    block, features = SqueezeExcitation(4, ratio=1, cell=2), torch.rand(1, 4, 8, 32)
    changed = features.clone()
    changed[..., 16:] += 5
    torch.testing.assert_close(block(features)[..., :10], block(changed)[..., :10])


def test_the_bridge_looks_exactly_as_far_as_its_rates():
    bridge, features = AtrousPyramid(1, 16, 1, [2, 5]).eval(), torch.zeros(1, 1, 1, 21, requires_grad=True)
    bridge(features)[0, 0, 0, 10].backward()
    assert (features.grad.flatten().nonzero().flatten() - 10).tolist() == [-5, -2, 0, 2, 5]


@pytest.mark.parametrize(("bounded", "weight"), [(False, 3.0), (True, 0.952574)])
def test_the_gate_ends_in_the_papers_relu_or_a_sigmoid(bounded, weight):
    gate, decoded = AttentionGate(2, 3, 4, bounded), torch.rand(2, 3, 4, 4)
    gate.attend[1].weight.data.zero_()
    gate.attend[1].bias.data.fill_(3)
    torch.testing.assert_close(gate(torch.rand(2, 2, 8, 8), decoded), weight * decoded)


def test_missing_weights_are_an_error_that_says_how_to_supply_them(tmp_path, monkeypatch):
    monkeypatch.setenv("CYTOSEMI_WEIGHTS", str(tmp_path))
    with pytest.raises(InputError, match=r"resnet18\.a1_in1k\.safetensors, and set the variable CYTOSEMI_WEIGHTS"):
        create_backbone("resnet18.a1_in1k", pretrained=True)


def test_another_networks_weights_are_refused(tmp_path, monkeypatch):
    save_file({"other.weight": torch.zeros(1)}, tmp_path / "resnet18.a1_in1k.safetensors")
    monkeypatch.setenv("CYTOSEMI_WEIGHTS", str(tmp_path))
    with pytest.raises(InputError, match="could not be loaded"):
        create_backbone("resnet18.a1_in1k", pretrained=True, features_only=True)


def test_supplied_weights_are_used(tmp_path, monkeypatch):
    weights = create_backbone("resnet18.a1_in1k", pretrained=False).state_dict()
    save_file(weights, tmp_path / "resnet18.a1_in1k.safetensors")
    monkeypatch.setenv("CYTOSEMI_WEIGHTS", str(tmp_path))
    assert torch.equal(create_backbone("resnet18.a1_in1k", pretrained=True).conv1.weight, weights["conv1.weight"])
