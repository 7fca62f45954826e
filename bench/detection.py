"""Times CenterPoint at nuScenes' settings, with random weights, from points to boxes.

    python bench/detection.py DATA [--device cpu] [--in-torch] [--profile]

DATA holds semantickitti/scan_a.bin and scan_b.bin. With --in-torch the same network runs in PyTorch
on the stand-in for spconv, which may be an earlier release's; that stops before suppression, which
PyTorch lacks.
"""

from __future__ import annotations

import argparse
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


def in_torch(model: Any, cfg: Any, device: torch.device) -> tuple[Any, Any]:
    """What is timed, and what makes its argument of the points. So does `in_c`."""
    model.to(device)

    @torch.no_grad()
    def run(table: torch.Tensor) -> Any:
        voxels = detectors.voxelise(cfg, [table.to(device)])
        with torch.autocast("cuda", torch.float16, device.type == "cuda"):
            return torch.cat([decode(maps) for maps in model(*voxels)]).cpu()

    return run, lambda table: table


def as_cloud(table: torch.Tensor) -> lacenet.Points:
    points = table.cpu().numpy()
    cloud = lacenet.Points(
        points[:, :3], intensity=points[:, 3], arrays={"timestamp": points[:, 4]}
    )
    if table.is_cuda:  # Python has no way to say so; a C program sets its views' `on_gpu`.
        batch = cloud._struct()
        for view in batch.views[: batch.view_count]:
            view.data, view.on_gpu = view.data - points.ctypes.data + table.data_ptr(), True
        vars(cloud).update(_struct=lambda: batch, table=table)
    return cloud


def in_c(model: Any, cfg: Any, device: torch.device) -> tuple[Any, Any]:
    from lacenet import openpcdet

    precision = "fp16" if device.type == "cuda" else "fp32"
    session = lacenet.Session(openpcdet.export(model, cfg), device=device.type, precision=precision)
    return session.predict, as_cloud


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
    model, device = detectors.Detector(cfg).eval(), options.device
    detect, prepare = (in_torch if options.in_torch else in_c)(model, cfg, device)
    points = torch.from_numpy(sweeps(options.data))
    tables = {"host": points}
    if device.type == "cuda":
        tables |= {"pinned": points.pin_memory(), "gpu": points.to(device)}
    result: dict[str, Any] = {"voxels": len(detectors.voxelise(cfg, [points])[0])}
    for name, table in tables.items():
        run = functools.partial(detect, prepare(table))
        times = milliseconds(run, device, 50 if device.type == "cuda" else 3)
        result[f"from_{name}"] = {"boxes": len(run()), "ms": times}
    print(json.dumps(result))
    if options.profile:
        print_kernels(run)


if __name__ == "__main__":
    main()
