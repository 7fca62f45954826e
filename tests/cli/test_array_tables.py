"""Events in NPY and NPZ files."""

import numpy as np
import pytest
from tmva_files import WeightsFile, assert_predicts, evaluate

NAMES = ["energy"] + ["cells"] * 5
EVENTS = np.random.default_rng(10).normal(size=(7, 6))
RECORDS = np.zeros(7, [("cells", ">f4", 5), ("run", "i8"), ("energy", "f8")])
RECORDS["energy"], RECORDS["cells"] = EVENTS[:, 0], EVENTS[:, 1:]


@pytest.fixture
def weights(tmp_path):
    file = WeightsFile((2, 1, 3), names=NAMES).conv(2, (1, 2)).reshape().dense(1)
    return file.write(tmp_path / "m.xml")


@pytest.mark.parametrize(
    "array", [EVENTS, np.asfortranarray(EVENTS.reshape(7, 2, 1, 3), "f4"), RECORDS]
)
def test_an_array_has_a_row_for_each_event(lacenet, tmp_path, weights, array):
    np.save(tmp_path / "events.npy", array)
    assert_predicts(lacenet, weights, tmp_path / "events.npy", evaluate(weights, EVENTS))


def test_a_vector_is_one_event(lacenet, tmp_path, weights):
    np.save(tmp_path / "event.npy", EVENTS[0])
    assert_predicts(lacenet, weights, tmp_path / "event.npy", evaluate(weights, EVENTS[:1]))


@pytest.mark.parametrize(
    "columns",
    [
        lambda labels: {"cells": EVENTS[:, 1:], "label": labels, "energy": EVENTS[:, 0], "run": 3},
        lambda labels: {"X": EVENTS, "y": labels, "notes": ["text"]},
        lambda labels: {"x_train": EVENTS[:2], "x_test": EVENTS, "y_test": labels},
    ],
)
def test_the_arrays_of_an_archive_are_columns(lacenet, tmp_path, weights, columns):
    labels = evaluate(weights, EVENTS)[:, 0] > 0.5
    labels[:2] = ~labels[:2]
    np.savez_compressed(tmp_path / "events.npz", **columns(labels))
    result = lacenet.json("eval", weights, tmp_path / "events.npz")
    assert result["accuracy"] == pytest.approx(5 / 7, abs=1e-4)


def test_arrays_of_different_lengths_are_refused(lacenet, tmp_path, weights):
    np.savez(tmp_path / "events.npz", X=EVENTS, y=[0, 1])
    assert "y has 2 rows, but X has 7" in lacenet.error("eval", weights, tmp_path / "events.npz")


def test_images_with_their_channels_last_are_refused(lacenet, tmp_path):
    path = WeightsFile((2, 3, 4)).reshape().dense(1).write(tmp_path / "images.xml")
    np.save(tmp_path / "first.npy", np.zeros((5, 2, 3, 4)))
    assert (
        lacenet.json("predict", path, tmp_path / "first.npy", "--out", tmp_path / "a.csv")["rows"]
        == 5
    )
    np.save(tmp_path / "last.npy", np.zeros((5, 3, 4, 2)))
    assert "2 channels last" in lacenet.error("predict", path, tmp_path / "last.npy")
