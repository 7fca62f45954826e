"""Times submanifold layers with wide windows or one channel to a group, through lacenet.torch.

    python bench/gpu_windows.py DATA

Times are microseconds of GPU time in fp16 with the map ready, forward / with both gradients.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Callable

import scenes
import torch

from lacenet.torch import Conv, SparseTensor

CALLS, IDLE_CYCLES = 10, 50_000_000
# The kernel's side, channels in and out, and groups.
LAYERS = [(5, 6, 32, 1), (5, 64, 64, 1), (3, 128, 128, 128), (7, 96, 96, 96)]


def microseconds(call: Callable[[], object]) -> float:
    """The calls wait behind an idle kernel, so that the host's time is left out."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    torch.cuda._sleep(IDLE_CYCLES)
    start.record()
    for _ in range(CALLS):
        call()
    end.record()
    end.synchronize()
    return float(1000 * start.elapsed_time(end) / CALLS)


def measure(coords: torch.Tensor, kernel: int, inputs: int, outputs: int, groups: int) -> str:
    layer = Conv(3, inputs, outputs, kernel, submanifold=True, bias=False, groups=groups).cuda()
    features = torch.randn(len(coords), inputs, dtype=torch.float16, device="cuda")
    x = SparseTensor(features, coords)
    x = x.replace(x.features.requires_grad_())
    dy = torch.randn(len(coords), outputs, dtype=torch.float16, device="cuda")

    def train() -> None:
        torch.autograd.grad(layer(x).features, [x.features, layer.weight], dy)

    with torch.autocast("cuda", torch.float16):
        training = microseconds(train)
        with torch.no_grad():
            return f"{microseconds(lambda: layer(x)):.0f} / {training:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds kitti/004139.bin")
    coords = torch.from_numpy(scenes.load("kitti4", parser.parse_args().data)).cuda()
    for kernel, inputs, outputs, groups in LAYERS:
        figures = measure(coords, kernel, inputs, outputs, groups)
        print(f"kernel {kernel}, {inputs} to {outputs} channels in {groups} groups: {figures}")


if __name__ == "__main__":
    main()
