"""Files of many events, and what a model remembers of how its clouds were read."""

import csv
import io
import json

import numpy as np
import pytest

RANDOM = np.random.default_rng(3)
EVENTS = RANDOM.integers(0, 12, 240)
KINDS = np.where(EVENTS % 2, 13, 4)
POINTS = RANDOM.uniform(-1, 1, (240, 3)) + np.outer(np.where(EVENTS % 2, 3, -3), [0, 0, 1])


def save(path, names, *columns):
    np.savetxt(path, np.column_stack(columns), "%.6g", ",", header=names, comments="")
    return path


def train(lacenet, data, *flags, pooled=False):
    network = {
        "dims": 3,
        "background": "zero",
        "input": {"encoder": "cloud", "voxel": 0.1, "features": ["z"]},
        "layers": [{"type": "global_pool"}] * pooled
        + [{"type": "linear", "activation": "softmax"}],
        "train": {"optimizer": "adam", "lr": 0.3, "epochs": 15},
    }
    lacenet("train", json.dumps(network), "--train", data, "--out", data.parent / "run", *flags)
    return data.parent / "run/model.safetensors"


def test_mixed_events_are_answered_in_the_file_s_order(lacenet, tmp_path):
    data = save(tmp_path / "a.csv", "shot,x,y,z,label,truth", EVENTS, POINTS, EVENTS, KINDS)
    model = train(lacenet, data, "--sample-column", "shot", "--label", "truth")
    scores = lacenet.json("eval", model, data)
    assert (scores["samples"], scores["accuracy"]) == (12, 1)
    rows = list(csv.DictReader(io.StringIO(lacenet("predict", model, data).stdout)))
    assert [int(row["class"]) for row in rows] == KINDS.tolist()
    order = list(dict.fromkeys(EVENTS))
    assert [order[int(row["sample"])] for row in rows] == EVENTS.tolist()
    bare = save(tmp_path / "b.csv", "shot,x,y,z", EVENTS, POINTS)
    lacenet("predict", model, bare, "--out", tmp_path / "b.label")
    assert (np.fromfile(tmp_path / "b.label", "<u4") == KINDS).all()


def test_whole_events_are_classified(lacenet, tmp_path):
    data = save(tmp_path / "a.csv", "event,x,y,z,label", EVENTS, POINTS, KINDS)
    model = train(lacenet, data, pooled=True)
    assert lacenet.json("eval", model, data)["accuracy"] == 1
    odd = EVENTS % 2 == 1
    save(data, "event,x,y,z,label", EVENTS[odd], POINTS[odd], KINDS[odd])
    assert lacenet.json("eval", model, data)["accuracy"] == 1
    save(data, "event,x,y,z,label", EVENTS // 2, POINTS, KINDS)
    assert "a label for each row" in lacenet.error("eval", model, data)


@pytest.mark.parametrize("out", ["a.csv", "a.label"])
def test_a_raw_file_s_layout_is_remembered(lacenet, tmp_path, out):
    def predicted(rows):
        rows.tofile(tmp_path / "b.bin")
        lacenet("predict", model, tmp_path / "b.bin", "--out", tmp_path / out, "--overwrite")
        if out == "a.label":
            return np.fromfile(tmp_path / out, "<u4")
        return np.genfromtxt(tmp_path / out, delimiter=",", names=True)["class"]

    rows = np.c_[KINDS, POINTS[:, ::-1], EVENTS]
    rows.tofile(tmp_path / "a.bin")
    model = train(lacenet, tmp_path / "a.bin", "--columns", "label,z,y,x,_", "--dtype", "float64")
    assert (predicted(rows) == KINDS).all()
    assert (predicted(np.c_[POINTS, np.ones(240)].astype("<f4")) == KINDS).all()
