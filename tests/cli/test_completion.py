"""Networks that choose their sites, and losses on those, through the recipe `shapes`."""

import json

import numpy as np
import pytest
from tensor_files import read_tensors, write_tensors


def sites(coords):
    return set(map(tuple, coords.tolist()))


def test_shapes_are_completed_without_their_labels(lacenet, tmp_path):
    lacenet("generate", "shapes", tmp_path, "--samples", 32)
    train, test, run = (
        tmp_path / name for name in ("train.safetensors", "test.safetensors", "run")
    )
    lacenet("train", "shapes", "--train", train, "--out", run, "--epochs", 3, "--batch-size", 2)
    model = run / "model.safetensors"
    scores = lacenet.json("eval", model, test)["losses"]["fine"]

    arrays, metadata = read_tensors(test)
    whole, seen = sites(arrays.pop("shape.coords")), sites(arrays["coords"])
    del arrays["shape"]
    write_tensors(tmp_path / "views.safetensors", arrays, metadata)
    lacenet("predict", model, tmp_path / "views.safetensors", "--out", tmp_path / "out.safetensors")
    found = sites(read_tensors(tmp_path / "out.safetensors")[0]["completed.coords"])
    assert scores["iou"]["surface"] == pytest.approx(len(found & whole) / len(found | whole), 1e-5)
    assert np.sum(scores["confusion"][1]) == len(whole)
    assert len(found & seen) > 0.9 * len(seen) and scores["precision"]["surface"] > 0.6
    assert "shape" in lacenet.error("eval", model, tmp_path / "views.safetensors")


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ({"output": "fine"}, '"sites_of" exactly if'),
        ({"output": "fine", "sites_of": "shape2"}, '"shape2", which must be a layer with sites'),
        ({"output": "completed", "sites_of": "shape"}, "one sigmoid channel"),
    ],
)
def test_a_loss_on_sites_names_its_mistakes(lacenet, loss, message):
    assert message in lacenet.error("info", "shapes", "--set", f"losses={json.dumps([loss])}")
