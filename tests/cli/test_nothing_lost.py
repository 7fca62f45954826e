"""Runs that are killed, starved of disk or diverge, and files that are damaged or old."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from tensor_files import read_tensors, write_tensors
from toys import (
    BODY,
    HEAD,
    outputs_of,
    rows_of,
    weights_of,
    write_lines,
    write_network,
    write_pictures,
)

FORMAT_1 = Path(__file__).parents[1] / "data" / "format1"
FOR_EVER = ["--epochs", 10**6]


@pytest.fixture
def call(tmp_path):
    """The words that train the toy network; the folder's name comes next."""
    network, data = write_network(tmp_path / "net.json"), write_lines(tmp_path / "lines")
    return ["train", network, "--train", data, "--out"]


def start(lacenet, *words):
    """Gives the process once it has begun to train."""
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    process = subprocess.Popen(lacenet.command(*words), text=True, **pipes)
    process.first_line = process.stderr.readline()
    return process


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_same_run(first, second):
    assert sorted(os.listdir(first)) == sorted(os.listdir(second))
    assert contents(first)["model.safetensors"] == contents(second)["model.safetensors"]
    rows = [rows_of((run / "metrics.csv").read_text()) for run in (first, second)]
    for one, other in zip(*rows):
        for key in set(one) - {"seconds", "samples_per_second"}:
            assert float(one[key] or 0) == pytest.approx(float(other[key] or 0)), key
    assert len(rows[0]) == len(rows[1])


