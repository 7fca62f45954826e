"""Point clouds and meshes through the program: reading, training, and writing labels back."""

import csv
import gzip
import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cloud_files import LAS_RECORD_BYTES, las_bytes, town

DATA = Path(__file__).parents[1] / "data"
NETWORK = {
    "format": 1,
    "dims": 3,
    "background": "zero",
    "input": {"encoder": "cloud", "voxel": 1, "features": ["one", "z"]},
    "layers": [
        {"type": "conv", "submanifold": True, "kernel": 3, "channels": 8, "activation": "relu"},
        {"type": "linear", "activation": "softmax"},
    ],
    "train": {"optimizer": "adam", "lr": 0.05, "epochs": 40},
}


def assert_geometry(lacenet, path, points, faces=0, tolerance=1e-6):
    info = lacenet.json("info", path)
    assert (info["points"], info["faces"]) == (len(points), faces)
    np.testing.assert_allclose(info["min"], points.min(0), rtol=0, atol=tolerance)
    np.testing.assert_allclose(info["max"], points.max(0), rtol=0, atol=tolerance)


def train(lacenet, folder, network, data):
    (folder / "net.json").write_text(json.dumps(network))
    lacenet("train", folder / "net.json", "--train", data, "--out", folder / "run")
    return folder / "run" / "model.safetensors"


@pytest.fixture(scope="module")
def model(lacenet, tmp_path_factory):
    """Trained with no label map, so its classes are the ids that the file holds."""
    folder = tmp_path_factory.mktemp("town")
    (folder / "town.las").write_bytes(las_bytes(*town(), 1))
    return train(lacenet, folder, NETWORK, folder / "town.las")


