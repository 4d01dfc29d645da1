import pytest
import torch
from ignite.engine import Engine

from cytosemi.errors import InputError
from cytosemi.ru3s.colour import RandColourd
from cytosemi.training.devices import AutocastInferer, choose_device
from cytosemi.training.optimising import LearningRateHandler, WeightAverage
from cytosemi.training.schedule import Schedule


def test_a_long_run_gets_more_epochs_not_longer_ones():
    short, long = (Schedule({"a": 1, "b": 0, "c": 2}, steps) for steps in (300, 3000))
    assert (short.stages, short.epochs_of("c"), short.epoch_length) == (["a", "c"], [2, 3], 100)
    assert (long.epochs_of("c"), long.epoch_length) == ([3, 4, 5, 6], 500)


@pytest.mark.parametrize(("per_stage", "restarts"), [(False, False), (True, True)])
def test_the_rate_warms_up_and_decays_over_the_run_or_each_stage(per_stage, restarts):
    optimizer, rates = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0), []
    engine = Engine(lambda *_: rates.append(optimizer.param_groups[0]["lr"]))
    LearningRateHandler(optimizer, Schedule({"a": 1, "b": 1}, 100), per_stage).attach(engine)
    engine.run(range(50), max_epochs=2)
    assert rates[0] < 0.3 < 0.9 < rates[9] and rates[-1] < 0.03
    assert (rates[56] > 0.9) == restarts


def test_the_average_follows_the_student_by_its_decay():
    student = torch.nn.Linear(1, 1, bias=False)
    student.weight.data.fill_(0)
    average, engine = WeightAverage(student, decay=0.05), Engine(lambda *_: student.weight.data.fill_(1))
    average.attach(engine)
    engine.run(range(2))
    assert average.network.weight.item() == pytest.approx(1 - 0.05**2)


@pytest.mark.parametrize("supported", [False, True])
def test_bf16_is_used_only_where_the_hardware_has_it(monkeypatch, supported):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: supported)
    layer, seen = torch.nn.Linear(1, 1), []
    layer.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    assert AutocastInferer()(torch.ones(1, 1), layer).dtype == torch.float32
    assert seen == [torch.bfloat16 if supported else torch.float32]


def test_a_missing_device_is_named():
    with pytest.raises(InputError, match="--device cuda:99 is not available"):
        choose_device("cuda:99")


def test_brightness_and_saturation_vary_each_image_on_its_own():
    images = torch.rand(1, 3, 4, 4).repeat(8, 1, 1, 1)
    shift = RandColourd(brightness=0.5)({"image": images})["image"] - images
    assert shift.std((1, 2, 3)).max() < 1e-5 < shift.mean((1, 2, 3)).std() and shift.abs().max() <= 0.5
    saturated = RandColourd(saturation=0.5, hue=0.5)({"image": images})["image"]
    torch.testing.assert_close(saturated.mean(1), images.mean(1))
    assert saturated.std(1).mean((1, 2)).std() > 0.01
