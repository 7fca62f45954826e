"""Times ResUNet42 in fp16 on the GPU, in lacenet and in the peers that are installed: inference on
one scan, and an SGD step on four with its peak memory.

    python bench/gpu_network.py DATA --out network.json

Coordinates and features start on the GPU, maps are built in every call, and a call is timed until
the GPU is idle. lacenet also voxelises its points and merges them; the peers are given the sites.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable

import resunet_peers
import scenes
import torch
from torch import Tensor

REPEATS, WARM_UPS = 9, 3
SCANS = [
    "semantickitti/scan_a.bin",
    "semantickitti/scan_b.bin",
    "semantickitti-npy/000700_points.npy",
    "semantickitti-npy/000750_points.npy",
]
PEERS = {
    "PyTorch": resunet_peers.PlainConv,
    "spconv": resunet_peers.SpconvConv,
    "spconv-triton": resunet_peers.SpconvTritonConv,
}


def measure_lacenet(program: Path, data: Path) -> dict[str, float]:
    files = [next(data.glob(scan + "*")) for scan in SCANS]
    flags = ["--device", "cuda", "--precision", "fp16", "--repeat", str(REPEATS), "--json"]
    one, four = (
        json.loads(subprocess.check_output([program, "bench", "network", "resunet42", *b, *flags]))
        for b in (files[:1], files)
    )
    return {
        "inference_ms": one["inference_on_device_ms"],
        "step_ms": four["step_on_device_ms"],
        "step_peak_mb": four["step_peak_bytes"] / 1e6,
        "inference_from_host_ms": one["points_to_classes_ms"],
        "step_from_host_ms": four["step_ms"],
    }


def milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(WARM_UPS + REPEATS):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[WARM_UPS:])


def measure_peer(conv: Any, coords: Tensor) -> dict[str, float]:
    network = resunet_peers.ResUNet42(conv).cuda()
    optimiser = torch.optim.SGD(network.parameters(), lr=0.0, momentum=0.9)
    features = torch.randn(len(coords), 4, device="cuda", dtype=torch.float16)
    labels = torch.randint(resunet_peers.CLASSES, (len(coords),), device="cuda")

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.float16):
            # New coordinates each time, or lacenet's stand-in would know their maps.
            logits = network.logits(coords.clone(), features)
            loss = torch.nn.functional.cross_entropy(logits, labels)
        torch.autograd.backward(loss)
        optimiser.step()

    figures = {"step_ms": milliseconds(step)}
    torch.cuda.reset_peak_memory_stats()  # after any tuning
    step()
    figures["step_peak_mb"] = torch.cuda.max_memory_allocated() / 1e6
    first = int((coords[:, 0] == 0).sum())
    network.eval().half()
    with torch.no_grad():
        figures["inference_ms"] = milliseconds(lambda: network(coords[:first], features[:first]))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help=f"the folder that holds {scenes.FILES}")
    parser.add_argument("--out", type=Path, default=Path("network.json"))
    parser.add_argument("--program", type=Path, default=Path("build/lacenet"))
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    options = parser.parse_args()
    street = torch.from_numpy(scenes.load("street", options.data))
    coords = street[street[:, 0] < len(SCANS)].cuda()
    results = {}
    for name in ["lacenet", *options.peers]:
        try:
            if name == "lacenet":
                results[name] = measure_lacenet(options.program, options.data)
            else:
                results[name] = measure_peer(PEERS[name], coords)
        except ImportError as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
            continue
        print(f"{name:14}", *(f"{key} {value:.1f}" for key, value in results[name].items()))
        options.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
