"""Training under mpirun, with all the processes on this machine and its loopback interface."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import test_heads as heads
from tensor_files import read_tensors, write_tensors
from toys import BODY, HEAD, weights_of, write_lines, write_network, write_pictures

pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI's mpirun")

LOOPBACK = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "LSAN_OPTIONS": "detect_leaks=0",  # Open MPI keeps memory of its own
}
SGD = {"optimizer": "sgd", "lr": 0.1, "share_batch_norm": True, "epochs": 2}


def wide(name, **keys):
    return {**BODY[0], "name": name, "channels": 32, **keys}


# Enough weights for several buckets, a norm that runs after a later layer, and each random layer.
EVERYTHING = [
    wide("a", dropout=0.25, activation="prelu"),
    {"name": "pool", "type": "fractional_max_pool", "ratio": 1.5},
    wide("b"),
    {"name": "norm", "type": "batch_norm"},
    wide("shortcut", inputs=["pool"]),
    {"type": "add", "inputs": ["norm", "shortcut"], "activation": "tanh"},
    {"type": "dropout", "rate": 0.2},
    wide("c"),
    {"type": "global_pool"},
    HEAD,
]


def launch(*commands):
    """Starts a process for each command."""
    words = ["mpirun", "--oversubscribe", "--bind-to", "none"]
    for command in commands:
        words += ["-n", "1", *command, ":"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(words[:-1], env={**os.environ, **LOOPBACK}, text=True, **pipes)


def finish(job):
    try:
        return job.communicate(timeout=120)
    finally:
        job.terminate()


def together(lacenet, processes, *arguments):
    job = launch(*[lacenet.command("train", *arguments, "--json")] * processes)
    output, errors = finish(job)
    assert job.returncode == 0, errors
    return json.loads(output), errors


def failure(job):
    errors = finish(job)[1]
    assert job.returncode != 0
    return [line for line in errors.splitlines() if line.startswith("lacenet: error:")]


@pytest.mark.parametrize("case", ["pictures", "ground", "rows", "index", "one_process"])
def test_equals_one_process_with_the_whole_batch(lacenet, tmp_path, device, case):
    """Ten steps. Each epoch's last batch is uneven; of three processes, one then has no sample."""
    processes = {"rows": 3, "one_process": 1}.get(case, 2)
    network, data = tmp_path / "net.json", tmp_path / "data"
    if case == "pictures":
        write_pictures(data, 13)
        settings = {**SGD, "validation": 0.02, "rescale": 2}
        write_network(network, EVERYTHING, train=settings, input={"augment": {"rotate": 20}})
    elif case == "rows":
        write_lines(data, 50, per_row=True, wrong=0.3)
        settings = {**SGD, "class_weights": [1, 2, 0, 4], "accumulate": 2, "clip": 0.5}
        write_network(network, [*BODY[:2], HEAD], train=settings)
    else:
        write_lines(data, 49)
        settings = {**SGD, "index_learning": case == "index"}
        write_network(network, train=settings, background="zero" if case == "index" else "ground")
    call = [network, "--train", data, *([] if case == "index" else ["--test", data])]

    alone = lacenet.json("train", *call, "--batch-size", 12, "--out", tmp_path / "alone")
    flags = ["--batch-size", 12 // processes, "--out", tmp_path / "team"]
    team, errors = together(lacenet, processes, *call, *flags)
    assert (team["processes"], team["step"], alone["step"]) == (processes, 10, 10)
    assert errors.count("epoch 2/2") == 1
    if processes == 1:
        if "libnccl.so.2: cannot open" in errors:
            pytest.skip("needs NCCL")
        assert team["exchange"] == ("nccl" if device == "cuda" else "mpi")
    for name, expected in weights_of(tmp_path / "alone").items():
        np.testing.assert_allclose(weights_of(tmp_path / "team")[name], expected, 0, 1e-5)
    for found, expected in zip(team["history"], alone["history"]):
        for key in (key for key in expected if key.endswith(("loss", "error"))):
            assert found[key] == pytest.approx(expected[key], rel=1e-4)


def process_of_rank(job, rank):
    for task in Path(f"/proc/{job.pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            if f"OMPI_COMM_WORLD_RANK={rank}\0" in Path(f"/proc/{child}/environ").read_text():
                return int(child)
    raise AssertionError(f"rank {rank} is not running")


def test_a_job_that_loses_a_rank_resumes_to_the_same_bits(lacenet, tmp_path):
    network = write_network(tmp_path / "net.json", train={"validation": 0.1, "copies": 4})
    call = [network, "--train", write_lines(tmp_path / "data"), "--resume", "--out"]
    for number in (signal.SIGTERM, signal.SIGKILL):
        # Longer than it will be, so that the signal cannot come too late.
        job = launch(*[lacenet.command("train", *call, tmp_path / "run", "--epochs", 10**6)] * 2)
        while not job.stderr.readline().startswith("epoch") and job.poll() is None:
            pass
        os.kill(process_of_rank(job, 1), number)
        messages = failure(job)
        if number == signal.SIGTERM:
            assert len(messages) == 1 and "give --resume" in messages[0]

    assert '"processes"' in lacenet.error("train", *call, tmp_path / "run")
    epochs = len((tmp_path / "run" / "metrics.csv").read_text().splitlines()) + 1
    for run in ("run", "calm"):
        together(lacenet, 2, *call, tmp_path / run, "--epochs", epochs)
    np.testing.assert_equal(weights_of(tmp_path / "run"), weights_of(tmp_path / "calm"))


def test_only_the_first_rank_needs_the_folder(lacenet, tmp_path):
    call = [
        "train",
        write_network(tmp_path / "net.json"),
        "--train",
        write_lines(tmp_path / "data"),
    ]
    for epochs in (1, 2):
        flags = ["--resume", "--epochs", epochs, "--out"]
        job = launch(*(lacenet.command(*call, *flags, tmp_path / run) for run in ("a", "b")))
        errors = finish(job)[1]
        assert job.returncode == 0, errors
    assert "resuming after step 2" in errors and not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    ("name", "words"), [("missing", "missing"), ("fewer", "differs from rank 0 in its training")]
)
def test_a_rank_that_fails_ends_the_job(lacenet, tmp_path, name, words):
    write_lines(tmp_path / "data"), write_lines(tmp_path / "fewer", 60)
    call = ["train", write_network(tmp_path / "net.json"), "--out", tmp_path / "run", "--train"]
    messages = failure(launch(*(lacenet.command(*call, tmp_path / n) for n in ("data", name))))
    assert any("rank 1 of 2: " in message and words in message for message in messages)


def test_a_divergence_on_one_rank_stops_all(lacenet, tmp_path):
    tensors = read_tensors(write_lines(tmp_path / "data"))[0]
    features = np.where(tensors["coords"][:, :1] == 41, np.float32(3e38), tensors["features"])
    data = write_tensors(tmp_path / "data", {**tensors, "features": features})
    call = ["train", write_network(tmp_path / "net.json"), "--train", data, "--out", tmp_path]
    (message,) = failure(launch(*[lacenet.command(*call)] * 3))
    assert "last good weights" in message
    assert all(np.isfinite(values).all() for values in weights_of(tmp_path).values())


def test_each_process_has_its_part_of_every_named_array(lacenet, tmp_path):
    """The last batch has one sample, so the second process has none."""
    data = heads.write_csv(tmp_path / "hits.csv", heads.hits(13))
    call = [heads.network(train=SGD), "--train", data, "--test", data]
    alone = lacenet.json("train", *call, "--batch-size", 4, "--out", tmp_path / "alone")
    team = together(lacenet, 2, *call, "--batch-size", 2, "--out", tmp_path / "team")[0]
    for key, value in alone["history"][-1].items():
        if "loss" in key or "error" in key:
            assert team["history"][-1][key] == pytest.approx(value, abs=1e-4), key
