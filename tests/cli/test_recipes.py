"""The recipes and encoders learn from each kind of data, from the file to the score."""

import json
import struct
import zlib

import numpy as np
import pytest

SAMPLES = 24
CLASSES = ["across", "down"]


def lines():
    """Noisy straight strokes in a box of 100, as (class, points)."""
    random = np.random.default_rng(0)
    for sample in range(SAMPLES):
        points = np.stack([np.linspace(20, 80, 5), random.uniform(47, 53, 5)], axis=1)
        yield sample % 2, (points[:, ::-1] if sample % 2 else points).astype(int).tolist()


def bar(kind, side, place):
    pixels = np.zeros((side, side), np.uint8)
    pixels[place : place + 2, 3:-3] = 255
    return pixels.T if kind else pixels


def bars(side):
    return [(sample % 2, bar(sample % 2, side, 4 + sample // 2)) for sample in range(SAMPLES)]


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def png(pixels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">4s2I5B", b"IHDR", *pixels.shape[::-1], 8, 0, 0, 0, 0)
    rows = zlib.compress(np.pad(pixels, ((0, 0), (1, 0))).tobytes())
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, b"IDAT" + rows, b"IEND"]))


def unipen(folder):
    text = ".HIERARCHY DIGIT\n"
    for sample, (kind, points) in enumerate(lines()):
        text += f'.SEGMENT DIGIT {sample} ? "{kind}"\n.PEN_DOWN\n'
        text += "".join(f"{x} {y}\n" for x, y in points) + ".PEN_UP\n"
    write(folder / "lines.dat", text)


def omniglot(folder):
    for sample, (kind, points) in enumerate(lines()):
        body = "".join(f"{x},{y},{10 * time}\n" for time, (x, y) in enumerate(points))
        write(folder / "lines" / CLASSES[kind] / f"{sample}.txt", f"START\n{body}BREAK\n")


def casia(folder):
    records = b""
    for kind, points in lines():
        body = np.array([*points, [-1, 0], [-1, -1]], "<i2").tobytes()
        records += struct.pack("<HIH", 8 + len(body), ord("a") + kind, 1) + body
    write(folder / "lines.pot", records)


def quickdraw(folder):
    for wanted, word in enumerate(CLASSES):
        drawings = [[np.transpose(points).tolist()] for kind, points in lines() if kind == wanted]
        text = "".join(json.dumps({"word": word, "drawing": each}) + "\n" for each in drawings)
        write(folder / f"{word}.ndjson", text)


def idx(folder):
    kinds, images = zip(*bars(28), strict=True)
    header = struct.pack(">4I", 0x803, SAMPLES, 28, 28)
    write(folder / "bars-images-idx3-ubyte", header + np.stack(images).tobytes())
    write(folder / "bars-labels-idx1-ubyte", struct.pack(">2I", 0x801, SAMPLES) + bytes(kinds))


def pictures(folder):
    for sample, (kind, pixels) in enumerate(bars(20)):
        write(folder / CLASSES[kind] / f"{sample}.png", png(pixels))


def cifar100(folder):
    records = (bytes([kind, 7 * kind]) + 3 * pixels.tobytes() for kind, pixels in bars(32))
    write(folder / "cifar100.bin", b"".join(records))


def clips(folder):
    """Both classes show the same frames, so only their order tells them apart."""
    for sample in range(SAMPLES):
        places = sample // 2 + np.arange(0, 6, 2)
        for frame, place in enumerate(places[::-1] if sample % 2 else places):
            path = folder / CLASSES[sample % 2] / str(sample) / f"{9 + frame}.png"
            write(path, png(bar(0, 20, place)))


def meshes(folder):
    for sample in range(SAMPLES):
        height = (1, 4)[sample % 2] + sample / 100
        text = f"v 1 0 0\nv 0 1 0\nv -1 -1 0\nv 0 0 {height}\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"
        write(folder / CLASSES[sample % 2] / f"{sample}.obj", text)


def small_network(folder, dims, lattice, encoder):
    network = {
        "format": 1,
        "dims": dims,
        "background": "zero",
        "lattice": lattice,
        "input": encoder,
        "layers": [
            {"type": "conv", "kernel": 3, "channels": 16, "activation": "relu"},
            {"type": "global_pool", "mode": "max"},
            {"type": "tree_linear", "activation": "softmax"},
        ],
        "train": {"optimizer": "adam", "lr": 0.03},
    }
    write(folder / "network.json", json.dumps(network))
    return folder / "network.json"


def train_and_score(lacenet, network, data, *flags):
    run = data.parent / "run"
    lacenet("train", network, "--train", data, "--out", run, "--batch-size", 8, *flags)
    return lacenet.json("eval", run / "model.safetensors", data)


@pytest.mark.parametrize(
    ("recipe", "make"),
    [("pendigits", unipen), ("omniglot", omniglot), ("mnist", idx), ("shrec11", meshes)],
)
def test_recipes_learn(lacenet, tmp_path, recipe, make):
    make(tmp_path / "data")
    assert train_and_score(lacenet, recipe, tmp_path / "data", "--epochs", 15)["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("make", "dims", "lattice", "encoder"),
    [
        (casia, 2, "square", {"features": "signature", "extent": 8}),
        (quickdraw, 2, "simplex", {"features": "directions", "channel_scale": "max", "extent": 8}),
        (omniglot, 3, "square", {"extent": 8, "duration": 4}),
        (pictures, 2, "simplex", {"threshold": 30, "augment": {"flip": True, "contrast": 0.2}}),
        (cifar100, 2, "square", {"augment": {"shift": 2, "tint": 0.1}}),
        (clips, 3, "square", {"encoder": "frames"}),
        (meshes, 3, "simplex", {"extent": 6, "features": ["normal"], "augment": {"rotate": 180}}),
    ],
)
def test_encoders_keep_what_tells_classes_apart(lacenet, tmp_path, make, dims, lattice, encoder):
    make(tmp_path / "data")
    network = small_network(tmp_path, dims, lattice, encoder)
    scores = train_and_score(lacenet, network, tmp_path / "data", "--epochs", 15)
    assert scores["samples"] == SAMPLES
    assert scores["accuracy"] > 0.9
