"""Times work in PyTorch."""

from __future__ import annotations

import statistics
import time
from typing import Callable

import torch


def milliseconds(
    work: Callable[[], object], device: torch.device, repeats: int
) -> dict[str, float]:
    """Each call starts on an idle device, and is timed until the device is idle again."""
    times = []
    for _ in range(repeats + 3):
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(round(1000 * (time.perf_counter() - start), 2))
    return {"median": statistics.median(times[3:]), "least": min(times[3:]), "most": max(times[3:])}
