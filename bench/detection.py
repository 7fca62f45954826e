"""Times CenterPoint at nuScenes' settings, with random weights, from points to boxes.

    python bench/detection.py DATA [--device cpu] [--in-torch] [--profile]

DATA holds semantickitti/scan_a.bin and scan_b.bin. With --in-torch the same network runs in PyTorch
on the stand-in for spconv, which may be an earlier release's; that stops before suppression, which
PyTorch lacks.
"""

from __future__ import annotations

import argparse
import copy
import functools
import json
from pathlib import Path
from typing import Any, Callable

import detectors
import numpy as np
import scenes
import torch
from timing import milliseconds

import lacenet

SWEEPS, SWEEP_POINTS = 10, 30000


def sweeps(data: Path) -> np.ndarray:
    """Thinned copies of two scans, as from a car that moves half a metre between them."""
    random, clouds = np.random.default_rng(0), []
    for sweep in range(SWEEPS):
        scan = scenes.read(data / f"semantickitti/scan_{'ab'[sweep * 2 // SWEEPS]}.bin")
        points = np.frombuffer(scan, np.float32).reshape(-1, 4)
        points = points[np.sort(random.choice(len(points), SWEEP_POINTS, replace=False))]
        clouds.append(np.column_stack([points, np.full(SWEEP_POINTS, 0.05 * sweep)]))
        clouds[-1][:, 0] -= 0.5 * (sweep // 5)
    return np.concatenate(clouds).astype(np.float32)


def decode(maps: dict[str, torch.Tensor]) -> torch.Tensor:
    """One head's 500 best boxes that pass the threshold."""
    side = maps["hm"].shape[-1]
    scores, best = maps["hm"].float().sigmoid().flatten().topk(500)
    place = best % side**2
    at = {name: each[0].flatten(1)[:, place].float() for name, each in maps.items()}
    xy = (torch.stack([place % side, place // side]) + at["center"]) * 0.6 - 54
    yaw = at["rot"][1:].atan2(at["rot"][:1])
    return torch.cat([xy, at["center_z"], at["dim"].exp(), yaw, at["vel"]]).T[scores > 0.1]


def in_torch(model: Any, cfg: Any, points: np.ndarray, device: torch.device) -> dict[str, Any]:
    model.to(device)

    @torch.no_grad()
    def run(cloud: torch.Tensor) -> Any:
        voxels = detectors.voxelise(cfg, [cloud.to(device)])
        with torch.autocast("cuda", torch.float16, device.type == "cuda"):
            return torch.cat([decode(maps) for maps in model(*voxels)]).cpu()

    clouds = {"host": torch.from_numpy(points)}
    if device.type == "cuda":
        clouds["gpu"] = clouds["host"].to(device)
    return {f"from_{key}": functools.partial(run, each) for key, each in clouds.items()}


def on_gpu(cloud: lacenet.Points, points: np.ndarray) -> lacenet.Points:
    """Python has no way to say so; a C program sets its views' `on_gpu`."""
    batch, table = cloud._struct(), torch.from_numpy(points).cuda()
    for view in batch.views[: batch.view_count]:
        view.data, view.on_gpu = view.data - points.ctypes.data + table.data_ptr(), True
    vars(moved := copy.copy(cloud)).update(_struct=lambda: batch, table=table)
    return moved


def in_c(model: Any, cfg: Any, points: np.ndarray, device: torch.device) -> dict[str, Any]:
    from lacenet import openpcdet

    precision = "fp16" if device.type == "cuda" else "fp32"
    session = lacenet.Session(openpcdet.export(model, cfg), device=device.type, precision=precision)
    cloud = lacenet.Points(
        points[:, :3], intensity=points[:, 3], arrays={"timestamp": points[:, 4]}
    )
    clouds = {"host": cloud, **({"gpu": on_gpu(cloud, points)} if device.type == "cuda" else {})}
    return {f"from_{key}": functools.partial(session.predict, each) for key, each in clouds.items()}


def print_kernels(run: Callable[[], Any]) -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
    events = [each for each in profile.events() if each.device_type.name == "CUDA"]
    events.sort(key=lambda each: each.time_range.start)
    for each in events:
        start, end = (time - events[0].time_range.start for time in vars(each.time_range).values())
        print(f"{start:7.0f} {end:7.0f} {each.name.replace('lace_cuda::', '')[:130]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--in-torch", action="store_true")
    parser.add_argument("--profile", action="store_true", help="list each kernel's start and end")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    cfg = detectors.configuration("CenterHead", detectors.NUSCENES, 54, 0.075)
    model, points = detectors.Detector(cfg).eval(), sweeps(options.data)
    runs = (in_torch if options.in_torch else in_c)(model, cfg, points, options.device)
    voxels = len(detectors.voxelise(cfg, [torch.from_numpy(points)])[0])
    result: dict[str, Any] = {"points": len(points), "voxels": voxels}
    for name, run in runs.items():
        times = milliseconds(run, options.device, 50 if options.device.type == "cuda" else 3)
        result[name] = {"boxes": len(run()), "ms": times}
    print(json.dumps(result))
    if options.profile:
        print_kernels(runs["from_host"])


if __name__ == "__main__":
    main()
