"""What batchwise dropout of 0.5 on both sides saves a wide linear layer in a training step.

    python bench/dropout.py [--device cuda] [--width 2048] [--batch-sizes 256 1024] [other flags]

A layer's time is what more such layers add to a step, so it covers packing the weights, the forward
pass, both gradients and the update. Other flags go to `lacenet bench network`.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

PROGRAM = Path(os.environ.get("LACENET_BUILD", Path(__file__).parents[1] / "build")) / "lacenet"
INPUTS, CLASSES, WIDE_LAYERS = 16, 10, 3


def step_ms(folder: Path, layers: list[dict[str, object]], flags: list[str]) -> float:
    network = {
        "format": 1,
        "dims": 1,
        "size": [1],
        "channels": INPUTS,
        "input": {"encoder": "table"},
        "layers": [*layers, {"type": "linear", "channels": CLASSES, "activation": "softmax"}],
        "train": {"optimizer": "nag"},
    }
    (folder / "network.json").write_text(json.dumps(network))
    files = [str(folder / "network.json"), str(folder / "events.npz")]
    command = [str(PROGRAM), "bench", "network", *files, "--only", "training", "--json", *flags]
    return float(json.loads(subprocess.check_output(command))["step_ms"])


def layer_ms(folder: Path, width: int, dropout: float, flags: list[str]) -> float:
    layer = {"type": "linear", "channels": width, "activation": "leaky_relu", "dropout": dropout}
    without, deeper = (step_ms(folder, [layer] * count, flags) for count in (1, 1 + WIDE_LAYERS))
    return (deeper - without) / WIDE_LAYERS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[256, 1024])
    arguments, others = parser.parse_known_args()
    print("| width | batch | whole, ms | with dropout, ms | share |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, width = Path(name), arguments.width
        for batch in arguments.batch_sizes:
            events = np.random.default_rng(0).standard_normal((batch, INPUTS), np.float32)
            np.savez(folder / "events.npz", X=events, y=np.arange(batch) % CLASSES)
            flags = ["--device", arguments.device, "--batch-size", str(batch), *others]
            whole, kept = (layer_ms(folder, width, dropout, flags) for dropout in (0.0, 0.5))
            print(f"| {width} | {batch} | {whole:.3g} | {kept:.3g} | {kept / whole:.2f} |")


if __name__ == "__main__":
    main()