def test_real_files_have_their_known_geometry(lacenet, shared):
    folder = shared / "data" / "formats"
    with open(folder / "expected.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        info = lacenet.json("info", folder / row["file"])
        assert (info["points"], info["faces"]) == (int(row["vertices"]), int(row["faces"])), row
        relative, absolute = (0, 1e-3) if row["file"].endswith((".las", ".xyz")) else (1e-6, 0)
        for end in ("min", "max"):
            expected = [float(row[f"{end}_{axis}"]) for axis in "xyz"]
            np.testing.assert_allclose(info[end], expected, relative, absolute, err_msg=row["file"])


@pytest.mark.parametrize("dtype", ["<f2", ">f4", ">f8", "i1", ">i2", "<i8", "u1", ">u4", "?"])
def test_arrays_of_any_type_and_order(lacenet, tmp_path, dtype):
    points = (np.arange(20).reshape(5, 4) * 1.25 - (0 if "u" in dtype else 5)).astype(dtype)
    for array in (points, np.asfortranarray(points)):
        np.save(tmp_path / "points.npy", array)
        assert_geometry(lacenet, tmp_path / "points.npy", points[:, :3].astype(float))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(lacenet, model, tmp_path, save, monkeypatch):
    points, classes = town()
    path = tmp_path / "town.npz"
    save(path, note=np.array("text"), xyz=points, labels=classes, faces=[[0, 1, 2, 3]])
    assert_geometry(lacenet, path, points, faces=1)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # as if the arrays were huge
    save(path, z=points[:, 2], y=points[:, 1], x=points[:, 0], label=classes)
    assert lacenet.json("eval", model, path)["accuracy"] == 1
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.write_bytes(damaged)
    assert "damaged" in lacenet.error("eval", model, path)


def test_labels_beside_an_array(lacenet, model, tmp_path):
    points, classes = town()
    np.save(tmp_path / "a_points.npy", points)
    packed = io.BytesIO()
    np.save(packed, classes[:, None].astype(np.int32))
    (tmp_path / "a_labels.npy.gz").write_bytes(gzip.compress(packed.getvalue()))
    assert lacenet.json("eval", model, tmp_path / "a_points.npy")["accuracy"] == 1
    np.save(tmp_path / "a_labels.npy", classes[1:])
    assert "2999" in lacenet.error("eval", model, tmp_path / "a_points.npy")


@pytest.mark.parametrize("point_format", range(len(LAS_RECORD_BYTES)))
def test_labelling_las_changes_only_the_classes(lacenet, model, tmp_path, point_format):
    points, classes = town()
    source, out = tmp_path / "in.las", tmp_path / "out.las"
    source.write_bytes(las_bytes(points, np.ones_like(classes), point_format))
    assert_geometry(lacenet, source, points)
    lacenet("predict", model, source, "--out", out, "--tile-points", 1000)
    assert out.read_bytes() == las_bytes(points, classes, point_format)


def test_las_that_promises_too_much(lacenet, model, tmp_path):
    source = tmp_path / "cut.las"
    source.write_bytes(las_bytes(*town(), 6)[:5000])
    message = "promises 3000 points, but the file holds 138"
    assert message in lacenet.error("info", source)
    assert message in lacenet.error("predict", model, source, "--out", tmp_path / "out.las")
    assert list(tmp_path.iterdir()) == [source]


def test_every_point_is_written_in_order(lacenet, model, tmp_path):
    points, classes = town()
    points[7, 1], classes[7] = np.nan, 0
    source = tmp_path / "town.csv"
    np.savetxt(source, points, "%.2f", ",")
    for suffix in ("label", "ply", "las"):
        done = lacenet("predict", model, source, "--out", tmp_path / f"out.{suffix}")
        assert "not finite" in done.stderr
    assert (np.fromfile(tmp_path / "out.label", "<u4") == classes).all()

    body = (tmp_path / "out.ply").read_bytes().split(b"end_header\n", 1)[1]
    vertices = np.frombuffer(body, [("xyz", "<f8", 3), ("color", "u1", 3), ("label", "<i4")])
    np.testing.assert_allclose(vertices["xyz"], points, rtol=0, atol=1e-6)
    assert (vertices["label"] == classes).all()
    assert len(np.unique(vertices["color"], axis=0)) == 3

    assert lacenet.json("eval", model, tmp_path / "out.las")["accuracy"] == 1
    records = np.fromfile(tmp_path / "out.las", np.uint8, offset=375).reshape(-1, 30)
    assert (records[:, 16] == classes).all()


def test_scenes_with_a_file_for_each_array(lacenet, tmp_path):
    random = np.random.default_rng(0)
    for scene in ("train/a", "train/b", "val/c"):
        folder, labels = tmp_path / "data" / scene, random.integers(0, 2, 200)
        folder.mkdir(parents=True)
        arrays = {"coord": random.uniform(0, 99, (200, 3)), "normal": np.ones((200, 3))}
        arrays.update(color=np.outer(labels, [255, 0, 0]).astype("u1"), strength=np.ones(200))
        for name, array in {**arrays, "segment": labels, "instance": labels}.items():
            np.save(folder / f"{name}.npy", array)
    info = lacenet.json("info", tmp_path / "data")
    assert info["samples"] == 1
    assert info["attributes"] == ["intensity", "colors", "normals", "labels"]
    network = {
        **NETWORK,
        "input": {"voxel": 1, "features": ["color"]},
        "layers": [{"type": "linear", "activation": "softmax"}],
        "train": {"optimizer": "adam", "lr": 0.3, "epochs": 20},
    }
    model = train(lacenet, tmp_path, network, tmp_path / "data")
    assert lacenet.json("eval", model, tmp_path / "data")["accuracy"] == 1
    np.save(folder / "color.npy", np.ones((199, 3)))
    assert "color.npy: expected 200 rows of 3" in lacenet.error("info", folder / "coord.npy")


def test_laz_without_laszip_says_what_to_install(lacenet, tmp_path):
    environment = {**os.environ, "LACENET_LASZIP": str(tmp_path / "absent.so")}
    done = lacenet("info", DATA / "format3.laz", status=1, env=environment)
    assert "needs LASzip" in done.stderr


@pytest.mark.parametrize("name", ["format3", "format8"])
def test_laz_equals_las(lacenet, laszip, model, tmp_path, name):
    """The pairs were written by laspy from the same random records."""
    packed, plain = DATA / f"{name}.laz", DATA / f"{name}.las"
    assert lacenet.json("info", packed)["max"] == lacenet.json("info", plain)["max"]
    lacenet("predict", model, packed, "--out", tmp_path / "a.las")
    lacenet("predict", model, plain, "--out", tmp_path / "b.las")
    assert (tmp_path / "a.las").read_bytes() == (tmp_path / "b.las").read_bytes()
    (tmp_path / "cut.laz").write_bytes(packed.read_bytes()[:1500])
    assert "cut short" in lacenet.error("info", tmp_path / "cut.laz")


@pytest.mark.parametrize("encoder", ["mesh", "cloud"])
def test_shapes_are_classified_by_folder(lacenet, tmp_path, encoder):
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    for name, stretch in (("needle", [9, 1, 1]), ("plump", [1, 1, 1])):
        (tmp_path / "shapes" / name).mkdir(parents=True)
        for size in (1, 30):
            vertices = "".join("v {} {} {}\n".format(*row) for row in corners * stretch * size)
            faces = "f 1 2 3\nf 1 4 2\nf 1 3 4\nf 2 4 3\n"
            (tmp_path / "shapes" / name / f"{size}.obj").write_text(vertices + faces)
    network = {
        **NETWORK,
        "size": [8, 8, 8],
        "input": {"encoder": encoder},
        "layers": [{"type": "flatten"}, {"type": "linear", "activation": "softmax"}],
    }
    model = train(lacenet, tmp_path, network, tmp_path / "shapes")
    assert lacenet.json("eval", model, tmp_path / "shapes")["accuracy"] == 1
