"""Models become TMVA weights files that mean the same, or are refused by name."""

import json
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from tensor_files import write_tensors
from tmva_files import assert_predicts, evaluate, outputs_of, write_table

NORM = ("weight", "bias", "running_mean", "running_var")


def write_model(path, shapes, layers, **settings):
    """`shapes` gives each layer's weight shape, or a batch norm's channels."""
    random, tensors = np.random.default_rng(5), {}
    for name, shape in shapes.items():
        if isinstance(shape, int):
            tensors.update({f"{name}.{part}": random.uniform(0.5, 1.5, shape) for part in NORM})
        else:
            tensors[f"{name}.weight"] = random.normal(size=shape) / np.prod(shape[:-1]) ** 0.5
            tensors[f"{name}.bias"] = random.normal(size=shape[-1]) / 4
    network = {"format": 1, "dims": 2, "channels": 2, "size": [4, 4], "layers": layers, **settings}
    tensors = {name: values.astype("<f4") for name, values in tensors.items()}
    return write_tensors(path, tensors, {"network": json.dumps(network)})


def conv(**fields):
    return {"name": "c", "type": "conv", "channels": 3, "kernel": 3, "padding": 1, **fields}


def head(channels=1, activation="sigmoid"):
    last = {"name": "out", "type": "linear", "channels": channels, "activation": activation}
    return [{"type": "flatten"}, last]


NORMED = {"c": (9, 2, 3), "n": 3, "out": (48, 1)}
PLAIN = {"c": (9, 2, 3), "out": (48, 1)}
EXPRESSIBLE = {
    "batch norm folded into its convolution": (
        NORMED, [conv(), {"name": "n", "type": "batch_norm", "activation": "relu"}, *head()], {}),
    "batch norm after an activation": (
        NORMED, [conv(activation="tanh"), {"name": "n", "type": "batch_norm"}, *head()], {}),
    "both kinds of dropout": (
        PLAIN, [conv(dropout=0.4, activation="gauss"), {"type": "dropout", "rate": 0.5}, *head()],
        {}),
    "input scales": (
        PLAIN, [conv(), *head()], {"input": {"encoder": "table", "channel_scale": [0.5, 3]}}),
    "input scales before a pool with an activation": (
        {"out": (8, 2)}, [{"type": "max_pool", "kernel": 2, "activation": "abs"},
                          *head(2, "identity")],
        {"input": {"encoder": "table", "channel_scale": [-2, 3]}}),
    "a linear layer on every site, and no flatten": (
        {"l": (2, 5), "c": (16, 5, 3)},
        [{"name": "l", "type": "linear", "channels": 5, "activation": "softsign"},
         conv(kernel=4, padding=0, activation="softmax")], {}),
    "one dimension": (
        {"c": (3, 2, 3), "out": (48, 1)}, [conv(), *head()], {"dims": 1, "size": [16]}),
}  # fmt: skip


@pytest.mark.parametrize("case", EXPRESSIBLE)
def test_the_file_gives_the_models_answers(lacenet, tmp_path, case):
    shapes, layers, settings = EXPRESSIBLE[case]
    model = write_model(tmp_path / "m.safetensors", shapes, layers, **settings)
    events = np.random.default_rng(6).normal(size=(5, 32))
    table = write_table(tmp_path / "events.csv", events)
    lacenet("convert", model, tmp_path / "m.weights.xml")
    expected = evaluate(tmp_path / "m.weights.xml", events)
    assert_predicts(lacenet, model, table, expected)
    assert_predicts(lacenet, tmp_path / "m.weights.xml", table, expected)


@pytest.mark.parametrize(
    ("shapes", "layers", "settings", "words"),
    [
        (PLAIN, [conv(activation="leaky_relu"), *head()], {}, "leaky_relu"),
        (PLAIN, [conv(submanifold=True, padding=0), *head()], {}, "submanifold"),
        (PLAIN, [conv(dilation=2, padding=2), *head()], {}, "dilation"),
        (PLAIN, [conv(min_active=2), *head()], {}, "min_active"),
        (PLAIN, [conv(), *head()], {"background": "zero"}, "zero background"),
        ({"c": (9, 2, 3), "out": (12, 1)}, [conv(stride=2), *head()], {}, "fit exactly"),
        ({"out": (8, 1)}, [{"type": "avg_pool", "kernel": 2}, *head()], {}, "avg_pool"),
        ({"out": (2, 1)}, [{"type": "global_pool"}, *head()], {}, "global_pool"),
        ({"c": (9, 2, 3)}, [conv()], {}, "an output for each site"),
        ({"out": (16, 1)}, head(), {"dims": 3, "size": [2, 2, 2]}, "3 dimensions"),
    ],
)
def test_what_tmva_lacks_is_named(lacenet, tmp_path, shapes, layers, settings, words):
    model = write_model(tmp_path / "m.safetensors", shapes, layers, **settings)
    assert words in lacenet.error("convert", model, tmp_path / "m.xml")
    assert not (tmp_path / "m.xml").exists()


def test_names_stay_text(lacenet, tmp_path):
    variables, classes = ["a<b && c>'d'", 'é"]]>'], ["<Class/>", "&amp;", "μ"]
    settings = {"size": [1, 1], "classes": classes}
    settings["input"] = {"encoder": "table", "variables": variables}
    model = write_model(tmp_path / "m.safetensors", {"out": (2, 3)}, head(3, "softmax"), **settings)
    lacenet("convert", model, tmp_path / "m.xml")
    root = ET.parse(tmp_path / "m.xml").getroot()
    assert [variable.get("Expression") for variable in root.iter("Variable")] == variables
    assert [entry.get("Name") for entry in root.iter("Class")] == classes
    table = write_table(tmp_path / "events.csv", [[1, 2]])
    assert outputs_of(lacenet("predict", tmp_path / "m.xml", table).stdout, 3).shape == (1, 3)
