import json

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from cytosemi.data.tiff import write_tiff
from cytosemi.screening.ploidy import diploid_density

MPP, PITCH = 0.35, 80
DIPLOID_IOD = 14.0  # µm², as the mean over the channels


def write_feulgen(path, indices, glass=(235, 235)):
    """Nuclei on a grid, whose size and density both vary, so that only their product tells the DNA."""
    generator, across = np.random.default_rng(0), int(np.ceil(np.sqrt(len(indices))))
    density, centres = np.zeros((across * PITCH,) * 2), []
    rows, columns = np.ogrid[: len(density), : len(density)]
    for place, index in enumerate(indices):
        centre = (np.array(divmod(place, across)) + 0.5) * PITCH + generator.uniform(-9, 9, 2)
        inside = np.hypot(rows - centre[0], columns - centre[1]) < generator.uniform(9.5, 12) * index**0.35
        density[inside] = index * DIPLOID_IOD / (inside.sum() * MPP**2)
        centres.append(centre[::-1])
    stain = np.array([0.8, 1.5, 0.7])[:, None, None] * ndimage.gaussian_filter(density, 0.6)
    light = np.linspace(*glass, len(density)) * 10**-stain + generator.normal(0, 1.5, stain.shape)
    write_tiff(path, light.clip(0, 255).round().astype(np.uint8), MPP)
    return np.array(centres)


@pytest.fixture
def measure(cytosemi, read_table, tmp_path):
    def run(indices, **stain):
        centres = write_feulgen(tmp_path / "a.tif", indices, **stain)
        options = "--classifier_dir", "none", "--ploidy", "true", "--reference_class", "nucleus"
        assert (
            cytosemi("screen", "--dataset_dir", tmp_path / "a.tif", "--output_dir", tmp_path / "out", *options)[0] == 0
        )
        cells = read_table(tmp_path / "out/a/cells.csv")
        distances, nearest = KDTree([(float(cell["x"]), float(cell["y"])) for cell in cells]).query(centres)
        assert len(cells) == len(indices) and distances.max() < 3
        return [cells[place] for place in nearest], tmp_path / "out/a"

    return run


@pytest.mark.parametrize("glass", [(235, 235), (190, 205)])
def test_known_dna_is_recovered_whatever_the_lamp(measure, glass):
    indices = np.random.default_rng(1).permutation([1] * 48 + [2] * 10 + [3] * 4 + [4] * 2)
    cells, folder = measure(indices, glass=glass)
    assert [float(cell["dna_index"]) for cell in cells] == pytest.approx(indices, rel=0.12)
    assert [float(cell["iod"]) for cell in cells] == pytest.approx(indices * DIPLOID_IOD, rel=0.15)
    assert json.loads((folder / "summary.json").read_text())["summary"]["ploidy"]["high_dna_cells"] == 6
    assert (folder / "report.html").read_text(encoding="utf-8").count('id="dna') == 6


def test_too_few_reference_nuclei_give_no_index(measure):
    cells, folder = measure([1] * 25)
    assert "dna_index" not in cells[0]
    assert "needs 30 reference nuclei, and 25 were found" in (folder / "report.html").read_text(encoding="utf-8")


def test_the_mode_is_not_drawn_by_a_large_abnormal_share():
    spread = np.exp(np.random.default_rng(0).normal(0, 0.05, 200))
    assert diploid_density(spread * np.repeat([10, 20, 33], [90, 60, 50])) == pytest.approx(10, rel=0.02)
