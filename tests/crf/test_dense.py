import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy.special import softmax

from cytosemi.crf import CrfSettings, dense_crf
from cytosemi.errors import InputError


def all_pairs_mean_field(image, probabilities, settings):
    """The definition, with a matrix entry for every pair of pixels."""

    def normalized_kernel(features):
        kernel = np.exp(-0.5 * ((features[:, :, None] - features[:, None]) ** 2).sum(0))
        return kernel / np.sqrt(np.outer(kernel.sum(0), kernel.sum(1)))

    positions, colors = np.indices(image.shape[1:]).reshape(2, -1), image.reshape(3, -1)
    coupling = settings.gaussian_weight * normalized_kernel(positions / settings.gaussian_sigma)
    coupling += settings.bilateral_weight * normalized_kernel(
        np.vstack([positions / settings.bilateral_sigma, colors / settings.color_sigma])
    )
    beliefs = prior = probabilities.reshape(len(probabilities), -1)
    for _ in range(settings.iterations):
        beliefs = softmax(np.log(prior) + beliefs @ coupling, axis=0)
    return beliefs.reshape(probabilities.shape)


def test_two_pixels_by_hand():
    # The pixels' kernel value is k = exp(−1/2) = 0.6065, and class 1 leads by 0.6 and −0.2. The log-odds become
    # ln 4 + 2 (0.6 − 0.2 k) / (1 + k) = 1.9822 and ln(2/3) + 2 (0.6 k − 0.2) / (1 + k) = −0.2014.
    probabilities = np.array([[[0.2, 0.6]], [[0.8, 0.4]]], np.float32)
    settings = CrfSettings(iterations=1, gaussian_sigma=1, gaussian_weight=2, bilateral_weight=0)
    refined = dense_crf(np.zeros((3, 1, 2), np.uint8), probabilities, settings)
    assert refined[1, 0] == pytest.approx([0.8789, 0.4498], abs=1e-4)


def test_pixels_of_unlike_colour_hear_only_themselves():
    # Alone, a pixel's normalised kernel is 1, so its log-odds grow by the weight times its own lead.
    image = np.array([[[0, 255]]] * 3, np.uint8)
    probabilities = np.array([[[0.2, 0.6]], [[0.8, 0.4]]], np.float32)
    refined = dense_crf(image, probabilities, CrfSettings(iterations=1, gaussian_weight=0, bilateral_weight=2))
    assert np.log(refined[1, 0] / refined[0, 0]) == pytest.approx([np.log(4) + 1.2, np.log(2 / 3) - 0.4], abs=1e-4)


@pytest.mark.parametrize("sigma", [0.5, 3, 50])
def test_gaussian_kernel_equals_the_definition(make_case, sigma):
    image, probabilities, _ = make_case(24, 31, 3)
    settings = CrfSettings(gaussian_sigma=sigma, bilateral_weight=0)
    expected = all_pairs_mean_field(image, probabilities, settings)
    np.testing.assert_allclose(dense_crf(image, probabilities, settings), expected, atol=2e-3)


def test_lattice_approximates_the_definition(make_case):
    image, probabilities, _ = make_case(36, 36, 3, error=2)
    settings = CrfSettings(gaussian_weight=0, bilateral_sigma=6, bilateral_weight=3)
    expected = all_pairs_mean_field(image, probabilities, settings)
    error = np.abs(dense_crf(image, probabilities, settings) - expected).mean()
    assert error < 0.1 * np.abs(probabilities - expected).mean()


@pytest.mark.parametrize("settings", [CrfSettings(iterations=0), CrfSettings(gaussian_weight=0, bilateral_weight=0)])
def test_without_pairwise_terms_nothing_changes(make_case, settings):
    image, probabilities, _ = make_case(20, 20, 3)
    np.testing.assert_allclose(dense_crf(image, probabilities, settings), probabilities, atol=2e-5)


def test_exact_zeros_can_be_overruled():
    probabilities = np.zeros((2, 21, 21), np.float32)
    probabilities[0] = 1
    probabilities[:, 10, 10] = 0, 1
    refined = dense_crf(np.full((3, 21, 21), 200, np.uint8), probabilities, CrfSettings(bilateral_weight=20))
    assert refined[0].min() > 0.99


def test_tiny_sigmas_far_from_the_origin_leave_every_pixel_alone(make_case):
    # The lattice's coordinates pass 10⁸ here. Keys that wrapped onto each other would join strangers.
    image, probabilities, _ = make_case(200, 200)
    settings = CrfSettings(iterations=1, gaussian_weight=0, bilateral_sigma=0.01, color_sigma=0.01, bilateral_weight=2)
    refined = dense_crf(image, probabilities, settings, origin=(1_000_000, 3_000_000))
    np.testing.assert_allclose(refined, softmax(np.log(probabilities) + 2 * probabilities, axis=0), atol=2e-5)


def test_result_does_not_depend_on_the_thread_count(make_case, monkeypatch):
    image, probabilities, _ = make_case(500, 400, 3)
    results = []
    for threads in (1, 2, 4):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(dense_crf(image, probabilities))
    assert all(np.array_equal(results[0], result) for result in results[1:])


@pytest.mark.parametrize("backend", ["numba", "pydensecrf"])
def test_takes_read_only_arrays_of_any_layout(make_case, backend):
    pytest.importorskip(backend)
    image, probabilities, _ = make_case(30, 40, 3)
    awkward = np.asfortranarray(image), np.asfortranarray(probabilities, np.float64)
    for array in awkward:
        array.flags.writeable = False
    refined = dense_crf(*awkward, backend=backend)
    assert refined.dtype == np.float32
    np.testing.assert_array_equal(refined, dense_crf(image, probabilities, backend=backend))


def test_import_loads_no_heavy_library():
    script = "import sys, cytosemi.crf; print(sorted({'monai', 'numba', 'torch'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


IMAGE = np.zeros((3, 4, 5), np.uint8)
EVEN = np.full((2, 4, 5), 0.5, np.float32)


@pytest.mark.parametrize(
    ("image", "probabilities", "message"),
    [
        (IMAGE.transpose(1, 2, 0), EVEN, r"\(3, H, W\) uint8 image, not \(4, 5, 3\) uint8"),
        (IMAGE.astype(np.float32), EVEN, r"uint8 image, not \(3, 4, 5\) float32"),
        (IMAGE[:, :0], EVEN[:, :0], r"uint8 image, not \(3, 0, 5\)"),
        (IMAGE, EVEN[:, :3], r"shape \(C, 4, 5\) to match the image.*not \(2, 3, 5\)"),
        (IMAGE, EVEN[:1], r"at least 2 classes, not \(1, 4, 5\)"),
        (IMAGE, EVEN - 3, "run from -2.5 to -2.5. If they are logits, apply a softmax"),
        (IMAGE, EVEN * np.nan, "run from nan to nan"),
    ],
)
def test_refuses_wrong_arrays(image, probabilities, message):
    with pytest.raises(InputError, match=message):
        dense_crf(image, probabilities)


def test_unknown_backend_lists_the_known_ones():
    with pytest.raises(InputError, match=r"no CRF backend 'cuda'\. Use .numba. or .pydensecrf."):
        dense_crf(IMAGE, EVEN, backend="cuda")


def test_missing_pydensecrf_gives_the_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "cytosemi.crf.reference", raising=False)
    monkeypatch.setitem(sys.modules, "pydensecrf.densecrf", None)
    with pytest.raises(InputError, match=r'pip install --no-build-isolation "cytosemi\[pydensecrf\]"'):
        dense_crf(IMAGE, EVEN, backend="pydensecrf")
