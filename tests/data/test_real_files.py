"""Files as real programs wrote them, against values known from elsewhere."""

import json
import shutil

import numpy as np
import pytest
import shapely.geometry
import tifffile
from PIL import Image

from cytosemi.data.annotations import read_drawing
from cytosemi.data.images import ReadOptions, read_image
from cytosemi.data.masks import IGNORE, infer_mask_scheme
from cytosemi.data.outlines import paint
from cytosemi.data.samples import Sample, find_samples
from cytosemi.errors import InputError


@pytest.fixture
def formats(real_data):
    return real_data / "formats"


def read_mask(image, mask, **options):
    sample = Sample(image, image.name, image.stem, mask)
    scheme = infer_mask_scheme([sample], **options)
    return scheme.class_names, scheme.read(sample, read_image(image).pixels.shape[1:])


@pytest.mark.parametrize(
    ("name", "shape", "mpp"),
    [
        ("141.jpg", (512, 512), None),
        ("148494967-148494986-001.BMP", (194, 313), None),
        ("2011_000003.jpg", (338, 500), None),
        ("HE_example.tif", (1484, 1380), 0.5),
        ("boxes.tiff", (250, 300), None),
        ("cmu_small_region.svs", (2967, 2220), 0.499),
        ("img2d.tif", (512, 512), None),
    ],
)
def test_images(formats, name, shape, mpp):
    picture = read_image(formats / name)
    assert picture.pixels.shape == (3, *shape)
    assert picture.mpp == pytest.approx(mpp, abs=1e-3)
    assert (
        np.abs(
            np.moveaxis(picture.pixels, 0, -1) - np.array(Image.open(formats / name).convert("RGB"), np.int16)
        ).mean()
        < 1
    )


def test_two_channel_imagej_file(formats):
    path = formats / "Fluorescence_example.tif"
    with pytest.raises(InputError, match=r"2 channels.*--channels"):
        read_image(path)
    assert np.array_equal(read_image(path, ReadOptions(channels=1)).pixels[0], tifffile.imread(path)[1])
    assert np.array_equal(read_image(path, ReadOptions(channels=(0, 1))).pixels[:2], tifffile.imread(path))


def test_instance_mask(formats):
    names, mask = read_mask(formats / "img2d.tif", formats / "mask2d.tif")
    assert names == ("background", "nucleus")
    assert np.array_equal(mask, tifffile.imread(formats / "mask2d.tif") > 0)


def test_jpeg_mask(formats):
    _, mask = read_mask(formats / "141.jpg", formats / "141_mask.jpg")
    assert np.array_equal(mask, np.array(Image.open(formats / "141_mask.jpg")) > 127)


def test_herlev_as_published(formats, real_data, tmp_path):
    (tmp_path / "normal").mkdir()
    for path in formats.glob("148494967-*"):
        shutil.copy(path, tmp_path / "normal")
    (sample,) = find_samples(tmp_path)
    with pytest.raises(InputError, match=r"4 or #ff0000 .*which is the background"):
        infer_mask_scheme([sample])
    for classes in (
        "red=background,navy=cytoplasm,blue=nucleus,*=ignore",
        "4=background,3=cytoplasm,2=nucleus,0=ignore",
    ):
        names, mask = read_mask(sample.image, sample.mask, classes=classes)
        truth = np.array(Image.open(real_data / "herlev/masks/148494967-148494986-001.png"))
        assert np.array_equal(mask == IGNORE, truth == IGNORE)
        for index, name in enumerate(("background", "cytoplasm", "nucleus")):
            assert np.array_equal(mask == names.index(name), truth == index)


def test_labelme_agrees_with_its_palette_mask(formats):
    _, painted = read_mask(formats / "2011_000003.jpg", formats / "2011_000003_mask.png")
    assert dict(zip(*np.unique(painted, return_counts=True), strict=True)) == {0: 125767, 5: 873, 15: 32900, 255: 9460}
    names, drawn = read_mask(formats / "2011_000003.jpg", formats / "2011_000003.json", annotation="complete")
    assert names == ("background", "bottle", "person")
    known = (painted != IGNORE) & (drawn != IGNORE)
    assert np.mean(np.array([0, 5, 15])[drawn[known]] == painted[known]) > 0.98


@pytest.mark.parametrize(
    ("name", "shape", "classes"),
    [
        ("qupath05.geojson", (6600, 9900), ["UT", "I"]),
        ("TD_01_verysmall_mIF.geojson", (900, 950), ["class_1", "class_2"]),
    ],
)
def test_qupath_exports(formats, name, shape, classes):
    codes, names = paint(read_drawing(formats / name, formats / "slide.tif"), shape)
    outlines = [
        shapely.geometry.shape(feature["geometry"]) for feature in json.loads((formats / name).read_text())["features"]
    ]
    assert names == classes
    assert np.count_nonzero(codes) == pytest.approx(shapely.union_all(outlines).area, rel=0.002)


@pytest.mark.parametrize("name", ["herlev", "bttfa", "dsb2018"])
def test_benchmark_masks_need_no_option(real_data, name):
    samples = [sample for sample in find_samples(real_data / name / "segment_few_0.csv") if sample.mask][:20]
    scheme = infer_mask_scheme(samples)
    for sample in samples:
        truth = np.array(Image.open(sample.mask))
        assert np.array_equal(scheme.read(sample, truth.shape), truth)
