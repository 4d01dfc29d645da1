"""The handler that writes a segmenter's masks and its single nuclei."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cytosemi.data.samples import Sample
from cytosemi.inference.mask_outputs import MaskWriter
from cytosemi.inference.plan import saved_plan
from cytosemi.inference.saved_model import SavedModel
from cytosemi.inference.scale import relative_scale
from cytosemi.screening.instances import split_nuclei
from cytosemi.screening.nuclei import least_nucleus_area, nucleus_class


class InstanceWriter(MaskWriter):
    """Write `instances/<stem>.tif` too, in which each nucleus has a number of its own, from 1."""

    def __init__(self, output_dir: Path, samples: Sequence[Sample], model: SavedModel) -> None:
        super().__init__(output_dir, samples)
        self.names = [*self.names, *map(_name, samples)]
        self.nucleus, self.plan = nucleus_class(model.class_names), saved_plan(model)

    def add(self, batch: Any, output: Any) -> None:
        super().add(batch, output)
        (item,) = batch
        diameter = self.plan.object_diameter / relative_scale(item["mpp"], self.plan.mpp)
        ids = split_nuclei(np.asarray(output["pred"]) == self.nucleus, least_nucleus_area(diameter))
        with self.outputs.writing(_name(item["sample"])) as path:
            tifffile.imwrite(path, ids.astype(np.uint16 if ids.max() < 1 << 16 else np.uint32), compression="zlib")


def _name(sample: Sample) -> str:
    return f"instances/{sample.output_stem}.tif"
