"""Help, wrong calls, bad input, and the commands that describe, time and demonstrate."""

import gzip
import lzma
import os
import re
import subprocess

import numpy as np
import pytest
from tensor_files import write_batch
from toys import BODY, HEAD, write_lines, write_network

COMMANDS = ["demo", "train", "eval", "predict", "info", "show", "convert", "bench layer"]
COMMANDS += ["generate"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help(lacenet, command):
    assert f"  {command} " in lacenet("--help").stdout
    done = lacenet(*command.split(), "--help")
    assert done.stdout.startswith(f"usage: lacenet {command}") and not done.stderr
    assert max(map(len, done.stdout.splitlines())) <= 100


def test_version(lacenet):
    assert re.fullmatch(r"lacenet \d+\.\d+\.\d+\n", lacenet("--version").stdout)


def test_no_command_shows_the_overview_as_an_error(lacenet):
    done = lacenet(status=2)
    assert "usage: lacenet COMMAND" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("learn", 'no command "learn"'),
        ("bench", "`layer` or `network`"),
        ("train mnist --out run", "needs --train"),
        ("train mnist --train a --out run --epochs 0", "--epochs takes a whole number from 1"),
        ("train mnist --train a --out run --epochs", "--epochs needs a value"),
        ("train mnist --train a --out run --resume=yes", "takes no value"),
        ("train mnist --train a --out run --set lr", "KEY=VALUE"),
        ("train mnist --train a --out run --start-layers 2", "a model to start from"),
        ("eval model", "needs MODEL DATA"),
        ("eval model data more", 'did not expect "more"'),
        ("eval model data --colour", "no flag --colour"),
        ("eval model data --precision fp8", "fp32|tf32|bf16|fp16"),
        ("predict model data --out answers.txt", ".csv or .safetensors"),
        ("predict model data --json", "--json needs --out"),
        ("show data --out picture.gif", ".png"),
        ("bench layer scan.bin --voxel 0 --channels 4", "positive number"),
    ],
)
def test_a_wrong_call_has_status_2(lacenet, call, words):
    assert words in lacenet.error(*call.split(), status=2)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("layers.c1.kernal=3", ["net.json", "c1", "kernal"]),
        ("layers.c1.type=convolution", ["net.json", "convolution", "max_pool"]),
        ("layers.pool.kernel=13", ["net.json", "pool", "13", "12"]),
        ("train.learning_rate=1", ["net.json", "learning_rate"]),
        ("size=6", ["lines.safetensors", "row", "outside"]),
        ("channels=3", ["lines.safetensors", "1 channel", "takes 3"]),
        ("layers.out.channels=3", ["lines.safetensors", "3 classes"]),
        ("train.patience=2", ["validation"]),
    ],
)
def test_a_network_that_does_not_fit_is_named(lacenet, tmp_path, change, words):
    network, data = (
        write_network(tmp_path / "net.json"),
        write_lines(tmp_path / "lines.safetensors"),
    )
    message = lacenet.error("train", network, "--train", data, "--out", tmp_path, "--set", change)
    assert all(word in message for word in words), message
    assert not (tmp_path / "model.safetensors").exists()


def test_missing_and_damaged_files_are_named(lacenet, tmp_path):
    network, data = (
        write_network(tmp_path / "net.json"),
        write_lines(tmp_path / "lines.safetensors"),
    )
    out = ["--out", tmp_path / "run"]
    assert "pendigits" in lacenet.error("train", "pendigit", "--train", data, *out)
    assert "nowhere" in lacenet.error("train", network, "--train", tmp_path / "nowhere", *out)
    assert "train it first" in lacenet.error("eval", network, data)
    data.write_bytes(data.read_bytes()[:-1])
    assert str(data) in lacenet.error("train", network, "--train", data, *out)
    network.write_text('{"dims": 2,\n "layers": [}')
    assert f"{network}: line 2" in lacenet.error("info", network)
    assert not (tmp_path / "run").exists()


