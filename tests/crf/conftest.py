import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import softmax


@pytest.fixture(scope="session")
def make_case():
    """A maker of (image, probabilities, truth): stained discs on glass, and a prediction with patches of error."""

    def make(height, width, class_count=2, seed=0, error=1.5):
        random = np.random.default_rng(seed)
        rows, columns = np.ogrid[:height, :width]
        discs = (rows % 48 - 24) ** 2 + (columns % 48 - 24) ** 2 < 14**2
        truth = (discs * (1 + (rows // 48 + columns // 48) % (class_count - 1))).astype(np.uint8)
        stains = np.vstack([[225, 220, 230], random.integers(30, 170, (class_count - 1, 3))])
        image = gaussian_filter(stains[truth].transpose(2, 0, 1).astype(float), (0, 0.7, 0.7))
        image = (image + random.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)
        noise = gaussian_filter(random.standard_normal((class_count, height, width)), (0, 1.5, 1.5))
        scores = 3.0 * (truth == np.arange(class_count)[:, None, None]) + error * noise / noise.std()
        return image, softmax(scores, axis=0).astype(np.float32), truth

    return make
