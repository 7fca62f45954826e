"""Checks that the real ROOT reads networks trained here, and agrees with lacenet.

Run it as: tests/root/with-root tests/root/check.py
With the reference cases in $LACENET_SHARED (by default ../shared), it also has ROOT read each of
those as lacenet writes it back.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from root_reader import Reader, run
from tmva_files import outputs_of, write_table

TOLERANCE = 1e-5
STRATEGY = "TrainingStrategy=LearningRate=3e-3,BatchSize=20,MaxEpochs=3"
IMAGE = "InputLayout=2|4|6:Layout="
VARIABLES = [f"x{i}" for i in range(48)]

OWN_NETWORK = {
    "format": 1,
    "dims": 2,
    "size": [4, 6],
    "input": {"encoder": "table", "channel_scale": "max"},
    "layers": [
        {"type": "conv", "channels": 6, "kernel": [3, 2], "padding": [1, 0], "bias": False},
        {"type": "batch_norm", "activation": "relu"},
        {"type": "linear", "channels": 7, "dropout": 0.3, "activation": "gauss"},
        {"type": "max_pool", "kernel": [2, 3], "stride": 2, "activation": "softsign"},
        {"type": "conv", "channels": 3, "kernel": 2, "activation": "softmax"},
    ],
    "train": {"optimizer": "adam", "lr": 3e-3, "epochs": 3, "batch_size": 20},
}

# A name, the number of classes (0 for two regression targets), and the network.
CASES = [
    ("binary, batch norm after convolution and pool", 2,
     f"{IMAGE}CONV|4|3|3|1|1|1|1|RELU,BNORM,MAXPOOL|2|2|2|2,BNORM,RESHAPE|FLAT,DENSE|8|TANH,BNORM,"
     f"LINEAR:{STRATEGY}"),
    ("binary, normalised line", 2,
     "VarTransform=N:InputLayout=1|1|48:Layout=CONV|3|1|4|1|2|0|1|SYMMRELU,MAXPOOL|1|2|1|2,"
     f"RESHAPE|FLAT,LINEAR:{STRATEGY}"),
    ("binary, line", 2,
     f"InputLayout=1|1|48:Layout=CONV|3|1|5|1|1|0|0|RELU,RESHAPE|FLAT,LINEAR:{STRATEGY}"),
    ("binary, dense with dropout", 2,
     f"VarTransform=N:Layout=SIGMOID|N/2,BNORM,RELU|8,LINEAR:{STRATEGY},DropConfig=0+0+0.3"),
    ("multiclass, strided and folded batch norm", 3,
     f"VarTransform=N:{IMAGE}CONV|5|2|4|2|2|0|1|LINEAR,BNORM,RESHAPE|FLAT,LINEAR:{STRATEGY}"),
    ("multiclass, network file", 3, OWN_NETWORK),
    ("regression, normalised", 0,
     f"VarTransform=N:{IMAGE}CONV|3|3|3|1|1|0|0|TANH,BNORM,RESHAPE|FLAT,LINEAR:{STRATEGY}"),
    ("regression, vector to image", 0,
     f"Layout=TANH|24,RESHAPE|2|3|4,CONV|2|2|2|1|1|0|0|RELU,RESHAPE|FLAT,LINEAR:{STRATEGY}"),
]  # fmt: skip


def agrees(name, found, expected):
    error = np.max(np.abs(found - expected) / np.maximum(1, np.abs(expected)))
    good = found.shape == expected.shape and error <= TOLERANCE
    print(f"{'ok    ' if good else 'FAILED'} {error:8.1e}  {name}", flush=True)
    return good


def check_trained(name, classes, network, folder):
    events = np.random.default_rng(0).normal(2, 1.5, (200, len(VARIABLES))).astype(np.float32)
    if classes:
        answers, header = events[:, :classes].argmax(1), ["label"]
    else:
        # A wide range that crossed zero would measure float32's rounding, not the agreement.
        answers, header = events[:, :2] * (10, 0.5) + (1000, 0), ["target[0]", "target[1]"]
    table = write_table(folder / "t.csv", np.column_stack([events, answers]), VARIABLES + header)
    if isinstance(network, dict):
        (folder / "network.json").write_text(json.dumps(network))
        network = folder / "network.json"
    model, weights = folder / "run/model.safetensors", folder / "net.weights.xml"
    run("lacenet", "train", network, "--train", table, "--out", model.parent, "--threads", 1)
    run("lacenet", "convert", model, weights)
    theirs = Reader(weights).answers(events)
    ours = outputs_of(run("lacenet", "predict", model, table, "--threads", 1), theirs.shape[1])
    assert ours.std(0).min() > 1e-3, f"{name}: the outputs hardly vary"
    return agrees(name, theirs, ours)


def check_written_back(case, folder):
    run("lacenet", "convert", case / "model.weights.xml", folder / "net.weights.xml")
    events, expected = (
        np.loadtxt(case / name, delimiter=",", ndmin=2) for name in ("inputs.csv", "expected.csv")
    )
    found = Reader(folder / "net.weights.xml").answers(events)
    return agrees(f"{case.name}, written back", found, expected)


def main():
    shared = Path(os.environ.get("LACENET_SHARED", Path(__file__).resolve().parents[3] / "shared"))
    checks = [(check_trained, case) for case in CASES]
    for weights in sorted(shared.glob("tmva/*/model.weights.xml")):
        if weights.parent.name not in ("refuse_lstm", "refuse_bdt"):
            checks.append((check_written_back, [weights.parent]))
    results = []
    for check, arguments in checks:
        with tempfile.TemporaryDirectory() as folder:
            results.append(check(*arguments, Path(folder)))
    print(f"{sum(results)} of {len(results)} agree within {TOLERANCE}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
