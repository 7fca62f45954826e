"""Times PT-v3 on one scan: as a model file, and in PyTorch with its fused attention.

Usage: python bench/point_transformer.py SCAN [--device cpu] [--precision fp32] [--repeats 3]
Both go from voxels on the host to classes there, and build their maps and orders in each call. The
weights are random. PyTorch's module has the same precision, and the stand-in's convolutions.
"""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path
from typing import Any, Callable

import numpy as np
import scenes
import torch
from point_models import PointTransformerV3
from timing import milliseconds

import lacenet
import lacenet.pointcept

TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
EXAMPLE_POINTS = 1500


def read_scan(path: Path) -> dict[str, torch.Tensor]:
    """The first point of each voxel."""
    points = np.frombuffer(scenes.read(path), np.float32).reshape(-1, 4)
    voxels = np.floor(points[:, :3] / scenes.STREET_VOXEL).astype(np.int32)
    sites, first = np.unique(voxels - voxels.min(0), axis=0, return_index=True)
    return {"feat": torch.tensor(points[first]), "grid_coord": torch.tensor(sites)}


def timed(work: Callable[[], object], device: torch.device, repeats: int) -> dict[str, float]:
    if device.type == "cuda":
        return milliseconds(work, device, repeats)
    times = []
    for _ in range(repeats):
        wall, processor = time.perf_counter(), time.process_time()
        work()
        times.append((time.process_time() - processor, time.perf_counter() - wall))
    return {"cpu time": round(1000 * min(times)[0]), "wall": round(1000 * min(times)[1])}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", default="fp16", choices=TYPES)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    device, dtype = torch.device(options.device), TYPES[options.precision]
    torch.manual_seed(0)
    scan, module = read_scan(options.scan), PointTransformerV3().eval()
    model = lacenet.pointcept.export(module, {k: v[:EXAMPLE_POINTS] for k, v in scan.items()})
    session = lacenet.Session(
        model, device=options.device, precision=options.precision, threads=torch.get_num_threads()
    )
    module.to(device, dtype)
    batch = lacenet.Batch(scan["feat"].numpy(), np.pad(scan["grid_coord"], ((0, 0), (1, 0))))
    classes: dict[str, Any] = {}

    def ours() -> None:
        classes["lacenet"] = session.classify(batch)

    def theirs() -> None:
        given = {
            "feat": scan["feat"].to(device, dtype),
            "grid_coord": scan["grid_coord"].to(device),
        }
        classes["pytorch"] = module(given).argmax(1).cpu().numpy()

    figures = {
        "sites": len(scan["feat"]),
        "lacenet": timed(ours, device, options.repeats),
        "pytorch": timed(theirs, device, options.repeats),
        "same class": float(np.mean(classes["lacenet"] == classes["pytorch"])),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
