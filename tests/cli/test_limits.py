"""Small files that ask for much are refused for what they are, not for want of memory."""

import io
import json
import lzma
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from cloud_files import las_bytes, town
from PIL import Image
from tmva_files import WeightsFile

MANY = 2_000_000_000
PLY = "".join(f"property float {axis}\n" for axis in "xyz")
PCD = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS {MANY}\nDATA ".encode()


def patched(contents, offset, layout, *values):
    contents = bytearray(contents)
    struct.pack_into(layout, contents, offset, *values)
    return bytes(contents)


def npy(*shape):
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(12)


def npz(array, *, size=None, listed=1):
    """`listed` is how often its directory names the array."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("points.npy", array)
        archive.filelist[0].file_size = size or len(array)
        archive.filelist *= listed
    return file.getvalue()


def picture(kind):
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, kind)
    contents = file.getvalue()
    if kind == "JPEG":
        return patched(contents, contents.index(b"\xff\xc0") + 5, ">HH", 60000, 60000)
    contents = patched(contents, 16, ">II", 60000, 60000)
    return patched(contents, 29, ">I", zlib.crc32(contents[12:29]))


def safetensors(header):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(4)


def tensor(*shape):
    return {"dtype": "F32", "shape": shape, "data_offsets": [0, 4 * int(np.prod(shape))]}


def network(layer, **rest):
    return json.dumps({"dims": 1, "size": 1, "channels": 50000, "layers": [layer], **rest})


WIDE = network({"name": "a", "type": "linear", "channels": 50000, "bias": False})
TENFOLD = {"block": "b", "with": {"a": dict.fromkeys("0123456789", "$a")}}
CASES = {
    "a.ply": (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {MANY}\n{PLY}end_header\n".encode(),
        "promises",
    ),
    "a.off": (f"OFF\n{MANY} 0 0\n0 0 0\n".encode(), "promised"),
    "a.stl": (bytes(80) + struct.pack("<I", MANY) + bytes(50), "promises"),
    "text.pcd": (PCD + b"ascii\n1 2 3\n", "promises"),
    "packed.pcd": (PCD + b"binary_compressed\n" + struct.pack("<IIB", 1, 2 * MANY, 0), "promised"),
    "a.las": (patched(las_bytes(*town(1), 1), 107, "<I", MANY), "promises"),
    "a.npy": (npy(MANY, 3), "promises"),
    "empty.npy": (npy(0, 1000000), "has no rows"),
    "a.npz": (npz(npy(1, 3), size=MANY), "promised"),
    "repeated.npz": (npz(npy(1, 3) + np.random.default_rng(1).bytes(999), listed=9), "overlap"),
    "images-idx3-ubyte": (b"\0\0\x08\3" + struct.pack(">3I", MANY, 28, 28), "promises"),
    "a.png": (picture("PNG"), "promises"),
    "a.jpg": (picture("JPEG"), "promises"),
    "header.safetensors": (struct.pack("<Q", MANY) + b"{}", "cut short"),
    "batch.safetensors": (safetensors({"coords": tensor(MANY, 2)}), "cut short"),
    "model.safetensors": (
        safetensors({"__metadata__": {"network": WIDE}, "a.weight": tensor(1, 1)}),
        "its layer needs",
    ),
    "entities.xml": (b'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
    "deep.json": (b'{"layers": ' + b"[" * 100000, "depth"),
    "circular.json": (network({"block": "b"}, blocks={"b": [{"block": "b"}]}).encode(), "nested"),
    "tenfold.json": (
        network({"block": "b", "with": {"a": 1}}, blocks={"b": [TENFOLD]}).encode(),
        "too large",
    ),
    "long.json": (
        network(
            {"block": "b", "name": "a" * 300000, "repeat": 9000},
            blocks={"b": [{"type": "activation"}]},
        ).encode(),
        "too large",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_promise_is_checked_before_memory_is_taken(lacenet, memory_cap, tmp_path, name):
    contents, words = CASES[name]
    (tmp_path / name).write_bytes(contents)
    message = lacenet("info", tmp_path / name, status=1, **memory_cap(2000)).stderr
    assert words in message and name in message and "memory" not in message.split(name)[-1]


@pytest.mark.parametrize("extra_bytes", [2, 40000])
def test_laz_takes_memory_only_as_points_come(lacenet, laszip, memory_cap, tmp_path, extra_bytes):
    contents = (Path(__file__).parents[1] / "data/format3.laz").read_bytes()
    contents = patched(contents, 105, "<HI", 34 + extra_bytes, MANY)
    contents = patched(contents, 581, "<H", extra_bytes)  # as LASzip's own record gives them
    (tmp_path / "a.laz").write_bytes(contents)
    done = lacenet("info", tmp_path / "a.laz", status=1, **memory_cap(2000))
    assert "a.laz: the LAZ file is damaged or cut short (LASzip: reading point" in done.stderr


def test_a_matrix_is_no_larger_than_its_text(lacenet, memory_cap, tmp_path):
    file = WeightsFile((1, 1, 2)).dense(1)
    file.layers[0].set("Width", str(MANY))
    file.layers[0][0].set("Rows", str(MANY))
    done = lacenet("info", file.write(tmp_path / "a.xml"), status=1, **memory_cap(2000))
    assert "holds 2 numbers" in done.stderr


def test_unpacking_stops_at_its_limit(lacenet, memory_cap, tmp_path):
    (tmp_path / "a.bin.xz").write_bytes(lzma.compress(bytes(1 << 23), preset=0) * 1000)
    done = lacenet("info", tmp_path / "a.bin.xz", status=1, **memory_cap(2000))
    assert "unpacks to over" in done.stderr
