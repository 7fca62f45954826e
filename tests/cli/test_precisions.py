"""Half precision on a real network. It needs a GPU and real scans."""

import csv
import hashlib

import pytest

STEPS = ["--epochs", 8, "--set", "train.copies=5", "--batch-size", 1]


def losses(lacenet, shared, folder, precision):
    scan = shared / "data/semantickitti/scan_a.bin.xz"
    flags = [*STEPS, "--precision", precision, "--quiet", "--out", folder / precision]
    lacenet("train", "resunet42", "--train", scan, *flags)
    with open(folder / precision / "metrics.csv") as metrics:
        return [float(row["loss"]) for row in csv.DictReader(metrics)]


def test_the_loss_of_resunet42_follows_fp32(lacenet, shared, device, tmp_path):
    if device != "cuda":
        pytest.skip("needs LACENET_DEVICE=cuda")
    exact = losses(lacenet, shared, tmp_path, "fp32")
    assert exact[-1] < exact[0] / 2
    for precision in ("bf16", "fp16"):
        found = losses(lacenet, shared, tmp_path, precision)
        print(precision, "differs by at most", max(abs(a / b - 1) for a, b in zip(found, exact)))
        assert found == pytest.approx(exact, rel=0.002)  # as docs/performance.md says


def test_training_on_sorted_tiles_repeats_bit_for_bit(lacenet, shared, device, tmp_path):
    """A norm's sums go by which block has which tiles."""
    if device != "cuda":
        pytest.skip("needs LACENET_DEVICE=cuda")
    runs = [tmp_path / name for name in ("first", "second")]
    assert losses(lacenet, shared, runs[0], "fp16") == losses(lacenet, shared, runs[1], "fp16")
    first, second = ((run / "fp16/model.safetensors").read_bytes() for run in runs)
    assert hashlib.sha256(first).digest() == hashlib.sha256(second).digest()
