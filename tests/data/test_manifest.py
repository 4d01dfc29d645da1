import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cytosemi.data.manifest import manifest_text
from cytosemi.data.samples import Sample, find_samples, training_samples
from cytosemi.data.tables import csv_text
from cytosemi.errors import InputError
from cytosemi.outputs import OutputFolder

PLAIN = "image,label,group,split\nimages/a.png,NA,p1,train\nimages/é.png,01,p2,test\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , ").replace("\n", "\n,,,\n\n"),
        "Image\nMy cells, 2024\n" + PLAIN.replace("image,label,group,split", "IMAGE,Label,Group,SPLIT"),
        PLAIN.replace("/", "\\").replace("test", "Testing"),
        PLAIN.replace("images/", "C:\\Users\\Ana\\images\\"),
        PLAIN.replace("images/a.png", "Images/A.PNG").replace("é", "e\u0301"),
    ],
)
def test_spreadsheet_dialects_read_alike(save, text):
    first, second = save("images/a.png"), save("images/é.png")
    assert [(s.image, s.output_stem, s.label, s.group, s.split) for s in find_samples(save("m.csv", text))] == [
        (first, "a", "NA", "p1", "train"),
        (second, "é", "01", "p2", "test"),
    ]


def test_spellings_of_a_label_are_one_class(save):
    samples = find_samples(save("m.csv", "image,label\na,High grade\nb,high  GRADE\nc,High grade\nd,1\ne,01\nf\n"))
    assert [sample.label for sample in samples] == ["High grade"] * 3 + ["1", "01", None]


def test_output_stems_are_unique_and_stay_inside(save):
    samples = find_samples(save("lists/m.csv", "image\n../x/a.png\n../y/a.png\n../y/a.png\n"))
    assert [sample.output_stem for sample in samples] == ["x/a", "y/a.png", "y/a.png-2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no 'image' column"),
        ("a.png,x\n", "no 'image' column"),
        ("image\n", "no rows"),
        ("image,spilt\na.png,test\n", "'spilt' but none named 'split'"),
        ("image,label,Label\na.png,x,y\n", "two columns named 'label'"),
        ("image,label\na.png,x,y\n", "line 2: more cells"),
        ('image,label\na.png,"x\nb.png,y\n', "quote that is never closed"),
        ("image,label\na.png,x\n,y\n", "line 3: the image is empty"),
    ],
)
def test_broken_tables_are_explained(save, text, message):
    with pytest.raises(InputError, match=message):
        find_samples(save("m.csv", text))


def test_other_encodings_are_refused_with_the_cure(tmp_path):
    (tmp_path / "m.csv").write_bytes(PLAIN.encode("cp1252"))
    with pytest.raises(InputError, match="CSV UTF-8"):
        find_samples(tmp_path / "m.csv")


def test_training_refuses_an_unknown_split(save):
    with pytest.raises(InputError, match=r"'tset' \(a\.png\)"):
        training_samples(find_samples(save("m.csv", "image,split\na.png,Tset\n")))


def test_uncorrected_predictions_are_not_truth(save, tmp_path):
    with OutputFolder(tmp_path) as output:
        output.write_text("masks/a.png", "")
        output.write_text("predictions.csv", "image,label\na.png,HSIL\n")
    assert find_samples(save("m.csv", "image,mask\na.png,masks/a.png\n"))[0].mask is None
    assert find_samples(tmp_path / "predictions.csv")[0].label is None


def test_formulas_are_defused_and_numbers_kept():
    text = csv_text(["=head"], [["=1+1"], ["@x"], ["-a"], ["\t+a"], [-0.5], ["-3"], ["plain"]])
    cells = [row[0] for row in csv.reader(io.StringIO(text))]
    assert cells == ["'=head", "'=1+1", "'@x", "'-a", "'\t+a", "-0.5", "-3", "plain"]


words = st.text("ab01é细=+-@'\",;| ", min_size=1, max_size=6).map(lambda text: " ".join(text.split())).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(name=words, label=st.none() | words, group=words, folder=st.sampled_from([".", "runs/1"]))
def test_written_manifests_read_back(save, tmp_path, name, label, group, folder):
    sample = Sample(tmp_path / f"{name}.png", name, name, tmp_path / f"{name}.json", label, group, "val")
    for target in ("mask", "label"):
        text = manifest_text([sample], tmp_path / folder, target, {"reason": [name]})
        (read,) = find_samples(save(f"{folder}/next.csv", text))
        assert all(getattr(read, key) == getattr(sample, key) for key in ("image", target, "group", "split"))