def test_cuda_without_a_gpu(lacenet, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    network, data = (
        write_network(tmp_path / "net.json"),
        write_lines(tmp_path / "lines.safetensors"),
    )
    call = ["train", network, "--train", data, "--out", tmp_path / "run", "--device"]
    assert "no GPU can be used" in lacenet.error(*call, "cuda")
    assert lacenet.json(*call, "auto")["device"] == "cpu"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_a_failure(lacenet):
    with open("/dev/full", "w") as full:
        done = subprocess.run(lacenet.command("info"), stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"standard output" in done.stderr


def test_info_gives_each_layers_field_channels_and_parameters(lacenet, tmp_path):
    network = write_network(tmp_path / "net.json", [*BODY, {**HEAD, "channels": 4}], channels=1)
    result = lacenet.json("info", network)
    assert [(row["size"], row["channels"], row["parameters"]) for row in result["layers"]] == [
        ([12, 12], 8, 80),
        ([12, 12], 8, 16),
        ([6, 6], 8, 0),
        ([6, 6], 8, 584),
        ([1, 1], 8, 0),
        ([1, 1], 4, 36),
    ]
    assert result["parameters"] == 716
    assert re.search(r"^c2 +conv +6x6 +8 +584 ", lacenet("info", network).stdout, re.MULTILINE)


def test_every_recipe_can_be_described(lacenet):
    recipes = lacenet.json("info")["recipes"]
    assert {"pendigits", "mnist", "fashion-mnist", "omniglot", "resunet42"} <= set(recipes)
    for name in recipes:
        assert lacenet.json("info", name)["layers"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_data_are_known_by_content(lacenet, tmp_path, pack):
    data = write_lines(tmp_path / "lines")
    data.write_bytes(pack(data.read_bytes()))
    result = lacenet.json("info", data)
    assert (result["samples"], result["dims"], result["labels"]) == (64, 2, "per sample")


def test_bench_counts_sites_and_pairs(lacenet, tmp_path):
    cube = np.indices((4, 4, 4)).reshape(3, -1).T - 1.5
    np.insert(cube, 3, 0, axis=1).astype("<f4").tofile(tmp_path / "scan.bin")
    flags = ["--voxel", 1, "--channels", 8, "--repeat", 1]
    result = lacenet.json("bench", "layer", tmp_path / "scan.bin", *flags)
    assert (result["sites"], result["pairs"]) == (64, 1000)
    assert min(result[key] for key in ("map_ms", "forward_ms", "forward_backward_ms")) > 0


def test_bench_counts_a_networks_work(lacenet, tmp_path):
    network = write_network(tmp_path / "net.json", [BODY[0], BODY[-1], {**HEAD, "channels": 4}])
    data = write_batch(tmp_path / "pair.safetensors", [[0, 1, 1], [0, 1, 2]], [[1], [1]])
    result = lacenet.json("bench", "network", network, data, "--repeat", 1)
    assert result["multiply_adds"] == 4 * 8 + 8 * 4
    assert min(result["inference_ms"], result["step_ms"]) > 0


def test_generated_halves_repeat_share_nothing_and_are_not_replaced(lacenet, tmp_path):
    for folder in "ab":
        lacenet("generate", "events", tmp_path / folder, "--samples", 8)
    train, test = ((tmp_path / "a" / name).read_text() for name in ("train.csv", "test.csv"))
    assert train == (tmp_path / "b/train.csv").read_text()
    assert len(set(train.splitlines()) & set(test.splitlines())) == 1  # the header
    assert lacenet.json("info", tmp_path / "a/test.csv")["samples"] == 2
    assert "--overwrite" in lacenet.error("generate", "events", tmp_path / "a")
    lacenet("generate", "events", tmp_path / "a", "--samples", 8, "--seed", 1, "--overwrite")
    assert train != (tmp_path / "a/train.csv").read_text()
    assert "the kinds are: events" in lacenet.error("generate", "cats", tmp_path)


def test_the_demo_learns_and_keeps_its_model(lacenet, tmp_path):
    done = lacenet("demo", "--epochs", 1, "--out", tmp_path)
    assert "synthetic" in done.stderr
    assert float(re.search(r"synthetic knots: ([\d.]+)%", done.stdout)[1]) > 35  # chance is 25
    assert lacenet.json("info", tmp_path / "knots.safetensors")["outputs"] == 4
