"""Train the shipped models again, on the training rows of the CC0 and CC BY sets.

usage: python scripts/rebuild_models.py nuclei|bethesda [--into FOLDER] [-- --option value]

CYTOSEMI_DATA names the folder of the sets. The segmenter never sees TUNING_FIELDS: choose its settings on those.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

from safetensors.torch import load_file, save
from shipped.border import fit_border
from shipped.classifier_set import OTHER, write_classifier_set
from shipped.segmenter_set import ENLARGEMENT, write_segmenter_set
from shipped.sources import BTTFA_MPP, CRIC_MPP, Sources

from cytosemi.cli import main as cytosemi
from cytosemi.data.scheme import MaskScheme
from cytosemi.inference.saved_model import open_model
from cytosemi.jobs.configs import MODEL_DIR

_TUNING_NUMBERS = 2, 11, 19, 32, 56, 72, 95, 97, 105, 119, 131, 144, 160, 172, 186, 198
_TUNING_NUMBERS += 206, 217, 227, 237, 250, 262, 287, 301, 321, 345, 366, 370
TUNING_FIELDS = tuple(f"f{number:03}" for number in _TUNING_NUMBERS)
NUCLEUS_UM = 8.0  # the typical one; training measures the cores instead
_MEMBER = {"level": 3, "frozen": ["conv_stem", "bn1"], "learning_rate": 0.002}
# Both are shown far more change of stain and size than a lab's own model needs.
OPTIONS = {
    "nuclei": {
        "minutes": 18,
        "classes": "1=nucleus,2=core,255=ignore",
        "loss#_target_": "shipped.core_loss.CoreLoss",
        "network_def#class_count": 2,
        "scale": 1,
        "crop_size": 64,
        "validation_share": 0.03,
        "validation#fit_crf": False,
        "views#zoom": 0.35,
        "views#object_prob": 0.65,
        "colour#true_share": 0.9,
    },
    "bethesda": {
        "minutes": 24,
        "mpp": CRIC_MPP,
        "normal_classes": "NILM",
        "ignored_classes": OTHER,
        "members": [
            {"name": "mobilenetv4_conv_small.e2400_r224_in1k", **_MEMBER},
            {"name": "mobilenetv3_large_100.ra_in1k", "enlarge": 1.5, **_MEMBER},
        ],
        "views#zoom": 1.1,
        "views#colour": 0.12,
        "views#scale": 0.15,
        "views#shift": 0.08,
    },
}


def install(run: Path, folder: Path) -> None:
    """Copy a run's model, in half precision, which halves what each clone downloads."""
    model = open_model(run)
    weights_file, description_file = model.files
    if model.task == "segment":
        # BTTFA was enlarged before training. An image with no scale is taken to be like it, so must be enlarged too.
        plan = model.description["plan"]
        plan.update(mpp=BTTFA_MPP, scale=ENLARGEMENT, object_diameter=NUCLEUS_UM / BTTFA_MPP)
        scheme = MaskScheme(("background", "nucleus"))
        model.description.update(class_names=scheme.class_names, mask_scheme=scheme.to_dict())
    weights = {name: each.half() if each.ndim > 1 else each for name, each in load_file(weights_file).items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / weights_file.name).write_bytes(save(weights))
    (folder / description_file.name).write_text(json.dumps(model.description, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=OPTIONS)
    parser.add_argument("--into", type=Path, default=MODEL_DIR)
    parser.add_argument("--work", type=Path, default=Path("runs/rebuild"))
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:split])
    sources = Sources(Path(os.environ["CYTOSEMI_DATA"]).resolve(), TUNING_FIELDS if arguments.model == "nuclei" else ())
    data, run = (arguments.work / arguments.model / name for name in ("data", "run"))

    shutil.rmtree(data, ignore_errors=True)
    manifest = (write_segmenter_set if arguments.model == "nuclei" else write_classifier_set)(sources, data)
    options = {"dataset_dir": manifest, "output_dir": run, "preset": "supervised", **OPTIONS[arguments.model]}
    if cytosemi(["train", *(f"--{name}={value}" for name, value in options.items()), *sys.argv[split + 1 :]]):
        sys.exit("training failed")
    install(run, arguments.into / arguments.model)
    if arguments.model == "nuclei":
        print(f"The nucleus's logit was raised by {fit_border(arguments.into / arguments.model, sources)}.")


if __name__ == "__main__":
    main()
