from types import SimpleNamespace

import numpy as np
import pytest
from ignite.engine import Engine

from cytosemi.errors import InputError
from cytosemi.vote.rounds import RoundHandler, plan_rounds

TRUE_LABELS = [0, 0, 0, 0, 0, 1, 1]  # the last is held out


def run_rounds(confidences, refit_epochs=0, **options):
    """Three rounds on a pool whose cells two members both call class 0 with these confidences.

    Returns the handler, the cells shown in each round, and the cells voted on at each vote.
    """
    count = len(TRUE_LABELS) + len(confidences)
    cells = SimpleNamespace(
        samples=range(count),
        start=None,
        class_names=["rich", "rare"],
        labels=np.array(TRUE_LABELS + [-1] * len(confidences)),
        labelled=np.arange(6),
        held_out=np.array([6]),
        pool=np.arange(7, count),
        densities=np.eye(2)[np.arange(count) % 2],
    )
    logits = np.log([[[p, 1 - p]] * 2 for p in [0.5] * 7 + confidences])
    asked, shown = [], []
    validation = SimpleNamespace(
        weights=[0.5, 0.5], shared_logits=lambda voters: asked.append(voters.tolist()) or logits[voters]
    )
    batches, schedule = SimpleNamespace(batch_size=600), plan_rounds([1, 1, 1], refit_epochs, cells, 1)
    handler = RoundHandler(
        cells, batches, schedule, validation, 0, **{"calibrated": False, "balancing": "off"} | options
    )
    engine = Engine(lambda *_: shown.append(batches.order))
    handler.attach(engine)
    engine.run([0], max_epochs=schedule.epochs)
    return handler, shown, asked


def model_labelled(order):
    return sorted(set(order[:, 0].tolist()) - set(range(7)))


def test_the_threshold_falls_and_what_is_left_is_dropped():
    handler, shown, _ = run_rounds([0.95, 0.85, 0.6])
    assert [model_labelled(order) for order in shown] == [[], [7], [7, 8]]
    assert [record["pool"] for record in handler.records] == [3, 2, 1]


def test_what_is_left_can_be_kept():
    assert model_labelled(run_rounds([0.95, 0.85, 0.6], leftover="keep")[1][-1]) == [7, 8, 9]


@pytest.mark.parametrize(("revote", "second_vote"), [(False, [8, 9]), (True, [7, 8, 9])])
def test_an_accepted_cell_leaves_the_pool_unless_all_are_voted_on_again(revote, second_vote):
    assert run_rounds([0.95, 0.85, 0.6], revote=revote)[2] == [[7, 8, 9], second_vote]


def test_the_round_after_the_pool_runs_low_is_the_last():
    assert len(run_rounds([0.95] * 19 + [0.6])[1]) == 2
    assert len(run_rounds([0.95] * 19 + [0.6], stop_share=0)[1]) == 3


def test_a_round_that_accepts_nothing_trains_on_the_true_labels():
    handler, shown, _ = run_rounds([0.55] * 4, balancing="weights")
    assert [set(order[:, 0]) for order in shown] == [set(range(6))] * 3
    assert handler.records[-1]["voted"] == [0, 0]


def test_held_out_cells_join_only_the_refit_round():
    assert [6 in order[:, 0] for order in run_rounds([0.95], refit_epochs=1, stop_share=0)[1]] == [False] * 3 + [True]


@pytest.mark.parametrize("balancing", ["weights", "copies"])
def test_balancing_favours_the_rare_class_and_never_touches_a_true_label(balancing):
    handler, shown, _ = run_rounds([0.95] * 40, balancing=balancing, stop_share=0)
    cells, labels, is_copy = shown[-1].T
    unbalanced = run_rounds([0.95] * 40, stop_share=0)[1][-1]
    assert labels.mean() > 1.5 * unbalanced[:, 1].mean()
    assert len(handler.pruned) == 22 and handler.pruned.min() >= 7  # 45 and 1 make an ideal of 23
    assert set(cells) >= set(range(6))
    assert all(label == TRUE_LABELS[cell] for cell, label in zip(cells, labels, strict=True) if cell < 7)
    assert set(cells[is_copy > 0]) == ({5} if balancing == "copies" else set())


def test_an_unknown_choice_is_refused():
    with pytest.raises(InputError, match="--leftover takes drop or keep, not 'b1'"):
        run_rounds([0.9], leftover="b1")
