import pytest

from cytosemi.data.check import check_dataset, guess_task
from cytosemi.data.samples import find_samples
from cytosemi.errors import InputError
from cytosemi.reports.check_page import check_page


def test_a_sound_set_gives_its_facts(masked, cell):
    samples = masked(cell, cell)
    check = check_dataset(samples, guess_task(samples), classes="1=cytoplasm,2=nucleus")
    check.raise_problems()
    assert check.class_counts == {"background": 3000, "cytoplasm": 1408, "nucleus": 392}
    assert check.images[samples[0].image][:4] == (40, 60, False, None)


def test_every_problem_is_listed_at_once(save, cell):
    save("copy.png", cell), save("a.png", cell), save("b.png"), save("c.png")
    save("corrupt.png", "not an image"), save("good.png", cell), save("small.png", cell[:10])
    rows = ["a.png,good.png,,", "copy.png,,,val", "b.png,small.png,p1,", "c.png,gone.png,p1,val", "corrupt.png,,,x"]
    samples = find_samples(save("m.csv", "\n".join(["image,mask,group,split", *rows])))
    with pytest.raises(InputError, match="6 problems") as error:
        check_dataset(samples, "segment").raise_problems()
    for part in (
        "Unknown split 'x'",
        "small.png is 60 × 10",
        "gone.png is missing",
        "corrupt.png cannot be read",
        "a.png, copy.png are the same picture, in train and val",
        "'p1' is in train and val",
    ):
        assert part in str(error.value)


def test_test_rows_are_compared_but_not_opened(save):
    save("a.png"), save("b.png")
    samples = find_samples(save("m.csv", "image,label,split\na.png,x,\nb.png,y,\na.png,x,test\ngone.png,z,test\n"))
    check = check_dataset(samples, guess_task(samples))
    assert check.problems == ["a.png is listed 2 times, in test and train. Keep it on one side of the split."]
    assert check.class_counts == {"x": 1, "y": 1}
    assert "gone.png is missing" in check_dataset(samples, "classify", include_test=True).problems[0]


@pytest.mark.parametrize(("task", "message"), [("segment", "No image has a mask"), ("classify", "two classes")])
def test_a_set_without_truth_is_a_problem(save, task, message):
    with pytest.raises(InputError, match=message):
        check_dataset(find_samples(save("a.png")), task).raise_problems()


def test_a_long_list_of_problems_is_capped(save):
    samples = find_samples(save("m.csv", "image,label\n" + "".join(f"{i}.png,{i % 2}\n" for i in range(100))))
    with pytest.raises(InputError, match="lists the other 80"):
        check_dataset(samples, "classify").raise_problems()


def test_conflicting_scales_are_named(save, tmp_path):
    save("x/a.tif", dpi=(50800, 50800)), save("y/b.tif", dpi=(101600, 101600))
    check = check_dataset(find_samples(tmp_path), "classify")
    assert any("0.25 µm/px (y/b.tif) to 0.5 µm/px (x/a.tif)" in note for note in check.notes)


def test_the_page_shows_unsettled_values(masked, cell):
    samples = masked(cell * 100, cell[:5])
    page = check_page(samples, check_dataset(samples, "segment"))
    assert page.count("data:image/jpeg") == 2
    assert "not settled yet" in page and "</span>200" in page


def test_names_stay_text_on_the_page(save, tmp_path):
    save("<i>x/a.png"), save("y/<u>.png")
    samples = find_samples(tmp_path)
    page = check_page(samples, check_dataset(samples, "classify"))
    assert "&lt;i&gt;x" in page and "<i>" not in page and "<u>" not in page
