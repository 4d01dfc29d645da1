"""The arms of the ablation. Each is a set of options for `cytosemi train`, and nothing else."""

from dataclasses import dataclass, field
from typing import Any

DRAWS = (0, 1, 2)
DEFAULT = "default"
ENHANCER = "<enhancer>"  # stands for one that is trained on the set's own images


@dataclass(frozen=True)
class Arm:
    """`same_model_as` names an arm whose model is used, with `options` for prediction in place of training."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    draws: tuple[int, ...] = (0,)
    same_model_as: str | None = None
    only_on: str = ""  # one set's name, for an arm that is not run on all
    against: str = DEFAULT  # the arm that it is compared with


@dataclass(frozen=True)
class Study:
    """
    Attributes:
        minutes: What each arm gets.
        sets: Each set's manifests but for the draw's number, and the score that counts.
        label_set: The set on which the number and the choice of labels are studied, if any.
        label_counts: Beside the draw's own number and all of them.
        added_labels: How many of `label_next.csv`'s suggestions, or of random picks, are labelled.
        pick_draws: The draws to which they are added.
    """

    title: str
    target: str
    minutes: float
    sets: dict[str, str]
    arms: list[Arm]
    label_set: str = ""
    label_counts: tuple[int, ...] = ()
    added_labels: int = 0
    pick_draws: tuple[int, ...] = ()


# The paper's self-training shows true and model-labelled images alike, and labels each image once, from one view.
_MILD_COLOUR = {
    **{f"colour#{name}": value for name, value in (("brightness", 0.225), ("contrast", 0.18), ("saturation", 0.225))},
    **{"colour#hue": 0.225, "colour#tint": 0.054, "colour#true_share": 1},
}
_NO_CUTMIX = {"mixing#prob": 0}
_AS_PUBLISHED = {"ru3s#relabel_all": False, "ru3s#teacher_views": 1, **_NO_CUTMIX, **_MILD_COLOUR}
# Its steps are quicker, so it gets more of them.
_PLAIN = {
    "network_def#se_ratio": None,
    "network_def#rates": [],
    "network_def#attention": None,
    "pixels_per_minute": 13.5e6,
}

SEGMENTATION = [
    Study(
        "segmentation",
        "mask",
        4,
        {"herlev/segment_few": "miou", "bttfa/segment_few": "foreground_iou", "dsb2018/segment_few": "foreground_iou"},
        [
            Arm(DEFAULT),
            Arm("no CRF", {"crf#settings": None}, same_model_as=DEFAULT),
            Arm("mild colour", _MILD_COLOUR),
            Arm("plain", _PLAIN),
            Arm("plain, no CutMix", _PLAIN | _NO_CUTMIX, against="plain"),
            Arm("plain, no CutMix, mild colour", _PLAIN | _NO_CUTMIX | _MILD_COLOUR, against="plain, no CutMix"),
            Arm("plain, RU3S", _PLAIN | _AS_PUBLISHED, against="plain, no CutMix, mild colour"),
            Arm("plain, supervised", _PLAIN | {"preset": "supervised", "pixels_per_minute": 14.6e6}, against="plain"),
        ],
    ),
    Study(
        "short_segmentation",
        "mask",
        1.5,
        {"herlev/segment_few": "miou"},
        [
            Arm(DEFAULT, draws=DRAWS),
            Arm("supervised", {"preset": "supervised"}, DRAWS),
            Arm("plain self-training", {**_AS_PUBLISHED, "stages#reliable": 0, "stages#full": 4}, DRAWS),
            Arm("RU3S", _AS_PUBLISHED, DRAWS, against="plain self-training"),
            Arm("no CRF", {"crf#settings": None}, DRAWS, same_model_as=DEFAULT),
            Arm("no SE", {"network_def#se_ratio": None}),
            Arm("no ASPP", {"network_def#rates": []}),
            Arm("no attention", {"network_def#attention": None}),
            Arm("no pretraining", {"network_def#pretrained": False}),
            Arm("with the enhancer", {"enhancer_dir": ENHANCER}),
            Arm("paper preset", {"preset": "paper"}),
        ],
        "herlev/segment_few",
        (5,),
        10,
        DRAWS[:2],
    ),
]


def _alone(member: dict[str, Any], cells_per_minute: float) -> dict[str, Any]:
    """One member, for about as long as all three take."""
    return {"members": [member], "cells_per_minute": cells_per_minute}


def classification(members: list[dict[str, Any]]) -> list[Study]:
    mobilenet, enlarged, convnext = members
    sets = {"pbc/classify_few": "accuracy", "cric/classify_few": "macro_f1"}
    long_arms = [
        Arm(DEFAULT, draws=DRAWS[:2]),
        Arm("supervised", {"preset": "supervised"}),
        Arm("MobileNetV3 alone", _alone(mobilenet, 8000)),
        Arm("the paper's vote", {"vote#revote": False, "vote#calibrated": False}, DRAWS[:2]),
        Arm("no balancing", {"balancing": "off"}, only_on="cric"),
        Arm("no clarity screening", {"quality_rule": "off"}, DRAWS[:2]),
    ]
    short_arms = [
        Arm(DEFAULT, draws=DRAWS),
        Arm("supervised", {"preset": "supervised"}, DRAWS, only_on="pbc"),
        Arm("no balancing", {"balancing": "off"}, DRAWS, only_on="cric"),
        Arm("MobileNetV3 alone", _alone(mobilenet, 7200), only_on="pbc"),
        Arm("enlarged MobileNetV3 alone", _alone(enlarged, 4860), only_on="pbc"),
        Arm("ConvNeXt alone", _alone(convnext, 4860), only_on="pbc"),
        Arm("first filter only", {"vote#first_threshold": 2}, only_on="pbc"),
        Arm("second filter only", {"vote#upper_threshold": 1}, only_on="pbc"),
        Arm("no clarity screening", {"quality_rule": "off"}, only_on="cric"),
        Arm("the paper's clarity rule", {"quality_rule": "paper"}, only_on="cric"),
        Arm("leftovers kept", {"leftover": "keep"}, only_on="pbc"),
    ]
    return [
        Study("classification", "label", 5, sets, long_arms),
        Study("short_classification", "label", 1.5, sets, short_arms, "pbc/classify_few", (580,), 50, DRAWS[:1]),
    ]
