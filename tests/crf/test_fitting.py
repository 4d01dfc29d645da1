import json
from dataclasses import asdict

import numpy as np
import pytest

from cytosemi.crf import CrfSettings, dense_crf, fitting
from cytosemi.crf.fitting import candidate_settings, fit_crf
from cytosemi.errors import InputError

DIAMETER = 28


def test_switches_on_when_it_mends_noise_in_a_single_image(make_case):
    fit = fit_crf([make_case(96, 96, 3)], DIAMETER)
    scores = dict(fit.trials)
    assert scores[fit.settings] + 0.01 > max(scores.values()) > scores[None] + 0.1


def test_stays_off_when_it_erases_small_pale_nuclei():
    truth = np.zeros((96, 96), np.uint8)
    truth[np.ix_(np.arange(96) % 16 < 2, np.arange(96) % 16 < 2)] = 1
    nucleus = np.where(truth, 0.6, 0.1).astype(np.float32)
    fit = fit_crf([(np.stack([200 - 3 * truth] * 3), np.stack([1 - nucleus, nucleus]), truth)], 2)
    scores = dict(fit.trials)
    assert fit.settings is None
    assert scores[None] == 1
    assert min(scores.values()) == pytest.approx((1 - truth.mean()) / 2)  # all is background


def test_other_settings_replace_the_usual_ones_only_if_every_case_gains(make_case):
    noisy, clean, usual = make_case(96, 96, error=2.2), make_case(96, 96, error=0), candidate_settings(DIAMETER)[0]
    fit = fit_crf([noisy, clean, clean], DIAMETER)
    scores = dict(fit.trials)
    assert max(scores.values()) > scores[usual] + 0.01
    assert fit.settings == usual != fit_crf([noisy] * 3, DIAMETER).settings


def test_a_slight_gain_is_enough_for_the_usual_settings(make_case):
    image, probabilities, truth = make_case(96, 96, error=0)
    probabilities[:, 2::48, 2::48] = np.array([0.4, 0.6])[:, None, None]  # one wrong pixel a quadrant
    assert fit_crf([(image, probabilities, truth)], DIAMETER).settings == candidate_settings(DIAMETER)[0]


def test_ignored_pixels_do_not_count(make_case):
    image, probabilities, truth = make_case(96, 96)
    truth[probabilities.argmax(0) != truth] = 255
    fit = fit_crf([(image, probabilities, truth)], DIAMETER)
    assert (fit.settings, fit.trials[0]) == (None, (None, 1))


def test_stays_off_when_every_pixel_is_ignored(make_case):
    image, probabilities, truth = make_case(20, 20)
    assert fit_crf([(image, probabilities, np.full_like(truth, 255))], DIAMETER).settings is None


@pytest.mark.parametrize(("case_count", "side"), [(1, 400), (100, 48)])
def test_work_is_bounded_and_spent_on_the_objects(make_case, monkeypatch, case_count, side):
    image, probabilities, truth = make_case(side, side)
    if case_count == 1:
        truth[:300] = truth[:, :300] = 255
    pixels = []

    def counting_crf(image, probabilities, settings):
        pixels.append(image[0].size)
        return dense_crf(image, probabilities, settings)

    monkeypatch.setattr(fitting, "_MOST_PROBABILITIES", 2 * 20_000)
    monkeypatch.setattr(fitting, "dense_crf", counting_crf)
    fit = fit_crf([(image, probabilities, truth)] * case_count, DIAMETER)
    assert sum(pixels) <= 20_000 * len(candidate_settings(DIAMETER))
    assert fit.settings is not None


def test_candidates_scale_with_the_objects_and_stay_plain_numbers():
    small, large = candidate_settings(np.float32(30)), candidate_settings(60)
    assert [2 * settings.bilateral_sigma for settings in small] == [s.bilateral_sigma for s in large]
    assert [CrfSettings(**json.loads(json.dumps(asdict(settings)))) for settings in small] == small


def test_refuses_wrong_arguments(make_case):
    image, probabilities, truth = case = make_case(8, 8)
    with pytest.raises(InputError, match="at least one validation image"):
        fit_crf([], DIAMETER)
    with pytest.raises(InputError, match="object diameter above 0, not nan"):
        fit_crf([case], float("nan"))
    with pytest.raises(InputError, match=r"Case 1 needs .* not \(3, 8, 8\), \(2, 8, 8\) and \(4, 8\)"):
        fit_crf([case, (image, probabilities, truth[:4])], DIAMETER)
