"""What `train` shows and leaves behind, and its ways of starting and stopping."""

import os
import pty
import re
import subprocess

import numpy as np
import pytest
from tensor_files import read_tensors, write_batch
from toys import BODY, HEAD, rows_of, weights_of, write_lines, write_network, write_pictures


@pytest.fixture
def train(lacenet, tmp_path):
    """Trains the toy network with some "train" settings, into tmp_path/out."""

    def run(out, *flags, layers=(*BODY, HEAD), data=None, **settings):
        network = write_network(tmp_path / "net.json", layers, train=settings)
        data = data or write_lines(tmp_path / "lines.safetensors")
        return lacenet.json("train", network, "--train", data, "--out", tmp_path / out, *flags)

    return run


def test_progress_and_metrics_tell_the_same_story(lacenet, tmp_path):
    network, data = write_network(tmp_path / "net.json"), write_lines(tmp_path / "a.safetensors")
    test, run = write_lines(tmp_path / "b.safetensors", seed=1), tmp_path / "new" / "run"
    flags = ["--epochs", 8, "--batch-size", 10, "--out", run]
    done = lacenet("train", network, "--train", data, "--test", test, *flags)
    assert sorted(os.listdir(run)) == [
        "checkpoint.safetensors",
        "metrics.csv",
        "model.safetensors",
        "report.html",
    ]
    metrics = rows_of((run / "metrics.csv").read_text())
    assert [int(row["step"]) for row in metrics] == list(range(7, 57, 7))
    assert float(metrics[-1]["loss"]) < float(metrics[0]["loss"]) / 4

    lines = done.stderr.splitlines()[1:]
    assert len(lines) == 8 and "\r" not in done.stderr
    for line, row in zip(lines, metrics):
        assert f"loss {float(row['loss']):.4f}  error {100 * float(row['error']):.2f}%" in line
        assert re.search(r"samples/s .* multiply-adds/sample .*% of sites active$", line)
    scores = lacenet.json("eval", run / "model.safetensors", test)
    assert scores["accuracy"] == pytest.approx(1 - float(metrics[-1]["test_error"]))
    assert scores["accuracy"] > 0.9


def test_work_and_active_share_are_counted(train, tmp_path):
    sites = [[0, 1, 1], [0, 1, 2], [1, 5, 5]]
    data = write_batch(tmp_path / "few.safetensors", sites, np.ones((3, 1)), [0, 1])
    epoch = train("run", layers=[BODY[0], BODY[-1], HEAD], data=data)["history"][0]
    assert epoch["multiply_adds_per_sample"] == (5 * 8 + 2 * 8 * 2) / 2
    assert epoch["active_share"] == pytest.approx((3 + 2 + 2) / (2 * 144 + 2 + 2))


