import json
import os
import re
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from cytosemi import load
from cytosemi.jobs.configs import CONFIG_DIR

# Runs commands one after another, and notes what each rank holds and whether it wrote.
WITNESS = """
import json, os, sys
from cytosemi import cli, outputs, ranks
from cytosemi.ru3s.stages import StageHandler
from cytosemi.vote.rounds import RoundHandler

seen = {"wrote": False}
def watch(owner, method, note):
    original = getattr(owner, method)
    def watched(self, *arguments, **named):
        result = original(self, *arguments, **named)
        seen.update(note(self))
        return result
    setattr(owner, method, watched)

watch(outputs.OutputFolder, "open", lambda _: {"wrote": True})
watch(StageHandler, "_label", lambda _: {"labelled": seen.get("labelled", 0) + 1})
watch(StageHandler, "_begin_epoch", lambda it: {
    "ranking": it.scores,
    "masks": [None if image.mask is None else int(image.mask.sum()) for image in it.data.pool],
    "weights": sum(float(each.sum()) for each in it.student.parameters()),
})
watch(RoundHandler, "_vote", lambda it: {"votes": it.voted.tolist()})
seen["statuses"] = [cli.main(command) for command in json.loads(sys.argv[1])]
open(f"rank{ranks.rank()}.json", "w").write(json.dumps(seen))
"""


def torchrun(folder, *command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        options = ["--nproc_per_node", 2, "--master_addr", "127.0.0.1", "--master_port", probe.getsockname()[1]]
    command = list(map(str, [sys.executable, "-m", "torch.distributed.run", *options, *command]))
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def shared(tmp_path_factory, smears, cells):
    """Two ranks train both methods, predict, score, and go back to a finished run."""
    folder = tmp_path_factory.mktemp("ranks")
    images = shutil.copytree(smears.parent / "images", folder / "images")
    (images / "smear_005.png").write_text("no image")
    segmenter = ["train", f"--dataset_dir={smears}", "--minutes=0.05", "--crop_size=64", "--output_dir=segmenter"]
    commands = [
        [*segmenter, "--pool_pixels_per_minute=1e7"],
        ["train", f"--dataset_dir={cells}", "--minutes=0.2", "--batch_size=16", "--output_dir=classifier"],
        ["predict", "--dataset_dir=images", "--output_dir=masks"],
        ["predict", f"--dataset_dir={cells}", "--model_dir=classifier", "--output_dir=labels"],
        ["evaluate", f"--dataset_dir={smears}", "--model_dir=segmenter", "--split=test", "--output_dir=scores"],
    ]
    (folder / "witness.py").write_text(WITNESS)
    result = torchrun(folder, "witness.py", json.dumps(commands))
    assert result.returncode == 0, result.stderr
    return folder, result.stderr, *(json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1))


def test_ranks_share_the_labelling_agree_and_only_the_first_writes(shared):
    _, _, first, second = shared
    assert all(first[key] == second[key] for key in ("ranking", "masks", "weights", "votes"))
    assert len(first["ranking"]) == 6 and max(first["votes"]) >= 0
    assert first["labelled"] == second["labelled"] > 0 and first["labelled"] % 3 == 0
    assert first["wrote"] and not second["wrote"]


def test_shared_prediction_is_that_of_one_process(shared, cells, read_table):
    folder, errors, first, _ = shared
    assert first["statuses"] == [0, 0, 1, 0, 0] and errors.count("12 of 13 images were done") == 1
    segmenter, masks = load(), sorted(folder.glob("masks/masks/*"))
    assert len(masks) == 12
    assert all(
        (np.array(Image.open(mask)) == segmenter.predict(folder / "images" / mask.name)).mean() > 0.999
        for mask in masks
    )
    assert [row["image"] for row in read_table(folder / "labels/predictions.csv")] == [
        row["image"] for row in read_table(cells)
    ]
    assert json.loads((folder / "scores/metrics.json").read_text())["images"] == 3


def test_each_slide_is_screened_exactly_once(tmp_path, smears, read_table):
    options = "--config_file", CONFIG_DIR / "screen.json", "--dataset_dir", smears, "--mpp", 0.8, "--output_dir", "out"
    result = torchrun(tmp_path, "-m", "monai.bundle", "run", "screening", *options)
    assert result.returncode == 0, result.stderr
    names = [row["image"] for row in read_table(smears)]
    assert sorted(re.findall(r"\[\d+/13\] (\S+):", result.stdout)) == names
    assert [row["slide"] for row in read_table(tmp_path / "out/summary.csv")] == names
    assert len(list(tmp_path.glob("out/*/cells.csv"))) == 13
