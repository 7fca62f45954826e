"""Importing the 2015 SparseConvNet's weights."""

import json

import numpy as np
import pytest
from tensor_files import write_batch
from tmva_files import assert_predicts

NETWORK = {
    "format": 1,
    "dims": 1,
    "channels": 2,
    "size": [2],
    "layers": [
        {"type": "conv", "channels": 4, "kernel": 2, "activation": "prelu", "dropout": 0.5},
        {"type": "linear", "channels": 3},
    ],
}


@pytest.mark.parametrize("case", ["deepcnet", "terminal", "triangular"])
def test_gives_the_recorded_probabilities(lacenet, shared, tmp_path, case):
    folder, model = shared / "sparseconvnet-2015" / case, tmp_path / "model.safetensors"
    lacenet("convert", folder / "weights.cnn", model, "--network", folder / "network.json")
    expected = np.loadtxt(folder / "expected.csv", delimiter=",")
    assert_predicts(lacenet, model, folder / "input.safetensors", expected)


def convert_arguments(folder, arrays):
    (folder / "network.json").write_text(json.dumps(NETWORK))
    np.concatenate([np.ravel(array) for array in arrays]).astype("<f4").tofile(folder / "w.cnn")
    model = folder / "model.safetensors"
    return "convert", folder / "w.cnn", model, "--network", folder / "network.json"


@pytest.mark.parametrize("momenta", [False, True])
@pytest.mark.parametrize("scales", [None, [0.5, -3]])
def test_reads_each_variant(lacenet, tmp_path, momenta, scales):
    random = np.random.default_rng(9)
    first = [random.normal(size=shape) for shape in ((4, 4), 4, 4)]
    second = [random.normal(size=shape) for shape in ((4, 3), 3)]
    arrays = []
    for layer in (first, second):
        arrays += layer + [np.full_like(array, 77) for array in layer if momenta]
    lacenet(*convert_arguments(tmp_path, arrays + ([scales] if scales else [])))

    features = random.normal(size=(6, 2))
    batch = write_batch(tmp_path / "b.safetensors", list(np.ndindex(3, 2)), features)
    hidden = ((features * (scales or 1)).reshape(3, 4) @ first[0] + first[1]) * 2.01 / 4
    expected = np.where(hidden > 0, hidden, first[2] * hidden) @ second[0] + second[1]
    assert_predicts(lacenet, tmp_path / "model.safetensors", batch, expected)


@pytest.mark.parametrize(
    ("values", "words"),
    [(np.ones(38), "152 bytes, but this network takes 156"), (np.full(39, np.nan), "not finite")],
)
def test_a_file_that_does_not_fit_is_refused(lacenet, tmp_path, values, words):
    assert words in lacenet.error(*convert_arguments(tmp_path, [values]))
