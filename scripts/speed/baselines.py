"""What a user of stock MONAI would run instead: the same networks, in float32 and torch's usual layout."""

import copy
import itertools
import time
from collections.abc import Callable

import numpy as np
import timm
import torch
from monai import transforms
from monai.data import DataLoader, Dataset
from monai.inferers import SlidingWindowInferer
from monai.losses import DiceCELoss
from torch import nn

from cytosemi.crf import dense_crf
from cytosemi.inference.saved_model import SavedModel
from cytosemi.ru3s.working_set import WorkingSet


def stock_segmentation(model: SavedModel) -> Callable[[np.ndarray], np.ndarray]:
    """MONAI's sliding window, with its default overlap, and then pydensecrf."""
    network, window = model.load_weights(model.build_network()), SlidingWindowInferer(256, sw_batch_size=4)

    @torch.no_grad()
    def segment(pixels: np.ndarray) -> np.ndarray:
        probabilities = window(torch.from_numpy(pixels / np.float32(64) - 2)[None], network)[0].softmax(0)
        return dense_crf(np.ascontiguousarray(pixels), probabilities.numpy(), backend="pydensecrf").argmax(0)

    return segment


@torch.no_grad()
def resnet_seconds_a_cell() -> float:
    """ResNet18 alone, at 96 pixels: nothing is read or resized."""
    network, batch = timm.create_model("resnet18").eval(), torch.rand(64, 3, 96, 96)
    network(batch)
    started = time.perf_counter()
    for _ in range(8):
        network(batch)
    return (time.perf_counter() - started) / 8 / len(batch)


def stock_training_step(data: WorkingSet, network: nn.Module) -> Callable[[], None]:
    """Per-image transforms like ours, on images that are in memory already."""
    network, keys = (
        copy.deepcopy(network).requires_grad_().train().to(memory_format=torch.contiguous_format),
        ("image", "label"),
    )
    side, modes = data.plan.crop_size, ("bilinear", "nearest")
    augment = transforms.Compose(
        [
            transforms.RandCropByPosNegLabeld(keys, "label", (side, side), pos=4, allow_smaller=True),
            transforms.RandAffined(keys, (side, side), prob=1, rotate_range=np.pi, scale_range=0.2, mode=modes),
            transforms.RandFlipd(keys, prob=0.5, spatial_axis=0),
            transforms.NormalizeIntensityd("image"),
            transforms.RandScaleIntensityd("image", 0.2, prob=1),
            transforms.RandShiftIntensityd("image", 0.2, prob=1, channel_wise=True),
        ]
    )
    items = [{"image": image.pixels.astype(np.float32), "label": image.mask[None]} for image in data.labelled]
    batches = itertools.chain.from_iterable(itertools.repeat(DataLoader(Dataset(items * 8, augment), batch_size=8)))
    loss, optimizer = DiceCELoss(to_onehot_y=True, softmax=True), torch.optim.AdamW(network.parameters())

    def step() -> None:
        batch = next(batches)
        optimizer.zero_grad()
        loss(network(batch["image"]), batch["label"]).backward()
        optimizer.step()

    return step
