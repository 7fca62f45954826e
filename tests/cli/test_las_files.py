"""What LAS files say of their points, and the LAS files that are written."""

import gzip
import json
import os
import struct

import numpy as np
import pytest
from cloud_files import SURVEY_ORIGIN, las_bytes, town

US_FOOT = 1200 / 3937
POINTS, CLASSES = town(600)
NOTE = ("surveyor", 1, b"a note")


def train(lacenet, folder, data, feature, *flags):
    network = {
        "dims": 3,
        "background": "zero",
        "input": {"encoder": "cloud", "voxel": 0.01, "features": [feature]},
        "layers": [{"type": "linear", "activation": "softmax"}],
        "train": {"optimizer": "adam", "lr": 0.3, "epochs": 40},
    }
    (folder / "train.las").write_bytes(data)
    lacenet(
        "train",
        json.dumps(network),
        "--train",
        folder / "train.las",
        "--out",
        folder / "run",
        *flags,
    )
    return folder / "run/model.safetensors"


@pytest.fixture(scope="module")
def model(lacenet, tmp_path_factory):
    """It tells roofs by z, in metres."""
    data = las_bytes(POINTS, CLASSES, 6)
    return train(lacenet, tmp_path_factory.mktemp("z"), data, "z", "--units", "m")


@pytest.fixture
def label(lacenet, model, tmp_path):
    def run(contents, *flags, name="in.las", out="out.las"):
        (tmp_path / name).write_bytes(contents)
        os.utime(tmp_path / name, (0, 1583020800))  # 1 March 2020
        lacenet("predict", model, tmp_path / name, "--out", tmp_path / out, "--overwrite", *flags)
        return (tmp_path / out).read_bytes()

    return run


def records_of(las):
    start, size = struct.unpack_from("<I5xH", las, 96)
    (count,) = struct.unpack_from("<Q", las, 247)
    return np.ndarray((count, size), np.uint8, las, start)


def wkt(text):
    return ("LASF_Projection", 2112, text.encode() + b"\0")


def geo_keys(**keys):
    ids = {"model": 1024, "system": 3072, "unit": 3076, "heights": 4096, "height_unit": 4099}
    rows = [(1, 1, 0, len(keys)), *((ids[name], 0, 1, value) for name, value in keys.items())]
    return ("LASF_Projection", 34735, np.array(rows, "<u2").tobytes())


GLOBE = 'GEOGCS["g",DATUM["d",SPHEROID["s",6378137,298.3]],UNIT["degree",0.01745]]'
METRIC = f'PROJCS["p (ftUS, once)",{GLOBE},UNIT["metre",1]]'
WKT2 = """PROJCRS["p",BASEGEOGCRS["g",DATUM["d",ELLIPSOID["e",6e6,298,LENGTHUNIT["metre",1]]]],
CONVERSION["c",PARAMETER["False easting",9,LENGTHUNIT["metre",1]]],CS[Cartesian,2],
AXIS["(E)",east,LENGTHUNIT["foot",0.3048]],AXIS["(N)",north,LENGTHUNIT["foot",0.3048]]]"""


@pytest.mark.parametrize(
    ("record", "across", "up"),
    [
        (wkt(METRIC), 1, 1),
        (wkt(f'PROJCS["p",{GLOBE},UNIT["US survey foot",0.3048006096]]'), US_FOOT, US_FOOT),
        (wkt(f'COMPD_CS["c",{METRIC},VERT_CS["v",UNIT["foot",0.3048]]]'), 1, 0.3048),
        (wkt(f'{METRIC},VERTCS["v",UNIT["Foot_US",1.0]]'), 1, US_FOOT),
        (wkt(WKT2), 0.3048, 0.3048),
        (geo_keys(model=1, system=32613), 1, 1),
        (geo_keys(model=1, system=2263), US_FOOT, US_FOOT),
        (geo_keys(model=1, system=2992, height_unit=9001), 0.3048, 1),
        (geo_keys(model=1, system=32767, unit=9002), 0.3048, 0.3048),
        (geo_keys(model=1, system=26913, heights=6360), 1, US_FOOT),
    ],
)
def test_the_units_are_those_of_the_coordinate_system(lacenet, tmp_path, record, across, up):
    for place in ("records", "trailers"):
        (tmp_path / "a.las").write_bytes(las_bytes(POINTS, CLASSES, 6, **{place: [record]}))
        assert lacenet.json("info", tmp_path / "a.las")["unit_metres"] == pytest.approx(
            [across, up], rel=1e-9
        )


