import struct
import zlib

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from cytosemi.data.images import ReadOptions, as_pixels, read_image
from cytosemi.data.masks import mask_suffix, write_mask
from cytosemi.errors import InputError


def random_picture(seed):
    """(H, W, 3), of random size and brightness."""
    random = np.random.default_rng(seed)
    return random.integers(0, random.choice([40, 130, 256]), (*random.integers(17, 70, 2), 3), np.uint8)


def assert_reads_as(path, picture, **options):
    pixels = read_image(path, ReadOptions(**options)).pixels
    assert pixels.dtype == np.uint8
    expected = np.broadcast_to(np.atleast_3d(picture), (*picture.shape[:2], 3))
    np.testing.assert_allclose(np.moveaxis(pixels, 0, -1).astype(int), expected, atol=1)


def planar(picture):
    return np.moveaxis(picture, -1, 0)


def rgb_nifti(path, picture):
    voxels = np.ascontiguousarray(picture.swapaxes(0, 1)).view([(channel, "u1") for channel in "RGB"])
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), path)


WRITERS = {
    "plain.bmp": lambda path, picture: Image.fromarray(picture).save(path),
    "alpha.png": lambda path, picture: Image.fromarray(picture).convert("RGBA").save(path),
    "alpha.tif": lambda path, picture: Image.fromarray(picture).convert("RGBA").save(path),
    "cmyk.tif": lambda path, picture: Image.fromarray(picture).convert("CMYK").save(path),
    "16.png": lambda path, picture: imagecodecs.imwrite(path, picture * np.uint16(257)),
    "12.png": lambda path, picture: imagecodecs.imwrite(path, picture * np.uint16(16)),
    "16.tif": lambda path, picture: tifffile.imwrite(path, picture * np.uint16(256), byteorder=">"),
    "8 in 16.tif": lambda path, picture: tifffile.imwrite(path, picture.astype(np.uint16)),
    "unit.tif": lambda path, picture: tifffile.imwrite(path, picture / 255, photometric="rgb"),
    "float.tif": lambda path, picture: tifffile.imwrite(path, picture.astype(np.float32), photometric="rgb"),
    "tiled.tif": lambda path, picture: tifffile.imwrite(path, picture, tile=(16, 16), compression="lzw"),
    "planar.tif": lambda path, picture: tifffile.imwrite(path, planar(picture), photometric="rgb", planarconfig=2),
    "channels.ome.tif": lambda path, picture: tifffile.imwrite(
        path, planar(picture), photometric="minisblack", metadata={"axes": "CYX"}
    ),
    "imagej.tif": lambda path, picture: tifffile.imwrite(path, planar(picture), imagej=True, metadata={"axes": "CYX"}),
    "rgb.nii.gz": rgb_nifti,
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_picture_saved_any_way_reads_alike(tmp_path, name):
    for seed in range(8):
        WRITERS[name](tmp_path / name, random_picture(seed))
        assert_reads_as(tmp_path / name, random_picture(seed))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp", "a.gif"])
def test_palettes_are_looked_up(save, name):
    image = Image.fromarray(random_picture(0)).quantize(20)
    assert_reads_as(save(name, image), np.array(image.convert("RGB")))


def test_grey_is_replicated_however_it_is_stored(save, tmp_path):
    grey = random_picture(1)[..., 0]
    tifffile.imwrite(tmp_path / "inverted.tif", 255 - grey, photometric="miniswhite")
    paths = [save(f"{mode}.png", Image.fromarray(grey).convert(mode)) for mode in ("L", "LA", "RGB")]
    for path in (*paths, save("16.png", grey * np.uint16(257)), tmp_path / "inverted.tif"):
        assert_reads_as(path, grey)
        assert read_image(path).is_grey
    assert not read_image(save("colour.png")).is_grey


def test_true_14_bit_and_signed_data_use_the_whole_range():
    ramp = np.linspace(0, 1, 400).reshape(20, 20)
    for values in ((ramp * 16383).astype(np.uint16), ramp * 6 - 3, np.where(ramp > 0, ramp, np.nan)):
        np.testing.assert_allclose(as_pixels(values)[0], ramp * 255, atol=1)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_rotation_is_applied_as_viewers_do(save, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = save(name, exif=exif)
    with path.open("rb") as file:
        assert_reads_as(path, np.array(ImageOps.exif_transpose(Image.open(file))))


def test_nifti_is_x_first_and_its_mask_keeps_the_affine(tmp_path):
    grey = random_picture(2)[..., 0]
    volume = nibabel.Nifti1Image(grey.T, np.array([[0.5, 0, 0, 7], [0, -0.5, 0, 9], [0, 0, 1, 0], [0, 0, 0, 1]]))
    volume.header.set_xyzt_units("micron")
    nibabel.save(volume, tmp_path / "a.nii")
    assert_reads_as(tmp_path / "a.nii", grey)
    picture = read_image(tmp_path / "a.nii")
    write_mask(path := tmp_path / f"mask{mask_suffix(picture)}", grey % 3, picture.affine, picture.affine_unit)
    written = nibabel.load(path)
    assert np.array_equal(written.dataobj, grey.T % 3)
    assert np.array_equal(written.affine, volume.affine)
    assert picture.mpp == read_image(path).mpp == 0.5


@pytest.mark.parametrize("name", ["pages.tif", "series.tif", "frames.png", "slices.nii"])
def test_a_stack_needs_a_plane(tmp_path, name):
    stack, path = np.random.default_rng(0).integers(0, 256, (5, 20, 30), np.uint8), tmp_path / name
    first, *rest = map(Image.fromarray, stack)
    if name == "slices.nii":
        nibabel.save(nibabel.Nifti1Image(stack.T, np.eye(4)), path)
    elif name == "series.tif":
        for plane in stack:
            tifffile.imwrite(path, plane, append=True)
    else:
        first.save(path, save_all=True, append_images=rest)
    for plane in (None, 5):
        with pytest.raises(InputError, match=rf"{name} is a stack of 5 planes.*--plane, from 0 to 4"):
            read_image(path, ReadOptions(plane=plane))
    assert_reads_as(path, stack[3], plane=3)


def test_channels_and_plane_pick_from_a_hyperstack(tmp_path):
    stack, path = np.random.default_rng(0).integers(0, 256, (2, 4, 20, 30), np.uint8), tmp_path / "a.tif"
    tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "ZCYX"})
    with pytest.raises(InputError, match=r"4 channels.*--channels"):
        read_image(path, ReadOptions(plane=1))
    assert_reads_as(path, stack[1, 2], plane=1, channels=2)
    for channels in ("3,0,1", (3, 0, 1), [3, 0, 1]):
        assert_reads_as(path, np.dstack(stack[1, [3, 0, 1]]), plane="1", channels=channels)


