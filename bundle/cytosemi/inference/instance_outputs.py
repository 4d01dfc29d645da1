"""The handler that writes a segmenter's masks and its single nuclei."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cytosemi.data.samples import Sample
from cytosemi.inference.mask_outputs import MaskWriter
from cytosemi.inference.saved_model import SavedModel


class InstanceWriter(MaskWriter):
    """Write `instances/<stem>.tif` too, in which each nucleus has a number of its own, from 1."""

    def __init__(self, output_dir: Path, samples: Sequence[Sample], model: SavedModel) -> None:
        from cytosemi.screening.nuclei import nucleus_class, single_nuclei  # loads Numba, which other jobs need not

        super().__init__(output_dir, samples)
        self.names = [*self.names, *map(_name, samples)]
        self._split = partial(single_nuclei, model)
        nucleus_class(model)  # refuses a model that has none, before any work

    def add(self, batch: Any, output: Any) -> None:
        super().add(batch, output)
        (item,) = batch
        ids = self._split(np.asarray(output["pred"]), item["mpp"])
        with self.outputs.writing(_name(item["sample"])) as path:
            tifffile.imwrite(path, ids.astype(np.uint16 if ids.max() < 1 << 16 else np.uint32), compression="zlib")


def _name(sample: Sample) -> str:
    return f"instances/{sample.output_stem}.tif"
