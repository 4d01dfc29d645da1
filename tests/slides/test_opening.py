import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, VLWholeSlideMicroscopyImageStorage, generate_uid

from cytosemi.data.demo import draw_smear
from cytosemi.data.images import ReadOptions, read_image
from cytosemi.errors import InputError
from cytosemi.slides.opening import find_slides, open_slide
from cytosemi.slides.scanner import ScannerSlide
from cytosemi.tiles import whole

WINDOW = slice(70, 211), slice(35, 300)


@pytest.fixture(scope="module")
def rgb():
    return np.moveaxis(draw_smear(256, 384, np.random.default_rng(0))[0], 0, -1)


def window_of(path, options=ReadOptions()):  # noqa: B008
    with open_slide(path, options) as slide:
        return np.moveaxis(slide.scaled(slide.shape, WINDOW), 0, -1)


def write_dicom(path, rgb, series="1.2.3", image_type=("ORIGINAL", "PRIMARY", "VOLUME", "NONE"), mpp=0.5, tile=64):
    frames = rgb.reshape(len(rgb) // tile, tile, -1, tile, 3).swapaxes(1, 2).reshape(-1, tile, tile, 3)
    data, measures, group = Dataset(), Dataset(), Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    data.SOPClassUID, data.SeriesInstanceUID = VLWholeSlideMicroscopyImageStorage, series
    data.SOPInstanceUID = generate_uid()
    data.set_pixel_data(frames, "RGB", 8)
    data.TotalPixelMatrixRows, data.TotalPixelMatrixColumns = rgb.shape[:2]
    data.DimensionOrganizationType, measures.PixelSpacing = "TILED_FULL", [mpp / 1000] * 2
    group.PixelMeasuresSequence = [measures]
    data.SharedFunctionalGroupsSequence = [group]
    if image_type:
        data.ImageType = list(image_type)
    pydicom.dcmwrite(path, data, enforce_file_format=True)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"tile": (64, 64)},
        {"tile": (64, 64), "bigtiff": True, "compression": "zlib"},
        {"tile": (64, 64), "planarconfig": "separate"},
        {"tile": (64, 64), "ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}},
    ],
)
def test_a_window_is_the_same_in_every_tiff_layout(rgb, tmp_path, layout):
    planes_first = "planarconfig" in layout or "ome" in layout
    tifffile.imwrite(
        tmp_path / "a.tif", np.moveaxis(rgb, -1, 0) if planes_first else rgb, **{"photometric": "rgb"} | layout
    )
    assert np.array_equal(window_of(tmp_path / "a.tif"), rgb[WINDOW])


def test_a_dark_window_of_a_deep_slide_is_not_brightened(rgb, tmp_path):
    deep = rgb[..., 0].astype(np.uint16)
    deep[:40] *= 16
    tifffile.imwrite(tmp_path / "a.tif", deep, tile=(64, 64))
    assert np.array_equal(window_of(tmp_path / "a.tif")[..., 0], read_image(tmp_path / "a.tif").pixels[0][WINDOW])


def test_a_stack_is_refused_until_a_plane_is_picked(rgb, tmp_path):
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([255 - rgb, rgb]), tile=(64, 64), metadata={"axes": "ZYXS"})
    with pytest.raises(InputError, match="stack of 2 planes"):
        open_slide(tmp_path / "a.ome.tif")
    assert np.array_equal(window_of(tmp_path / "a.ome.tif", ReadOptions(plane=1)), rgb[WINDOW])


def test_the_coarsest_level_with_enough_detail_is_read(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for level in range(3):
            file.write(
                np.full((512 >> level, 512 >> level, 3), level, np.uint8),
                tile=(64, 64),
                subfiletype=min(level, 1),
                metadata=None,
            )
    with open_slide(tmp_path / "a.tif") as slide:
        levels = [slide.scaled((side, side), whole((side, side))).max() for side in (900, 400, 300, 200, 100)]
    assert levels == [0, 0, 1, 1, 2]


@pytest.mark.parametrize("image_type", [("ORIGINAL", "PRIMARY", "VOLUME", "NONE"), None])
def test_dicom_tiles_are_put_in_place(rgb, tmp_path, image_type):
    write_dicom(tmp_path / "a.dcm", rgb, image_type=image_type)
    assert np.array_equal(window_of(tmp_path / "a.dcm"), rgb[WINDOW])
    with open_slide(tmp_path / "a.dcm") as slide:
        assert slide.mpp == 0.5 and isinstance(slide, ScannerSlide) == bool(image_type)


@pytest.mark.parametrize("order", ["rows", "columns", "random"])
def test_dicom_tiles_of_no_stated_order_are_placed_by_their_edges(rgb, tmp_path, order):
    write_dicom(tmp_path / "a.dcm", rgb, image_type=None)
    data, places = pydicom.dcmread(tmp_path / "a.dcm"), np.arange(24)
    del data.DimensionOrganizationType
    shuffled = {"rows": places, "columns": places.reshape(4, 6).T.ravel(), "random": places * 7 % 24}[order]
    data.PixelData = data.pixel_array[shuffled].tobytes()
    data.save_as(tmp_path / "a.dcm")
    if order == "random":
        with pytest.raises(InputError, match="does not say where its tiles lie"):
            open_slide(tmp_path / "a.dcm")
    else:
        assert np.array_equal(window_of(tmp_path / "a.dcm"), rgb[WINDOW])


def test_a_dicom_series_is_one_slide(rgb, tmp_path):
    write_dicom(tmp_path / "a.dcm", rgb[::2, ::2], image_type=("DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"), mpp=1)
    write_dicom(tmp_path / "b.dcm", rgb)
    write_dicom(tmp_path / "c.dcm", rgb, image_type=("ORIGINAL", "PRIMARY", "LABEL", "NONE"), tile=128)
    write_dicom(tmp_path / "d.dcm", rgb, series="1.2.4")
    assert [sample.name for sample in find_slides(tmp_path)] == ["b.dcm", "d.dcm"]


def test_a_slide_that_a_manifest_repeats_is_listed_once(rgb, tmp_path):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    (tmp_path / "marks.csv").write_text("image,x\na.png,1\na.png,2\n")
    assert [sample.output_stem for sample in find_slides(tmp_path / "marks.csv")] == ["a"]


def test_a_crop_is_mirrored_beyond_the_edge(rgb, tmp_path):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    with open_slide(tmp_path / "a.png") as slide:
        crop = slide.region(slide.shape, whole(slide.shape)).crop(-2, 380, 5, 6)
    assert np.array_equal(np.moveaxis(crop, 0, -1), rgb[[1, 0, 0, 1, 2]][:, [380, 381, 382, 383, 383, 382]])


@pytest.mark.parametrize("name", ["a.svs", "a.dcm", "a.ndpi", "a.png"])
def test_a_file_of_another_kind_is_named(tmp_path, name):
    (tmp_path / name).write_text("no image")
    with pytest.raises(InputError, match=name):
        open_slide(tmp_path / name)


def test_aperio_reads_as_openslide_reads_it(real_data):
    path, window = real_data / "formats/cmu_small_region.svs", (slice(900, 1400), slice(1000, 1300))
    with open_slide(path) as ours, ScannerSlide(path) as theirs:
        assert (ours.shape, ours.mpp) == (theirs.shape, theirs.mpp) == ((2967, 2220), 0.499)
        assert np.abs(ours.scaled(ours.shape, window).astype(int) - theirs.scaled(ours.shape, window)).mean() < 1
