"""How far an unlabelled image's model-made mask can be trusted."""

from collections.abc import Sequence

import numpy as np

from cytosemi.reports.metrics import confusion_matrix, mean_iou


def reliability(masks: Sequence[np.ndarray], class_count: int) -> float:
    """Σⱼ mIoU(maskⱼ, last mask) over the earlier snapshots' masks (Eqs. 12–13), divided by their number."""
    *earlier, last = masks
    return float(np.mean([mean_iou(confusion_matrix(last, mask, class_count)) for mask in earlier]))


def choose_reliable(scores: np.ndarray, is_blank: np.ndarray, share: float) -> np.ndarray:
    """The indices of the top `share` of images, most reliable first.

    An image that every snapshot calls all background scores a perfect 1 and teaches little. So images whose last
    mask is blank compete only among themselves, for no more places than the others take.
    """
    order = np.argsort(-scores, kind="stable")
    filled, blank = order[~is_blank[order]], order[is_blank[order]]
    places = int(np.ceil(share * len(filled)))
    return np.concatenate([filled[:places], blank[: min(places, int(share * len(blank)))]])
