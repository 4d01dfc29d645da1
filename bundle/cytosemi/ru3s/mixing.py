"""CutMix among a batch's model-labelled views."""

from collections.abc import Mapping
from typing import Any

from monai.transforms import Randomizable, Transform


class RandCutMixd(Randomizable, Transform):
    """With probability `prob`, give a model-labelled view a box of the next one, in both `image` and `label`.

    The student then cannot copy the teacher by recalling an image's context. The first `true_count` views stay whole.
    """

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = prob

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        mixed = {key: data[key].clone() for key in ("image", "label")}
        count, _, side, _ = data["image"].shape
        for index in range(data["true_count"], count):
            if self.R.rand() < self.prob:
                height, width = (self.R.uniform(0.25, 0.7, 2) * side).astype(int)
                top, left = self.R.randint((side - height, side - width))
                box = slice(top, top + height), slice(left, left + width)
                donor = index + 1 if index + 1 < count else data["true_count"]
                for key, batch in mixed.items():
                    batch[index, :, *box] = data[key][donor, :, *box]
        return {**data, **mixed}
