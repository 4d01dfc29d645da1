import math

import pytest

from cytosemi.errors import InputError
from cytosemi.integrations.label.asap import read_asap
from cytosemi.integrations.label.outlining import region_window

SQUARE = [("1.5", "2.5"), ("11.5", "2.5"), ("11.5", "12.5"), ("1.5", "12.5")]


def write(folder, corners=SQUARE, kind="Polygon", name="nucleus", encoding="utf-8"):
    points = "".join(f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>' for order, (x, y) in enumerate(corners))
    item = f'<Annotation Name="a" Type="{kind}" PartOfGroup="{name}"><Coordinates>{points}</Coordinates></Annotation>'
    (folder / "a.xml").write_text(f"<ASAP_Annotations><Annotations>{item}</Annotations></ASAP_Annotations>", encoding)
    return folder / "a.xml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("mark", [".", ","])
def test_an_outline_keeps_its_class_and_place(tmp_path, encoding, mark):
    corners = [[value.replace(".", mark) for value in corner] for corner in SQUARE]
    ((name, area),) = read_asap(write(tmp_path, corners, name="núcleo &amp; co", encoding=encoding)).outlines
    assert name == "núcleo & co" and area.bounds == (1.5, 2.5, 11.5, 12.5)


def test_an_ellipse_is_not_a_diamond(tmp_path):
    ((_, area),) = read_asap(write(tmp_path, [(10, 0), (20, 5), (10, 10), (0, 5)], "Ellipse")).outlines
    assert area.area == pytest.approx(math.pi * 10 * 5, rel=0.01)


def test_a_line_is_no_area(tmp_path):
    drawing = read_asap(write(tmp_path, kind="Polyline"))
    assert not drawing.outlines and drawing.skipped == 1


@pytest.mark.parametrize("text", ["", "<Other/>", "<ASAP_Annotations><Annotation><Coordinate X='a'/></Annotation>"])
def test_other_xml_is_refused(tmp_path, text):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(InputError, match="is not ASAP's XML"):
        read_asap(tmp_path / "a.xml")


def test_a_region_is_cut_to_the_image():
    assert region_window((-5, 20), (30, 500), (100, 200)) == (slice(20, 100), slice(0, 25))
    assert region_window((-1, -1), (-1, -1), (100, 200)) == region_window((0, 0), (0, 0), (100, 200))
    with pytest.raises(InputError, match="lies outside the image of 200 × 100"):
        region_window((200, 0), (10, 10), (100, 200))