def test_feet_are_labelled_as_metres_and_written_as_feet(label):
    points = POINTS + np.array([0, 0, 1]) * (POINTS[:, 2:] / 0.3048 - POINTS[:, 2:] + 1)
    trailers = [wkt(f'COMPD_CS["c",{METRIC},VERT_CS["v",UNIT["foot",0.3048]]]')]
    points[CLASSES == 2, 2] = 4.5  # the height of the roofs, were these metres
    wanted = las_bytes(points, CLASSES, 6, trailers=trailers)
    assert label(las_bytes(points, 0 * CLASSES, 6, trailers=trailers)) == wanted
    assert label(las_bytes(points, 0 * CLASSES, 6), "--units", "m,feet") == las_bytes(
        points, CLASSES, 6
    )


@pytest.mark.parametrize("record", [wkt(GLOBE), geo_keys(model=2)])
def test_degrees_are_refused(lacenet, model, label, tmp_path, record):
    las = bytearray(las_bytes(POINTS, CLASSES, 6, records=[record]))
    assert label(bytes(las)) == las  # with such coordinates the record cannot be right
    struct.pack_into("<2d", las, 155, -105, 40)
    struct.pack_into("<4d", las, 179, -65, -105, 80, 40)
    (tmp_path / "a.las").write_bytes(las)
    assert "degrees" in lacenet.error("eval", model, tmp_path / "a.las")
    assert "degrees" in lacenet.error(
        "predict", model, tmp_path / "a.las", "--out", tmp_path / "b.las"
    )


def test_the_range_of_colours_is_the_whole_file_s(lacenet, tmp_path):
    def las(classes, colors, points=POINTS, **more):
        return las_bytes(points, classes, 7, colors=colors, **more)

    def predicted(contents):
        (tmp_path / "a.las").write_bytes(contents)
        lacenet("predict", model, tmp_path / "a.las", "--out", tmp_path / "a.label", "--overwrite")
        return np.fromfile(tmp_path / "a.label", "<u4")

    grey = np.outer(np.where(CLASSES == 6, 240, 10), [1, 1, 1])
    model = train(lacenet, tmp_path, las(CLASSES, grey * 257), "color")
    stray = np.arange(len(grey)) == 0
    assert (predicted(las(CLASSES, grey + 9000 * stray[:, None], withheld=stray)) == CLASSES).all()
    assert lacenet.json("eval", model, tmp_path / "a.las")["accuracy"] == 1
    # Only the last point, beyond the first chunk, shows that all the others are dark.
    points, classes = town(30000)
    colors = np.full((len(points), 3), 240)
    colors[-1] = 60000
    assert (predicted(las(classes, colors, points))[:-1] == 2).mean() > 0.999


@pytest.mark.parametrize("point_format", [1, 6])
def test_points_that_are_left_out_keep_their_class(label, point_format):
    wanted, withheld = CLASSES.copy(), np.arange(len(CLASSES)) < 2
    wanted[:4] = 9, 1, 7, 18
    given = np.r_[wanted[:4], 0 * CLASSES[4:]]
    source = las_bytes(POINTS, given, point_format, withheld)
    assert label(source) == las_bytes(POINTS, wanted, point_format, withheld)
    assert (np.frombuffer(label(source, out="out.label"), "<u4") == wanted).all()


def test_records_that_no_longer_hold_are_dropped(label):
    stale = [("copc", 1, bytes(160)), ("LAStools", 30, b"index"), ("laszip encoded", 22204, b"")]
    source = las_bytes(POINTS, CLASSES, 6, records=[*stale, NOTE], trailers=[*stale, NOTE])
    wanted = las_bytes(POINTS, CLASSES, 6, records=[NOTE], trailers=[NOTE])
    assert label(source) == wanted
    assert label(gzip.compress(source), name="in.las.gz") == wanted


def test_the_place_of_waveforms_follows_them(label):
    def with_waveforms(records):
        las = bytearray(
            las_bytes(POINTS, CLASSES, 9, records=records, trailers=[("LASF_Spec", 65535, b"wave")])
        )
        las[6] |= 2
        las[227:235] = las[235:243]
        return bytes(las)

    assert label(with_waveforms([("copc", 1, bytes(160))])) == with_waveforms([])