@pytest.mark.parametrize("axis", [0, 2])
def test_channels_are_found_at_either_end_of_a_bare_array(tmp_path, axis):
    channels = np.random.default_rng(0).integers(0, 256, (5, 20, 30), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(channels, 0, axis))
    assert_reads_as(tmp_path / "a.tif", channels[4], channels=4)


@pytest.mark.parametrize("options", [{"channels": "red"}, {"channels": (0, 1, 2, 3)}, {"plane": -1}, {"plane": True}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))} takes"):
        ReadOptions(**options)


def test_scale_comes_from_headers_but_not_from_printers(save, tmp_path):
    grey = random_picture(0)[..., 0]
    tifffile.imwrite(tmp_path / "j.tif", grey, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    assert read_image(tmp_path / "j.tif").mpp == 0.25
    assert read_image(save("fine.png", dpi=(50800, 50800))).mpp == pytest.approx(0.5)
    assert read_image(save("print.tif", dpi=(300, 300))).mpp is None


def test_arrays_follow_the_same_rules():
    picture = random_picture(3)
    for array in (picture, planar(picture), picture / 255, np.dstack([picture, picture[..., 0]])):
        assert np.array_equal(as_pixels(array), planar(picture))
    with pytest.raises(InputError, match="not one image"):
        as_pixels(picture[None])


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_damaged_files_are_named(save, name, kept):
    path = save(name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [15_000, 100_000])
def test_oversized_images_are_refused_from_the_header(save, side):
    content = (png := save("a.png")).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    png.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with tifffile.TiffFile(tiff := save("a.tif"), mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(side)
    for path in (png, tiff):
        with pytest.raises(InputError, match="limit of 200,000,000 pixels"):
            read_image(path)
