import numpy as np
import pytest

from cytosemi.vote.calibration import align_to_class_mix, fit_temperature, member_probabilities
from cytosemi.vote.filters import fuse

WEIGHTS = np.array([0.5, 0.5])


def test_temperature_divides_the_logits():
    assert member_probabilities(np.log([[[1, 9]]]), 2).ravel() == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("temperature", [0.5, 2.5])
def test_a_known_temperature_is_recovered(temperature):
    random = np.random.default_rng(0)
    honest = random.normal(0, 2, (3000, 4))
    labels = (honest + random.gumbel(size=honest.shape)).argmax(1)
    logits = np.stack([honest, honest], axis=1) * temperature
    assert fit_temperature(logits, labels, WEIGHTS) == pytest.approx(temperature, rel=0.1)


def test_few_cells_move_the_temperature_little_and_none_not_at_all():
    logits = np.tile([2.0, 0.0], (3, 2, 1))
    assert 0.6 < fit_temperature(logits, np.zeros(3, int), WEIGHTS) < 1
    assert fit_temperature(logits[:0], np.zeros(0, int), WEIGHTS) == pytest.approx(1)


def test_alignment_restores_the_class_mix_and_keeps_the_order_of_cells():
    biased = member_probabilities(np.random.default_rng(0).normal([0, 0.2], 1, (200, 2, 2)))
    aligned = align_to_class_mix(biased, WEIGHTS, np.array([6, 4]))
    assert fuse(aligned, WEIGHTS).mean(0) == pytest.approx([0.6, 0.4], abs=1e-3)
    assert aligned.sum(-1) == pytest.approx(1)
    assert np.array_equal(aligned[:, 0, 0].argsort(), biased[:, 0, 0].argsort())


def test_labels_that_are_no_fair_sample_of_the_pool_are_not_forced_on_it():
    mostly_normal = member_probabilities(np.random.default_rng(0).normal([3, 0], 1, (200, 2, 2)))
    assert np.array_equal(align_to_class_mix(mostly_normal, WEIGHTS, np.array([40, 40])), mostly_normal)


def test_an_empty_pool_needs_no_alignment():
    assert align_to_class_mix(np.zeros((0, 2, 3)), WEIGHTS, np.ones(3)).shape == (0, 2, 3)