def test_a_careless_header_is_mended(label):
    wanted = las_bytes(POINTS, CLASSES, 6)
    las = bytearray(wanted)
    for start, end in ((6, 8), (26, 58), (90, 94), (179, 227), (255, 375)):
        las[start:end] = bytes(end - start)
    struct.pack_into("<I", las, 107, len(POINTS))
    out = label(bytes(las))
    assert out[26:58].rstrip(b"\0") == b"MODIFICATION"
    assert struct.unpack_from("<2H", out, 90) == (61, 2020)
    assert struct.unpack_from("<6d", out, 179) == pytest.approx(
        struct.unpack_from("<6d", wanted, 179), abs=1e-6
    )
    assert (out[:26], out[94:179], out[227:]) == (wanted[:26], wanted[94:179], wanted[227:])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (600, 400, None),
        (400, 600, None),
        (300, 400, "counts 400 points, but 300 in its field for older programs"),
        (0, 400, "promises 400 points, but the file holds 600"),
        (0, 0, "promises 0 points, but the file holds 600"),
        (0, 601, "promises 601 points, but the file holds 600"),
    ],
)
def test_counts_that_disagree(lacenet, model, label, tmp_path, old, new, message):
    wanted = las_bytes(POINTS, CLASSES, 6, trailers=[NOTE])
    las, path = bytearray(wanted), tmp_path / "a.las"
    struct.pack_into("<I", las, 107, old)
    struct.pack_into("<Q", las, 247, new)
    path.write_bytes(las)
    if message:
        assert message in lacenet.error("info", path)
        assert message in lacenet.error("predict", model, path, "--out", tmp_path / "b.las")
    else:
        assert lacenet.json("info", path)["points"] == len(POINTS)
        assert label(bytes(las)) == wanted


def test_labels_from_another_field(lacenet, model, tmp_path):
    fields = struct.pack("<2xBB32s156x", 1, 0, b"spare")
    fields += struct.pack("<2xBB32s4xq88xd48x", 4, 17, b"Species", -9, 1.0)  # no data, and offset
    las = bytearray(las_bytes(POINTS, 0 * CLASSES + 1, 6, records=[("LASF_Spec", 4, fields)]))
    rows, stored = records_of(las), np.r_[-9, CLASSES[1:] - 1].astype("<i2")
    rows[:, 17], rows[:, 31:33] = CLASSES, stored[:, None].view(np.uint8)
    path = tmp_path / "a.las"
    path.write_bytes(las)
    for name in ("species", "user_data"):
        assert lacenet.json("eval", model, path, "--label", name)["accuracy"] == 1
    assert "point_source_id, spare, Species" in lacenet.error("eval", model, path, "--label", "age")


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ([0, 0.2, 1], [0, 13107, 65535]),
        ([0, 3, 4000], [0, 3, 4000]),
        ([-2048, 0, 2047], [0, 32776, 65535]),
        ([0, 0.5, 2.5], [0, 13107, 65535]),
    ],
)
def test_a_new_file(label, given, written):
    rows = ["1,2,0.25,{},1,1", "3,-4,4.5,{},2,3", "5.00005,6,0.25,{},0,0", "nan,0,0,0,1,1"]
    text = "\n".join(["x,y,z,intensity,return_number,number_of_returns", *rows]).format(*given)
    las = label(text.encode(), name="in.csv")
    assert las[6] == 16 and las[26:32] == b"OTHER\0"
    assert struct.unpack_from("<2H", las, 90) == (61, 2020)
    assert struct.unpack_from("<6I", las, 107) == (0,) * 6
    assert struct.unpack_from("<4Q", las, 247) == (4, 3, 1, 0)
    assert struct.unpack_from("<6d", las, 179) == pytest.approx([5, 1, 6, -4, 4.5, 0], abs=2e-4)
    records = records_of(las)
    assert records[:3, 12:14].copy().view("<u2").ravel().tolist() == written
    assert records[:, 14:17].tolist() == [[0x11, 0, 2], [0x32, 0, 6], [0x11, 0, 2], [0x11, 4, 0]]


def test_a_new_file_keeps_its_units_or_its_precision(lacenet, model, label, tmp_path):
    text = "".join(f"{x},{y},{z}\n" for x, y, z in POINTS - SURVEY_ORIGIN)
    label(f"x [ft],y [ft],z [m]\n{text}".encode(), name="in.csv")
    assert lacenet.json("info", tmp_path / "out.las")["unit_metres"] == [0.3048, 1]
    clean = records_of(label(f"x,y,z\n{text}".encode(), name="in.csv"))
    records = records_of(label(f"x,y,z\n{text}0,1e13,0\n0,0,-3.4e38\n".encode(), name="in.csv"))
    assert (records[:-2] == clean).all() and (records[-2:, 15] == 4).all()
    (tmp_path / "far.csv").write_text(f"x,y,z\n{text}0,9e7,0\n")
    message = lacenet.error("predict", model, tmp_path / "far.csv", "--out", tmp_path / "far.las")
    assert "too far for LAS" in message
