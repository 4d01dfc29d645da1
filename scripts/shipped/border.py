"""Moving the shipped segmenter's border to where people draw it.

Its model-labelled outlines are tighter than people's, so as trained it makes nuclei too small.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.torch import load, save
from scipy.special import expit
from shipped.sources import Sources

import cytosemi
from cytosemi.data.images import read_image
from cytosemi.inference.plan import saved_plan
from cytosemi.inference.tiling import TiledInferer

_SHIFTS = np.arange(-2, 2.1, 0.25)  # of the nucleus's logit
_IMAGES_A_SET = 30


def fit_border(model_dir: Path, sources: Sources) -> float:
    """Shift the logit by what gives the best mean IoU on training rows of the sets with their authors' masks."""
    predictor, scores = cytosemi.load(model_dir), []
    inferer, network = TiledInferer(saved_plan(predictor.model)), predictor.network.eval()
    for name in ("bttfa", "dsb2018"):
        rows = sources.rows(f"{name}/segment_all.csv")
        rows = rows[:: -(-len(rows) // _IMAGES_A_SET)]
        truth = np.concatenate([np.array(Image.open(row["mask"])).ravel() == 1 for row in rows])
        images = (read_image(Path(row["image"])).pixels for row in rows)
        chances = np.concatenate([inferer.probabilities(pixels, network)[1].ravel() for pixels in images])
        masks = (chances > expit(-shift) for shift in _SHIFTS)
        scores.append([(mask & truth).sum() / (mask | truth).sum() for mask in masks])
    shift, weights_file = float(_SHIFTS[np.mean(scores, 0).argmax()]), predictor.model.files[0]
    weights = load(weights_file.read_bytes())
    weights["head.0.bias"].view(2, -1)[1] += shift
    weights_file.write_bytes(save(weights))
    return shift
