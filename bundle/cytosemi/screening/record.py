"""`summary.json`: one slide's result, and what it was made from."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cytosemi.data.text import read_text
from cytosemi.errors import InputError
from cytosemi.screening.verdict import SlideSummary

FORMAT_VERSION = 1
RECORD = "summary.json"


def record_text(summary: SlideSummary, slide: Path, folder: Path, facts: Mapping[str, Any]) -> str:
    # The slide may stay where it is when the results move, or move with them.
    places = [str(slide), *([os.path.relpath(slide, folder.resolve())] if slide.drive == folder.drive else [])]
    record = {"format_version": FORMAT_VERSION, "status": summary.status, "summary": asdict(summary)}
    return json.dumps({**record, "slide_paths": places, **facts}, indent=1)


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads(read_text(folder / RECORD, cure="Screen the slide again."))
        version = record["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / RECORD} is damaged. Screen the slide again.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a newer cytosemi. Upgrade to open it.")
    return record


def find_slide(folder: Path, record: Mapping[str, Any]) -> Path:
    for place in record["slide_paths"]:
        if (folder / place).is_file():
            return folder / place
    raise InputError(f"The slide of {folder} is no longer at {record['slide_paths'][0]}. Put it back.")
