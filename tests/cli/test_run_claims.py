"""A run is what it claims: the same data when resumed, every phase, and no ruined weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import BODY, HEAD, rows_of, weights_of, write_lines, write_network, write_pictures

FORMAT_1 = Path(__file__).parents[1] / "data" / "format1"
TRAIN = ["train", "net.json", "--train", "data", "--out", "run", "--resume"]
MODEL = Path("run/model.safetensors")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_network(tmp_path / "net.json", train={"epochs": 1})


def write_table(rows, name):
    np.savetxt(name, rows, "%.6g", ",", header="x,target", comments="")


def write_regressor(**settings):
    layers = [{"type": "linear", "channels": 8, "activation": "tanh"}, {"type": "linear"}]
    network = {"dims": 1, "size": 1, "layers": layers, "train": settings}
    Path("net.json").write_text(json.dumps(network))


@pytest.fixture
def table():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    write_table(rows, "data.csv")
    return rows


ON_TABLE = ["train", "net.json", "--train", "data.csv", "--out", "run", "--resume"]


def test_resuming_needs_the_same_test_data_and_precision(lacenet, tmp_path):
    write_lines(tmp_path / "data")
    call = [*TRAIN, "--test", write_lines(tmp_path / "test", seed=1)]
    lacenet(*call, "--epochs", 2)
    assert "test data" in lacenet.error(*TRAIN, "--epochs", 2)
    assert "precision" in lacenet.error(*call, "--precision", "bf16")
    assert "starting weights" in lacenet.error(*call, "--start-from", FORMAT_1 / MODEL.name)
    assert "already past" in lacenet.error(*call, "--epochs", 1)
    assert lacenet.json(*call, "--epochs", 3, "--precision", "fp32")["epochs"] == 3
    write_lines(tmp_path / "test", seed=2)
    assert "test data" in lacenet.error(*call, "--epochs", 3)


def test_resuming_sees_one_changed_value_but_not_a_new_name(lacenet, table):
    write_regressor(epochs=1)
    lacenet(*ON_TABLE)
    Path("moved.csv").write_text(Path("data.csv").read_text().replace("\n", "\r\n"))
    moved = [word.replace("data.csv", "moved.csv") for word in ON_TABLE]
    assert "resuming" in lacenet(*moved, "--epochs", 2, "--threads", 2).stderr
    table[277, 1] += 0.001
    write_table(table, "data.csv")
    assert "training data" in lacenet.error(*ON_TABLE, "--epochs", 2)


def test_resuming_sees_a_picture_change_its_class(lacenet, tmp_path):
    write_pictures(tmp_path / "data", each=2, directions={"a": (0, 1), "b": (1, 0)})
    lacenet(*TRAIN)
    shutil.copytree("data", "copy")
    lacenet(*[word.replace("data", "copy") for word in TRAIN])
    Path("data/a/1.png").rename("data/b/0-first.png")  # it keeps its place among the files
    assert "training data" in lacenet.error(*TRAIN)


def test_resuming_sees_a_changed_label_file(lacenet):
    Path("data").mkdir()
    np.random.default_rng(0).uniform(0, 1, (50, 4)).astype("<f4").tofile("data/7.bin")
    labels = 1 + np.arange(50, dtype="<u4") % 2
    labels.tofile("data/7.label")
    network = {"dims": 3, "background": "zero", "input": {"encoder": "cloud", "voxel": 0.1}}
    Path("net.json").write_text(json.dumps({**network, "layers": [HEAD]}))
    lacenet(*TRAIN)
    labels[::-1].tofile("data/7.label")
    assert "training data" in lacenet.error(*TRAIN)


@pytest.mark.parametrize("change", ["train.lr=1", "layers.0.channels=5", "size=14"])
def test_a_checkpoint_of_the_first_release_refuses_another_network(lacenet, change):
    Path("run").mkdir()
    shutil.copy(FORMAT_1 / "checkpoint.safetensors", "run")
    call = ["train", FORMAT_1 / "network.json", "--train", FORMAT_1 / "data.safetensors"]
    assert "differs in" in lacenet.error(*call, *TRAIN[4:], "--set", change)


@pytest.mark.parametrize(
    ("rate", "batch_size", "epochs"),
    [(30, 300, 100), (30, 300, 1), (30, 300, 2), (3, 300, 4), (3, 30, 1), (3, 3, 1)],
)
def test_an_exploded_loss_fails_and_keeps_earlier_weights(lacenet, table, rate, batch_size, epochs):
    write_regressor(lr=rate, batch_size=batch_size, epochs=epochs)
    for _ in range(2):  # a job script would try again
        assert "last good weights" in lacenet.error(*ON_TABLE)
        assert lacenet.json("eval", MODEL, "data.csv")["loss"] < 10 * table[:, 1].var()


def test_what_was_learnt_before_an_explosion_is_kept(lacenet, table):
    table[:, 1] = table[:, 0] / 2
    write_table(table, "data.csv")
    write_regressor(lr=0.02, batch_size=30, epochs=10, phases=[{"lr": 2, "batch_size": 300}])
    lacenet.error(*ON_TABLE)
    MODEL.unlink()  # as if it had been killed
    lacenet.error(*ON_TABLE)
    assert lacenet.json("eval", MODEL, "data.csv")["loss"] < 0.05 * table[:, 1].var()


@pytest.mark.parametrize("column", [0, 1])
def test_an_outlier_is_no_explosion(lacenet, table, column):
    table[5, column] = 1e6
    write_table(table, "data.csv")
    write_regressor(optimizer="adam", batch_size=4, epochs=2)
    lacenet(*ON_TABLE)


def test_test_data_of_another_scale_are_no_explosion(lacenet, table):
    write_table(table * 1e4, "test.csv")
    write_regressor(epochs=2)
    assert lacenet.json(*ON_TABLE, "--test", "test.csv")["test"]["loss"] > 1e6


def test_a_phase_is_a_run_from_the_weights_before(lacenet, table):
    """With all the samples in a batch, their order changes only the rounding."""
    first = {"optimizer": "adam", "lr": 0.05, "beta1": 0.5, "batch_size": 300, "epochs": 3}
    second = {"optimizer": "rmsprop", "lr": 0.001, "l2": 0.1, "epochs": 2}
    write_regressor(**first, phases=[second])
    history = lacenet.json(*ON_TABLE)["history"]
    assert [(row["phase"], row["lr"]) for row in history] == 3 * [(1, 0.05)] + 2 * [(2, 0.001)]

    write_regressor(**first)
    lacenet(*ON_TABLE[:4], "--out", "one")
    changes = [word for key in second for word in ("--set", f"train.{key}={second[key]}")]
    lacenet("train", "one/model.safetensors", *ON_TABLE[2:4], "--out", "two", *changes)
    for name, values in weights_of(Path("two")).items():
        np.testing.assert_allclose(weights_of(Path("run"))[name], values, atol=1e-5)


def test_each_phase_has_its_batches_dropout_and_patience(lacenet, tmp_path):
    layers = [BODY[0], *BODY[2:], {"name": "drop", "type": "dropout", "rate": 0}, HEAD]
    still = {"lr": 0, "batch_size": 8, "epochs": 50, "patience": 3, "validate_every": 2}
    phases = [still, {"lr": 0, "epochs": 1, "layers": {"drop": {"rate": 0.9}}}]
    settings = {"lr": 0.05, "epochs": 6, "validation": 0.25, "patience": 9, "phases": phases}
    write_network(tmp_path / "net.json", layers, train=settings)
    write_lines(tmp_path / "data")
    lacenet(*TRAIN)
    rows = rows_of(Path("run/metrics.csv").read_text())
    assert [int(row["step"]) for row in rows] == [3, 6, 9, 12, 15, 18, 24, 30, 36, 42, 45]
    best = min(float(row["validation_loss"]) for row in rows[:6])
    assert [row["validation_loss"] for row in rows[6:10:2]] == ["", ""]
    assert float(rows[7]["validation_loss"]) == pytest.approx(best)
    assert float(rows[10]["loss"]) > 1.2 * float(rows[9]["loss"])
    assert lacenet.json(*TRAIN[:-1], "--overwrite", "--epochs", 1)["epochs"] == 3
