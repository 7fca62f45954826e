"""Small data and networks for the tests of whole runs: lines in four directions."""

import csv
import io
import json

import numpy as np
from PIL import Image
from tensor_files import read_tensors, write_batch

FIELD = 12
DIRECTIONS = {
    "straight/flat": (0, 1),
    "straight/upright": (1, 0),
    "slanted/falling": (1, 1),
    "slanted/rising": (1, -1),
}
BODY = [
    {"name": "c1", "type": "conv", "submanifold": True, "kernel": 3, "channels": 8},
    {"name": "norm", "type": "batch_norm", "activation": "relu"},
    {"name": "pool", "type": "max_pool", "kernel": 2},
    {"name": "c2", "type": "conv", "submanifold": True, "kernel": 3, "channels": 8},
    {"name": "mean", "type": "global_pool"},
]
HEAD = {"name": "out", "type": "linear", "activation": "softmax"}


def line(random, direction):
    steps = np.arange(-2, random.integers(2, 4))[:, None]
    return random.integers(3, FIELD - 3, 2) + steps * direction


def write_lines(path, count=64, *, seed=0, wrong=0.0, per_row=False):
    """Writes a sparse batch, `wrong` of whose labels are random. Gives the path."""
    random = np.random.default_rng(seed)
    kinds = np.arange(count) % len(DIRECTIONS)
    lines = [line(random, list(DIRECTIONS.values())[kind]) for kind in kinds]
    coords = np.concatenate([np.insert(sites, 0, i, axis=1) for i, sites in enumerate(lines)])
    labels = kinds[coords[:, 0]] if per_row else kinds
    noise = random.integers(0, len(DIRECTIONS), len(labels))
    labels = np.where(random.random(len(labels)) < wrong, noise, labels)
    return write_batch(path, coords, random.uniform(0.5, 1.5, (len(coords), 1)), labels)


def write_pictures(folder, each=8, directions=DIRECTIONS):
    """Writes PNG files in nested class folders. Gives the folder."""
    random = np.random.default_rng(0)
    for name, direction in directions.items():
        (folder / name).mkdir(parents=True)
        for number in range(each):
            pixels = np.zeros((FIELD, FIELD), np.uint8)
            pixels[tuple(line(random, direction).T)] = 255
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


def write_network(path, layers=(*BODY, HEAD), *, train=None, **keys):
    """`train` is added to the defaults. Gives the path."""
    settings = {"optimizer": "adam", "lr": 0.02, "epochs": 3, "batch_size": 16, **(train or {})}
    network = {"format": 1, "dims": 2, "size": FIELD, "background": "zero", **keys}
    path.write_text(json.dumps({**network, "layers": layers, "train": settings}))
    return path


def weights_of(run):
    return read_tensors(run / "model.safetensors")[0]


def labels_of(batch):
    return read_tensors(batch)[0]["labels"]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def outputs_of(text, count):
    """The last `count` columns of a prediction CSV."""
    return np.array([row[-count:] for row in list(csv.reader(io.StringIO(text)))[1:]], float)