def test_killed_at_any_moment_it_resumes_to_the_same_bits(lacenet, tmp_path):
    """Epochs are so short that much of the time goes on writing checkpoints."""
    layers = [{**BODY[0], "dropout": 0.25}, *BODY[1:], {"type": "dropout"}, HEAD]
    settings = {"schedule": "exponential", "accumulate": 3, "rescale": 1}
    settings |= {"validation": 0.2, "patience": 10**6}
    augment = {"augment": {"rotate": 20}}
    network = write_network(tmp_path / "net.json", layers, train=settings, input=augment)
    call = ["train", network, "--train", write_pictures(tmp_path / "data"), "--resume", "--out"]
    moments = random.Random(0)

    def kill_after_an_epoch(*flags):
        with start(lacenet, *call, tmp_path / "run", *flags) as process:
            process.stderr.readline()
            time.sleep(moments.uniform(0, 0.004))
            process.kill()
        return "resuming" in process.first_line

    assert [kill_after_an_epoch(*FOR_EVER) for _ in range(5)] == [False] + 4 * [True]
    epochs = ["--epochs", (tmp_path / "run" / "metrics.csv").read_text().count("\n") + 2]
    for _ in range(3):
        kill_after_an_epoch(*epochs)
    for run in ("run", "calm"):
        lacenet(*call, tmp_path / run, *epochs)
    assert_same_run(tmp_path / "run", tmp_path / "calm")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_saves_the_place_within_an_epoch(lacenet, call, tmp_path, number):
    flags, steps_per_epoch, step = ["--set", "train.copies=100", "--resume"], 400, 0
    while step % steps_per_epoch == 0:
        with start(lacenet, *call, tmp_path / "run", *flags, *FOR_EVER) as process:
            time.sleep(0.01)
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.25)  # it looks for a signal five times a second, and after each epoch
            process.send_signal(number)
            process.send_signal(signal.SIGCONT)
            message = process.stderr.read()
        assert process.returncode == 1 and "give --resume" in message
        step = int(message.split("after step ")[1].split(";")[0])

    flags += ["--epochs", step // steps_per_epoch + 1]
    assert f"resuming after step {step}\n" in lacenet(*call, tmp_path / "run", *flags).stderr
    lacenet(*call, tmp_path / "calm", *flags)
    assert_same_run(tmp_path / "run", tmp_path / "calm")


def test_a_finished_run_is_left_alone_or_made_longer(lacenet, call, tmp_path):
    run = tmp_path / "run"
    result, before = lacenet.json(*call, run, "--resume"), contents(run)
    assert lacenet.json(*call, run, "--resume") == result
    assert "--overwrite" in lacenet.error(*call, run)
    assert '"lr"' in lacenet.error(*call, run, "--resume", "--set", "train.lr=1")
    assert '"seed"' in lacenet.error(*call, run, "--resume", "--seed", 1)
    assert contents(run) == before

    lacenet(*call, run, "--resume", "--epochs", 5)
    lacenet(*call, tmp_path / "long", "--epochs", 5)
    assert_same_run(run, tmp_path / "long")
    lacenet(*call, run, "--overwrite")
    assert contents(run)["model.safetensors"] == before["model.safetensors"]

    (run / "checkpoint.safetensors").unlink()
    assert "no checkpoint" in lacenet.error(*call, run, "--resume")


def test_predictions_never_replace_what_they_are_made_from(lacenet, tmp_path):
    files = [shutil.copy(FORMAT_1 / f"{name}.safetensors", tmp_path) for name in ("model", "data")]
    before = contents(tmp_path)
    for file in files:
        assert "being read" in lacenet.error("predict", *files, "--out", file, status=2)
    assert contents(tmp_path) == before


def test_a_picture_never_replaces_the_image_it_shows(lacenet, tmp_path):
    write_pictures(tmp_path, each=1)
    image = next(tmp_path.rglob("*.png"))
    before = image.read_bytes()
    assert "is being read" in lacenet.error("show", image, "--out", image, status=2)
    assert image.read_bytes() == before


def test_a_replaced_file_keeps_its_permissions(lacenet, tmp_path):
    out = tmp_path / "private.csv"
    out.touch(0o600)
    files = [FORMAT_1 / "model.safetensors", FORMAT_1 / "data.safetensors"]
    result = lacenet.json("predict", *files, "--out", out)
    assert result["rows"] == len(rows_of(out.read_text())) > 0
    assert out.stat().st_mode & 0o777 == 0o600


def test_two_runs_cannot_share_a_folder(lacenet, call, tmp_path):
    with start(lacenet, *call, tmp_path / "run", *FOR_EVER) as process:
        try:
            assert "another run" in lacenet.error(*call, tmp_path / "run", "--overwrite")
        finally:
            process.kill()


def test_an_unwritable_folder_is_found_before_training(lacenet, call, tmp_path):
    (tmp_path / "locked").mkdir(0o500)
    for folder in [tmp_path / "lines" / "run", *([tmp_path / "locked"] if os.geteuid() else [])]:
        done = lacenet(*call, folder, status=1)
        assert len(done.stderr.splitlines()) == 1 and folder.parent.name in done.stderr


def test_a_full_disk_keeps_the_last_checkpoint(lacenet, call, tmp_path):
    """A limit on the size of files stands in for the disk."""
    run, limit = tmp_path / "run", (resource.RLIMIT_FSIZE, (4000, 4000))
    with start(lacenet, *call, run, *FOR_EVER) as process:
        process.stderr.readline()
        resource.prlimit(process.pid, *limit)
        message = process.stderr.readlines()[-1]
    assert process.returncode == 1 and "cannot write: File too large" in message
    before = contents(run)
    assert sorted(before) == ["checkpoint.safetensors", "metrics.csv"]

    done = lacenet(*call, run, "--resume", status=1, preexec_fn=lambda: resource.setrlimit(*limit))
    assert "training" not in done.stderr and contents(run) == before

    epochs = ["--epochs", before["metrics.csv"].count(b"\n") + 1]
    lacenet(*call, run, "--resume", *epochs)
    lacenet(*call, tmp_path / "calm", *epochs)
    assert_same_run(run, tmp_path / "calm")


def test_a_disk_too_small_is_found_before_training(lacenet, call, tmp_path):
    """It holds one checkpoint, but not the next beside it."""
    (tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=20k none "$0" && "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path / "disk"]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("needs to mount a file system of its own")
    words = [*on_small_disk, *lacenet.command(*call, tmp_path / "disk")]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 1 and "MB free" in done.stderr and "training" not in done.stderr


def test_bad_data_stop_the_run_and_are_named(lacenet, call, tmp_path):
    tensors = read_tensors(tmp_path / "lines")[0]
    features = np.where(tensors["coords"][:, :1] == 41, np.float32("inf"), tensors["features"])
    write_tensors(tmp_path / "lines", {**tensors, "features": features})
    message = lacenet.error(*call, tmp_path / "run", "--batch-size", 2)
    assert f"lines: row {np.isinf(features).argmax()} " in message and "not finite" in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("batch_size", [16, 64])
def test_a_rate_too_high_keeps_weights_that_work(lacenet, call, tmp_path, batch_size):
    layers = [*BODY[:1], *BODY[3:], {**HEAD, "activation": "identity"}]
    settings = {"optimizer": "sgd", "lr": 3, "epochs": 100, "batch_size": batch_size}
    write_network(tmp_path / "net.json", layers, train=settings)
    message = lacenet.error(*call, tmp_path / "run")
    assert ("no longer finite" in message or "exploded" in message) and "step" in message
    answers = lacenet("predict", tmp_path / "run" / "model.safetensors", tmp_path / "lines").stdout
    assert np.isfinite(outputs_of(answers, 4)).all()


def test_the_first_layer_affected_is_named(lacenet, call, tmp_path):
    lacenet(*call, tmp_path / "first")
    tensors, metadata = read_tensors(tmp_path / "first" / "model.safetensors")
    tensors["c2.weight"] = np.full_like(tensors["c2.weight"], 3e38)
    model = write_tensors(tmp_path / "huge", tensors, {"network": metadata["network"]})
    message = lacenet.error("train", model, *call[2:], tmp_path / "run")
    assert 'step 1: the loss is no longer finite, from layer "c2" on' in message


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoint.safetensors"])
def test_a_flipped_bit_is_found(lacenet, call, tmp_path, name):
    run = tmp_path / "run"
    lacenet(*call, run)
    whole = contents(run)[name]
    use = ["info", run / name] if name.startswith("model") else [*call, run, "--resume"]
    for place in (whole.index(b"0.02") + 3, len(whole) - 2000, len(whole) - 1):
        (run / name).write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert f"{name}: it is damaged" in lacenet.error(*use)


def test_files_of_format_1_still_work(lacenet, tmp_path):
    """Never make these files again: they stand for those that users have."""
    data, expected = (
        FORMAT_1 / "data.safetensors",
        read_tensors(FORMAT_1 / "expected.safetensors")[0],
    )
    answers = outputs_of(lacenet("predict", FORMAT_1 / "model.safetensors", data).stdout, 4)
    np.testing.assert_allclose(answers, expected.pop("output"), atol=1e-5)

    shutil.copy(FORMAT_1 / "checkpoint.safetensors", tmp_path)
    flags = ["--train", data, "--out", tmp_path, "--resume", "--epochs", 3]
    assert "resuming after step 4" in lacenet("train", FORMAT_1 / "network.json", *flags).stderr
    for name, values in weights_of(tmp_path).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-4)
