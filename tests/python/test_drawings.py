"""No drawing, stroke or point is lost between a file and its sites."""

import json
import struct

import numpy as np
import pytest
from encoded import fitted, reader, sites

import lacenet

ZIGZAG = np.array([[0, 0, 0], [30, 11, 140], [7, 23, 310], [41, 37, 650]])


def as_quickdraw(points):
    return json.dumps({"drawing": [points.T.tolist()]})


def as_omniglot(points):
    return "START\n" + "".join(f"{x},{-y},{t}\n" for x, y, t in points)


def as_unipen(points):
    head = ".COORD X Y T\n.SEGMENT CHARACTER 0\n.PEN_DOWN\n"
    return head + "".join(f"{x} {-y} {t}\n" for x, y, t in points)


def write(folder, text):
    (folder / "drawing").write_text(text)
    return folder / "drawing"


@pytest.mark.parametrize("text_of", [as_quickdraw, as_omniglot, as_unipen])
def test_where_clocks_and_maps_begin_changes_nothing(tmp_path, text_of):
    network = reader(3, 16, features="directions")
    near = sites(write(tmp_path, text_of(ZIGZAG)), network)
    moved = np.add(ZIGZAG, [400_000_003, -5_000_001, 1_750_000_000_123])
    far = write(tmp_path, text_of(moved))
    np.testing.assert_array_equal(lacenet.read(far)["points"], moved)
    np.testing.assert_equal(sites(far, network), near)
    assert len(set(near[0][:, 3])) == 16


def test_a_drawing_too_large_for_its_field_shrinks(tmp_path):
    frame = np.array([[0, 0], [40, 0], [40, 40], [0, 40], [0, 0]])
    path = write(tmp_path, as_quickdraw(frame))
    for keys in ({"voxel": 1}, {"extent": 8}):
        assert len(sites(path, reader(2, 8, **keys))[0]) == 28
    for keys in ({"overflow": "crop"}, {"revision": 1}):
        assert len(sites(path, reader(2, 8, voxel=1, **keys))[0]) == 0


def test_only_a_model_that_needs_a_revision_records_it(tmp_path):
    path = write(tmp_path, as_quickdraw(ZIGZAG))
    assert fitted(path, reader(2, 8, extent=6)).network["input"] == {"extent": 6}
    assert fitted(path, reader(2, 8, voxel=6)).network["input"] == {"voxel": 6, "revision": 2}


@pytest.mark.parametrize("key", ["depth", "window", "duration"])
def test_a_setting_without_effect_is_refused_unless_a_model_has_it(tmp_path, key):
    path = write(tmp_path, as_quickdraw(ZIGZAG))
    network = reader(2, encoder="strokes", **{key: 3})
    with pytest.raises(lacenet.DataError, match=f'"{key}" has no effect'):
        sites(path, network)
    model = lacenet.Model(network | {"channels": 1, "layers": [{"type": "global_pool"}]})
    np.testing.assert_equal(sites(path, model), sites(path, reader(2)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (as_quickdraw(ZIGZAG) * 2, "line 1: it has two drawings"),
        ("START\n1,2,30\n4,5\n", "only 1 of the drawing's 2 points have a time"),
        ("START\n1,,30\n", "line 2: expected x,y,t"),
        (".SEGMENT DIGIT 0\n1 2\n.PEN_DOWN\n3 4\n", "line 2: .* follows no .PEN_DOWN"),
        (".SEGMENT DIGIT 0\n.PEN_DOWN\n1 2\n.SEGMENT SIGN 1\n.PEN_DOWN\n3 4\n", "DIGIT and SIGN"),
    ],
)
def test_what_would_be_lost_is_refused(tmp_path, text, message):
    with pytest.raises(lacenet.DataError, match=message):
        lacenet.read(write(tmp_path, text))


def test_text_may_have_decimal_commas_and_another_encoding(tmp_path):
    path = write(tmp_path, "START;;\n1,5;-2,25;0\nBREAK;;\n")
    assert lacenet.read(path)["points"].tolist() == [[1.5, 2.25, 0]]
    for text in ('.SEGMENT SIGN 0 ? "é"\n.PEN_DOWN\n1 2\n', '{"drawing": [], "word": "é"}'):
        path.write_bytes(text.encode("cp1252"))
        assert lacenet.Data(path, encoding="cp1252").classes == ["é"]
        with pytest.raises(lacenet.DataError, match=r"line 1.*encoding"):
            lacenet.Data(path)


@pytest.mark.parametrize("name", ["casia", "pot"])
def test_casia_has_two_names(tmp_path, name):
    (tmp_path / "writer").write_bytes(struct.pack("<HIH6h", 0, ord("Z"), 1, 3, 4, -1, 0, -1, -1))
    assert lacenet.read(tmp_path / "writer", format=name)["points"].tolist() == [[3, 4, 0]]
