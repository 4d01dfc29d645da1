import pytest

from cytosemi.data.samples import find_samples, select_split, training_samples
from cytosemi.errors import InputError
from cytosemi.outputs import OutputFolder


@pytest.fixture
def folder(tmp_path):
    """The samples of a folder with these files. Listing opens no image, so they can be empty."""

    def folder(*names, **options):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return find_samples(tmp_path, **options)

    return folder


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/a.png", "masks/a.png"),
        ("Images/cél 1.v2.TIF", "Masks/ce\u0301l 1.v2_mask.png"),
        ("images/p1/a.jpg", "masks/p1/a.png"),
        ("images/p1/a.jpg", "masks/a.png"),
        ("images/a.ome.tif", "annotations/a.ome.tif.geojson"),
        ("images/a.nii.gz", "labels/a.nii"),
        ("light dysplastic/1-001.BMP", "light dysplastic/1-001-d.bmp"),
        ("a_img.tif", "a_masks.tif"),
        ("a.png", "a.json"),
    ],
)
def test_masks_pair_by_stem(folder, tmp_path, image, mask):
    (sample,) = folder(image, mask, ".DS_Store", "images/._a.png", "__MACOSX/a.png", "Thumbs.db")
    assert (sample.name, sample.mask, sample.listing_notes) == (image, tmp_path / mask, ())


def test_equal_stems_keep_their_own_masks_and_outputs(folder):
    names = ["A.png", "a.png", "b.png", "b.tif", "c.1.png", "sub/b.png"]
    samples = folder(*(f"{kind}/{name}" for kind in ("images", "masks") for name in names))
    assert [sample.output_stem for sample in samples] == ["A.png", "a.png-2", "b.png", "b.tif", "c.1", "sub/b"]
    assert all(str(sample.mask) == str(sample.image).replace("/images/", "/masks/") for sample in samples)


def test_a_name_that_only_ends_like_a_mask_is_an_image(folder):
    assert [sample.name for sample in folder("slide-c.png", "slide-d.png")] == ["slide-c.png", "slide-d.png"]


def test_files_left_out_are_named(folder):
    (sample,) = folder("images/a.png", "images/b.czi", "masks/typo.png", "previews/a.png")
    left_out, unused = sample.listing_notes
    assert "images/b.czi, previews/a.png" in left_out
    assert "masks/typo.png" in unused


def test_folders_are_classes(folder):
    samples = folder("01/a.png", "HSIL/a.png", "HSIL/p1/b.png", "Unlabeled/a.png", "hsil /c.png", "test/a.png")
    assert [sample.label for sample in samples] == ["01", "HSIL", "HSIL", None, "HSIL", "test"]
    assert {sample.split for sample in samples} == {"train"}
    assert len({sample.group for sample in samples}) == len(samples)


def test_folders_beside_train_are_splits(folder):
    samples = folder("test/x/a.png", "train/x/a.png", "validation/y/a.png")
    assert [(sample.split, sample.label) for sample in samples] == [("test", "x"), ("train", "x"), ("val", "y")]
    assert training_samples(samples) == samples[1:]
    assert select_split(samples, "Validation") == samples[2:]
    with pytest.raises(InputError, match=r"'tset'.*test, train, val"):
        select_split(samples, "tset")


def test_groups_come_from_a_pattern(folder):
    assert [sample.group for sample in folder("p1_a.png", "p1_b.png", group_pattern="^(.+)_")] == ["p1", "p1"]
    with pytest.raises(InputError, match=r"finds no group in other\.png"):
        folder("other.png", group_pattern="^(.+)_")
    with pytest.raises(InputError, match="not a regular expression"):
        folder(group_pattern="(")


def test_predictions_become_masks_only_once_edited(folder, tmp_path):
    with OutputFolder(tmp_path) as output:
        output.write_text("masks/a.png", "predicted")
        output.write_text("masks/b.png", "predicted")
    (tmp_path / "masks/b.png").write_text("corrected")
    assert [sample.mask for sample in folder("images/a.png", "images/b.png")] == [None, tmp_path / "masks/b.png"]


@pytest.mark.parametrize("run", [".", "runs/first"])
def test_outputs_inside_the_data_folder_are_not_data(folder, tmp_path, run):
    with OutputFolder(tmp_path / run) as output:
        for name in ("masks/x/a.png", "images/x/a.png", "metrics.json"):
            output.write_text(name, "")
    assert [(sample.name, sample.mask) for sample in folder("x/a.png")] == [("x/a.png", None)]
    assert len(find_samples(tmp_path / run / "images")) == 1


def test_link_loops_end(folder, tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    assert len(folder("a.png")) == 1


def test_one_image_is_a_data_set(save):
    (sample,) = find_samples(save("sub/a.b.png"))
    assert (sample.name, sample.output_stem) == ("a.b.png", "a.b")


@pytest.mark.parametrize(
    ("name", "message"), [(".", "holds no images"), ("nowhere", "does not exist"), ("table.xlsx", "CSV UTF-8")]
)
def test_what_is_no_data_set_is_refused(tmp_path, name, message):
    (tmp_path / "table.xlsx").touch()
    with pytest.raises(InputError, match=message):
        find_samples(tmp_path / name)