def test_a_terminal_gets_a_bar(lacenet, tmp_path):
    network = write_network(tmp_path / "net.json", train={"copies": 100_000})
    call = ["train", network, "--train", write_lines(tmp_path / "a"), "--out", tmp_path / "run"]
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(lacenet.command(*call), stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        try:
            while b"\033[K" not in shown:
                shown += os.read(screen, 1000)
        finally:
            process.kill()
    os.close(screen)
    assert re.search(rb"\repoch 1/3 \[#+-+\] +\d+%  loss", shown)


def test_quiet_shows_nothing(lacenet, tmp_path):
    network, data = write_network(tmp_path / "net.json"), write_lines(tmp_path / "a")
    assert not lacenet("train", network, "--train", data, "--out", tmp_path, "--quiet").stderr


def test_the_seed_alone_decides_the_bits(lacenet, tmp_path):
    layers = [{**BODY[0], "dropout": 0.25}, *BODY[1:], {"type": "dropout"}, HEAD]
    network = write_network(tmp_path / "net.json", layers, input={"augment": {"rotate": 10}})
    data, models = write_pictures(tmp_path / "pictures"), []
    for threads, seed in [(1, 5), (3, 5), (1, 6)]:
        flags = ["--threads", threads, "--seed", seed, "--overwrite"]
        lacenet("train", network, "--train", data, "--out", tmp_path, *flags)
        models.append((tmp_path / "model.safetensors").read_bytes())
    assert models[0] == models[1] != models[2]


def test_early_stopping_keeps_the_best_epoch(train, tmp_path):
    noisy = {"data": write_lines(tmp_path / "noisy", wrong=0.6), "validation": 0.25, "lr": 0.05}
    result = train("patient", epochs=200, patience=4, **noisy)
    losses = [epoch["validation_loss"] for epoch in result["history"]]
    assert (result["samples"], result["held_out"]) == (48, 16)
    assert result["best_epoch"] == np.argmin(losses) + 1 == len(losses) - 4
    assert result["validation"]["loss"] == pytest.approx(min(losses))

    train("short", epochs=result["best_epoch"], **noisy)
    np.testing.assert_equal(weights_of(tmp_path / "patient"), weights_of(tmp_path / "short"))


def test_starting_from_the_first_layers_of_a_model(lacenet, train, tmp_path):
    train("donor")
    train("fresh", epochs=0)
    donor, fresh = weights_of(tmp_path / "donor"), weights_of(tmp_path / "fresh")
    start = ["--start-from", tmp_path / "donor" / "model.safetensors"]
    for flags, copied in [([], ("c1", "norm", "c2")), (["--start-layers", 2], ("c1", "norm"))]:
        train("heir", *start, *flags, "--overwrite", epochs=0)
        for name, values in weights_of(tmp_path / "heir").items():
            np.testing.assert_equal(values, (donor if name.startswith(copied) else fresh)[name])

    call = ["train", tmp_path / "net.json", "--train", tmp_path / "lines.safetensors", *start]
    message = lacenet.error(*call, "--out", tmp_path / "wide", "--set", "layers.c2.channels=9")
    assert "donor" in message and "c2" in message


def test_a_model_goes_on_from_its_weights(lacenet, train, tmp_path):
    first = train("first")["history"]
    call = [tmp_path / "first" / "model.safetensors", "--train", tmp_path / "lines.safetensors"]
    second = lacenet.json("train", *call, "--out", tmp_path / "second")["history"]
    assert second[0]["loss"] < first[-1]["loss"] < first[0]["loss"]


def test_index_learning_needs_no_labels(train, tmp_path):
    tensors = read_tensors(write_lines(tmp_path / "lines"))[0]
    data = write_batch(tmp_path / "unlabelled", tensors["coords"], tensors["features"])
    history = train("index", data=data, index_learning=True, epochs=20)["history"]
    assert history[0]["loss"] == pytest.approx(np.log(16), abs=0.3)  # the batch, not all 64
    assert history[-1]["loss"] < history[0]["loss"] / 2
    assert weights_of(tmp_path / "index")["out.weight"].shape == (8, 64)
    train("tuned", "--start-from", tmp_path / "index" / "model.safetensors")
    assert weights_of(tmp_path / "tuned")["out.weight"].shape == (8, 4)


def test_class_weights_suit_classes_that_come_from_the_data(train):
    scores = train("run", class_weights=[1, 1, 0, 1], epochs=10)["train"]
    assert [row[2] for row in scores["confusion"]] == [0] * 4 and scores["accuracy"] == 0.75


def test_input_scaling_is_saved_with_the_model(lacenet, tmp_path):
    network = write_network(tmp_path / "net.json", input={"channel_scale": "max"})
    sites, features = [[0, 1, 1], [1, 2, 2]], [[4, -0.5], [-8, 0.25]]
    data = write_batch(tmp_path / "data", sites, features, [0, 1])
    lacenet("train", network, "--train", data, "--out", tmp_path)
    saved = lacenet.json("info", tmp_path / "model.safetensors")
    assert saved["input"]["channel_scale"] == [0.125, 2]


@pytest.mark.parametrize("precision", ["tf32", "bf16", "fp16"])
def test_lower_precisions_follow_fp32(train, precision):
    exact, rough = (train(name, "--precision", name) for name in ("fp32", precision))
    assert rough["history"][-1]["loss"] == pytest.approx(exact["history"][-1]["loss"], rel=0.1)
