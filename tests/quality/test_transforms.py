import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scipy import ndimage

from cytosemi.quality.deblur import deblur
from cytosemi.quality.measures import clarity, evenness
from cytosemi.quality.transforms import Deblurd, MeasureQualityd


@pytest.fixture
def image():
    square = np.pad(np.full((3, 16, 16), 60, np.uint8), ((0, 0), (12, 12), (12, 12)), constant_values=220)
    return ndimage.gaussian_filter(square, (0, 1.5, 1.5))


def test_a_poor_cell_is_measured_and_flagged_but_kept(image):
    result = MeasureQualityd("image", min_clarity=1000)({"image": image})
    assert result["image"] is image
    assert (result["image_clarity"], result["image_evenness"]) == (clarity(image), evenness(image))
    assert result["image_fault"] == "blurred"


def test_deblurring_keeps_a_tensor_and_its_metadata(image):
    result = Deblurd("image")({"image": MetaTensor(torch.from_numpy(image), meta={"mpp": 0.25})})["image"]
    assert result.meta["mpp"] == 0.25
    assert np.array_equal(result.numpy(), deblur(image))


def test_a_clear_enough_image_is_not_deblurred(image):
    assert Deblurd("image", below_clarity=clarity(image))({"image": image})["image"] is image


def test_a_stack_is_measured_as_its_images_are(image):
    images = [image, image // 4, (image * np.linspace(0.3, 1, 40)).astype(np.uint8), 0 * image]
    measure = MeasureQualityd("image", min_clarity=clarity(image) / 10, min_evenness=0.8)
    together, alone = measure({"image": np.stack(images)}), [measure({"image": each}) for each in images]
    assert (
        together["image_fault"] == [each["image_fault"] for each in alone] == ["", "blurred", "unevenly lit", "blurred"]
    )
    for key in ("image_clarity", "image_evenness"):
        assert together[key] == pytest.approx([each[key] for each in alone])
