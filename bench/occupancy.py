"""Time against occupancy for a 3 x 3 convolution of 64 channels on 128 x 128, beside PyTorch.

    bench/occupancy.py measure --device cpu --out cpu.json
    bench/occupancy.py measure --device cuda --out cuda.json
    bench/occupancy.py plot cpu.json cuda.json --out occupancy.png

The layer has padding 1 and the ground background, so its sparse and dense results are the same.
Each side starts with its input on the device and leaves its output there. lacenet's time to take
in a batch (upload, sort, kernel map) is saved as prepare_ms. PyTorch gets its better layout.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

PROJECT = Path(__file__).resolve().parents[1]
SIDE, CHANNELS, ROUNDS, GPU_CALLS = 128, 64, 7, 10
OCCUPANCIES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75)
SAMPLES = {"cpu": 4, "cuda": 32}
PRECISIONS = {"cpu": ["fp32"], "cuda": ["fp32", "tf32", "fp16"]}


def draw_strokes(random: np.random.Generator) -> np.ndarray:
    """Masks of curved tracks one site wide, at each occupancy and then full."""
    strokes, steps = 1500, 96
    turns = random.normal(0, 0.03, (strokes, 1)) + random.normal(0, 0.05, (strokes, steps))
    angles = random.uniform(0, 2 * np.pi, (strokes, 1)) + turns.cumsum(1)
    moves = np.stack([np.sin(angles), np.cos(angles)], 2)
    points = (random.uniform(0, SIDE, (strokes, 1, 2)) + moves.cumsum(1)).reshape(-1, 2)
    points = points[((points >= 0) & (points < SIDE)).all(1)].astype(int)
    sites, first_visit = np.unique(points[:, 0] * SIDE + points[:, 1], return_index=True)
    in_order = sites[first_visit.argsort()]
    masks = np.zeros((len(OCCUPANCIES) + 1, SIDE * SIDE), np.uint8)
    for mask, occupancy in zip(masks, OCCUPANCIES):
        mask[in_order[: round(occupancy * SIDE * SIDE)]] = 1
    masks[-1] = 1
    return masks.reshape(-1, SIDE, SIDE)


def time_lacenet(device: str, threads: int) -> list[dict[str, Any]]:
    sys.path.insert(0, str(PROJECT / "tests/cli"))
    from tensor_files import write_tensors

    random = np.random.default_rng(0)
    masks = np.stack([draw_strokes(random) for _ in range(SAMPLES[device])], 1)
    driver = Path(os.environ.get("LACENET_BUILD", PROJECT / "build")) / "bench_occupancy"
    with tempfile.TemporaryDirectory() as folder:
        path = write_tensors(Path(folder) / "masks.safetensors", {"masks": masks})
        command = [driver, path, str(CHANNELS), device, str(threads), *PRECISIONS[device]]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def time_torch(device: str, threads: int, precision: str) -> float:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    dtype = torch.float16 if precision == "fp16" else torch.float32
    calls = GPU_CALLS if device == "cuda" else 1
    medians = []
    for layout in (torch.contiguous_format, torch.channels_last):
        layer = torch.nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1, device=device, dtype=dtype)
        layer.weight.data = layer.weight.data.contiguous(memory_format=layout)
        x = torch.empty(SAMPLES[device], CHANNELS, SIDE, SIDE, device=device, dtype=dtype)
        x = x.uniform_(-1, 1).contiguous(memory_format=layout)
        rounds = []
        for _ in range(1 + ROUNDS):
            start = time.perf_counter()
            for _ in range(calls):
                layer(x)
            if device == "cuda":
                torch.cuda.synchronize()
            rounds.append((time.perf_counter() - start) * 1e3 / calls)
        medians.append(statistics.median(rounds[1:]))
    return min(medians)


def hardware(device: str) -> str:
    import torch

    if device == "cuda":
        return torch.cuda.get_device_name()
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def measure(arguments: argparse.Namespace) -> None:
    device, threads = arguments.device, arguments.threads
    ours = time_lacenet(device, threads)
    panels = []
    for precision in PRECISIONS[device]:
        *sparse, dense = (row for row in ours if row["precision"] == precision)
        peer = time_torch(device, threads, precision)
        panels.append({"precision": precision, "sparse": sparse, "dense": dense, "peer_ms": peer})
        at_five = sparse[OCCUPANCIES.index(0.05)]
        print(
            f"{precision}: PyTorch {peer:.3f} ms; lacenet dense {dense['ms']:.3f} "
            f"({dense['ms'] / peer:.2f} of it), at 5% {at_five['ms']:.3f} "
            f"({at_five['ms'] / peer:.2f}) and {at_five['prepare_ms']:.3f} to prepare"
        )
    result = {"device": device, "hardware": hardware(device), "threads": threads}
    result.update(samples=SAMPLES[device], panels=panels)
    arguments.out.write_text(json.dumps(result, indent=1) + "\n")


def plot(arguments: argparse.Namespace) -> None:
    import matplotlib.pyplot as plt

    results = [json.loads(path.read_text()) for path in arguments.results]
    panels = [(result, panel) for result in results for panel in result["panels"]]
    figure, grid = plt.subplots(1, len(panels), figsize=(3.8 * len(panels), 3.6), squeeze=False)
    for axes, (result, panel) in zip(grid[0], panels):
        on_cpu = result["device"] == "cpu"
        percent = [100 * row["occupancy"] for row in panel["sparse"]]
        axes.loglog(percent, [row["ms"] for row in panel["sparse"]], "o-", label="lacenet, sparse")
        if on_cpu:  # on a GPU, preparing is mostly the upload, which the others are spared
            totals = [row["ms"] + row["prepare_ms"] for row in panel["sparse"]]
            axes.loglog(percent, totals, ":", color="C0", label="with sorting and map")
        axes.axhline(panel["dense"]["ms"], color="C1", label="lacenet, dense")
        axes.axhline(panel["peer_ms"], color="k", ls="--", label="PyTorch" if on_cpu else "cuDNN")
        detail = f"{result['threads']} thread(s), " if on_cpu else ""
        axes.set_title(f"{result['hardware']}\n{detail}{panel['precision']}", fontsize=9)
        axes.set(xlabel="active input sites (%)", ylabel=f"ms for {result['samples']} images")
        axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
        axes.legend(fontsize=8, loc="lower right")
    figure.tight_layout()
    figure.savefig(arguments.out, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    measuring = commands.add_parser("measure")
    measuring.add_argument("--device", choices=list(SAMPLES), default="cpu")
    measuring.add_argument("--threads", type=int, default=2)
    plotting = commands.add_parser("plot")
    plotting.add_argument("results", type=Path, nargs="+")
    for command, action in ((measuring, measure), (plotting, plot)):
        command.add_argument("--out", type=Path, required=True)
        command.set_defaults(action=action)
    arguments = parser.parse_args()
    arguments.action(arguments)


if __name__ == "__main__":
    main()
