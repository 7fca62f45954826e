"""Times ResUNet42 through lacenet.torch: an SGD step on four scans, and inference on the first.

Usage: python bench/torch_step.py SCAN SCAN SCAN SCAN [--device cuda] [--dtype float16]
A scan is a KITTI .bin or an [n, 3] .npy, perhaps under xz. Sorting the sites and building the maps
are timed; reading, voxelising and the upload are not.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import scenes
import torch
from timing import milliseconds
from torch import Tensor, nn

import lacenet.torch as lace

CLASSES = 20


def normed(layer: nn.Module, channels: int, relu: bool = True) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm1d(channels), *[nn.ReLU(inplace=True)] * relu)


def submanifold(inputs: int, outputs: int, relu: bool = True) -> nn.Sequential:
    return normed(lace.Conv(3, inputs, outputs, 3, submanifold=True, bias=False), outputs, relu)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = submanifold(inputs, outputs) + submanifold(outputs, outputs, relu=False)
        self.short: nn.Module = nn.Identity()
        if inputs != outputs:
            self.short = normed(nn.Linear(inputs, outputs, bias=False), outputs, relu=False)

    def forward(self, x: lace.SparseTensor) -> Any:
        return torch.relu_(self.main(x) + self.short(x))


class Up(nn.Module):
    def __init__(self, inputs: int, skipped: int, outputs: int) -> None:
        super().__init__()
        self.conv = lace.ConvTranspose(3, inputs, outputs, 2, 2, bias=False)
        self.norm = normed(nn.Identity(), outputs)[1:]
        self.blocks = nn.Sequential(
            Residual(outputs + skipped, outputs), Residual(outputs, outputs)
        )

    def forward(self, x: lace.SparseTensor, skip: Any) -> Any:
        return self.blocks(torch.cat([self.norm(self.conv(x, to=skip)), skip], dim=1))


class ResUNet42(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        down, up = (32, 32, 64, 128, 256), (256, 256, 128, 96, 96)
        self.stem = submanifold(4, 32) + submanifold(32, 32)
        self.downs = nn.ModuleList(
            nn.Sequential(
                normed(lace.Conv(3, a, a, 2, 2, bias=False), a), Residual(a, b), Residual(b, b)
            )
            for a, b in zip(down, down[1:])
        )
        self.ups = nn.ModuleList(map(Up, up, down[-2::-1], up[1:]))
        self.classes = nn.Linear(up[-1], CLASSES)

    def forward(self, x: lace.SparseTensor) -> Any:
        levels = [self.stem(x)]
        for down in self.downs:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up in self.ups:
            x = up(x, levels.pop())
        return self.classes(x).rows()


def read_sites(paths: list[Path]) -> Tensor:
    """In the order of their coordinates, as the peers were given them."""
    clouds = [scenes.street_points(path) for path in paths]
    return torch.from_numpy(scenes.batch(clouds, scenes.STREET_VOXEL))


class Workload:
    def __init__(self, scans: list[Path], device: torch.device, dtype: torch.dtype) -> None:
        self.coords = read_sites(scans).to(device)
        self.first = int((self.coords[:, 0] == 0).sum())
        self.features = torch.randn(len(self.coords), 4, device=device)
        self.labels = torch.randint(CLASSES, (len(self.coords),), device=device)
        self.network = ResUNet42().to(device)
        self.optimiser = torch.optim.SGD(self.network.parameters(), lr=0.01, momentum=0.9)
        self.autocast = torch.autocast(device.type, dtype, enabled=dtype != torch.float32)
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)

    def step(self) -> float:
        self.optimiser.zero_grad()
        with self.autocast:
            scores = self.network(lace.SparseTensor(self.features, self.coords))
            loss = nn.functional.cross_entropy(scores, self.labels)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return loss.item()

    def infer(self) -> None:
        with torch.no_grad(), self.autocast:
            self.network(lace.SparseTensor(self.features[: self.first], self.coords[: self.first]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--device", default="cuda", type=torch.device)
    parser.add_argument("--dtype", default="float16", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--repeats", default=21, type=int)
    options = parser.parse_args()
    torch.manual_seed(0)
    work = Workload(options.scans, options.device, getattr(torch, options.dtype))
    report: dict[str, object] = {
        "sites": len(work.coords),
        "parameters": sum(parameter.numel() for parameter in work.network.parameters()),
        "first_loss": work.step(),
        "step_ms": milliseconds(work.step, options.device, options.repeats),
        "last_loss": work.step(),
    }
    work.network.eval()
    report["inference_ms"] = milliseconds(work.infer, options.device, options.repeats)
    if options.device.type == "cuda":
        report["peak_mib"] = torch.cuda.max_memory_allocated(options.device) >> 20
    print(json.dumps(report))


if __name__ == "__main__":
    main()
