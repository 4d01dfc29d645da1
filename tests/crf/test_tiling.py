import tracemalloc

import numpy as np

from cytosemi.crf import CrfSettings, context_radius, dense, dense_crf

SETTINGS = CrfSettings(bilateral_sigma=8)


def refine_and_measure(image, probabilities):
    tracemalloc.start()
    try:
        refined = dense_crf(image, probabilities, SETTINGS)
        return refined, tracemalloc.get_traced_memory()[1] - refined.nbytes
    finally:
        tracemalloc.stop()


def test_tiles_leave_no_seam_and_save_memory(make_case, monkeypatch):
    image, probabilities, _ = make_case(600, 1100, error=3)
    dense_crf(image[:, :2, :2], probabilities[:, :2, :2])  # keep the compiler out of the memory count
    whole, whole_memory = refine_and_measure(image, probabilities)
    monkeypatch.setattr(dense, "WHOLE_IMAGE_PIXELS", 100_000)
    tiled, tiled_memory = refine_and_measure(image, probabilities)
    np.testing.assert_allclose(tiled, whole, atol=0.03)
    assert np.mean(tiled.argmax(0) != whole.argmax(0)) < 1e-5
    assert tiled_memory < whole_memory / 2


def test_a_tile_with_its_context_and_origin_matches_the_whole(make_case):
    image, probabilities, _ = make_case(220, 240, 3, error=3)
    halo = context_radius(SETTINGS)
    window = np.s_[:, 70 - halo : 150 + halo, 90 - halo : 170 + halo]
    tile = dense_crf(image[window], probabilities[window], SETTINGS, origin=(70 - halo, 90 - halo))
    whole = dense_crf(image, probabilities, SETTINGS)
    np.testing.assert_allclose(tile[:, halo:-halo, halo:-halo], whole[:, 70:150, 90:170], atol=0.01)
