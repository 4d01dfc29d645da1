"""Writing a training set: images that carry their scale, and their manifest."""

import re
from pathlib import Path, PurePosixPath

import numpy as np

from cytosemi.data.samples import COLLECTED_MANIFEST
from cytosemi.data.tables import csv_text
from cytosemi.data.tiff import write_tiff
from cytosemi.outputs import OutputFolder


class SetWriter:
    def __init__(self, outputs: OutputFolder) -> None:
        outputs.claim([COLLECTED_MANIFEST])
        self.outputs, self._slides = outputs, 0
        self._rows: dict[str, list[str]] = {}

    def folder_for(self, slide_name: str) -> str:
        self._slides += 1
        return f"{self._slides}_" + re.sub(r"[^\w-]", "_", PurePosixPath(slide_name).stem)[:60]

    def add(self, name: str, pixels: np.ndarray, mpp: float | None, target: str, group: str) -> None:
        image = f"images/{name}.tif"
        if target or image not in self._rows:
            with self.outputs.writing(image) as path:
                write_tiff(path, pixels, mpp)
            self._rows[image] = [image, target, group]

    def list_in_place(self, image: Path, target: Path | None, group: str) -> None:
        self._rows[str(image)] = [str(image), str(target or ""), group]

    def finish(self, target_column: str) -> Path:
        rows = sorted(self._rows.values(), key=lambda row: not row[1])
        self.outputs.write_table(COLLECTED_MANIFEST, csv_text(["image", target_column, "group"], rows))
        labelled = sum(bool(row[1]) for row in rows)
        print(f"Wrote {labelled:,} labelled and {len(rows) - labelled:,} unlabelled images.")
        return self.outputs.root / COLLECTED_MANIFEST
