"""Times the stand-in's voxeliser against spconv's on the CPU, and checks that they agree.

Usage: python bench/voxelisers.py SCAN.bin
It prints the least CPU time of a call in milliseconds, at OpenPCDet's settings for three data sets.
"""

from __future__ import annotations

import importlib
import json
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import scenes
import torch

# The voxel, the range, the channels, and the most voxels and points in each.
SETTINGS = {
    "kitti": ([0.05, 0.05, 0.1], [0, -40, -3, 70.4, 40, 1], 4, 40_000, 5),
    "waymo": ([0.1, 0.1, 0.15], [-75.2, -75.2, -2, 75.2, 75.2, 4], 4, 150_000, 5),
    "pillars": ([0.16, 0.16, 4], [0, -39.68, -3, 69.12, 39.68, 1], 4, 40_000, 32),
}


def main(path: str) -> None:
    torch.set_num_threads(1)
    points = torch.tensor(np.frombuffer(scenes.read(Path(path)), np.float32).reshape(-1, 4))
    report: dict[str, dict[str, float]] = {}
    for name, settings in SETTINGS.items():
        results, report[name] = [], {}
        for library in ("lacenet.spconv", "spconv.pytorch"):
            voxeliser = importlib.import_module(f"{library}.utils").PointToVoxel(*settings)
            results.append(voxeliser(points))
            times = timeit.repeat(
                partial(voxeliser, points), timer=time.process_time, number=1, repeat=31
            )
            report[name][library] = round(1000 * min(times), 2)
        assert all(map(torch.equal, *results))
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1])
