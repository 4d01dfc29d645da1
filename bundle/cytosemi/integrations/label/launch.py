"""`cytosemi label`: start MONAI Label with our app, on this machine alone."""

import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

from cytosemi.errors import InputError
from cytosemi.inference.saved_model import open_model, paired_classifier
from cytosemi.integrations.label.environment import label_python
from cytosemi.jobs.options import refuse_wrong_value
from cytosemi.outputs import OutputFolder
from cytosemi.slides.opening import SLIDE_SUFFIXES

HOST = "127.0.0.1"
_MAIN = "from cytosemi.integrations.label.app import CytosemiApp  # noqa: F401\n"


def run_label(
    dataset_dir: Path | None = None,
    output_dir: Path = Path("runs/label"),
    segmenter_dir: Path | None = None,
    classifier_dir: Path | None = None,
    port: int = 8000,
    **options: Any,
) -> None:
    """Becomes the server's process. `options` are those of the screening config."""
    if dataset_dir is None or not dataset_dir.is_dir():
        raise InputError("Give --dataset_dir an existing folder of fields or slides. Submitted labels are kept there.")
    for name in options.keys() & {"mpp", "force_mpp", "segmenter_mpp", "classifier_mpp"}:
        refuse_wrong_value(name, options[name])
    segmenter = open_model(segmenter_dir, "segment")
    classifier = paired_classifier(classifier_dir, segmenter)
    _refuse_taken(port)
    with OutputFolder(output_dir) as outputs:
        outputs.write_text("main.py", _MAIN)
    models = {model.task: str(model.folder.resolve()) for model in (segmenter, classifier) if model}
    variables = {
        "MONAI_LABEL_DATASTORE_FILE_EXT": json.dumps(
            [f"*{case}" for each in SLIDE_SUFFIXES for case in (each, each.upper())]
        ),
        "MONAI_LABEL_SESSION_PATH": str(outputs.root / "sessions"),
        "HF_HUB_OFFLINE": "1",
    }
    command = [str(label_python()), "-m", "monailabel.main", "start_server", "--host", HOST, "--port", str(port)]
    command += ["--app", str(outputs.root), "--studies", str(dataset_dir.resolve()), "--verbose", "WARNING"]
    command += ["--uvicorn_app", "cytosemi.integrations.label.server:app"]
    command += ["--conf", "models", json.dumps(models), "--conf", "options", json.dumps(options, default=str)]
    print(f"Starting MONAI Label at http://{HOST}:{port}. Stop it with Ctrl+C.", flush=True)
    sys.stderr.flush()
    os.execve(command[0], command, os.environ | variables)


def _refuse_taken(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, TypeError, OverflowError) as error:
        raise InputError(f"--port {port} cannot be used ({error}). Give another.") from error
