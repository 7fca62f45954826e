"""Times MinkUNet34C on the two stand-ins and on MinkowskiEngine itself, taking turns.

Usage: python bench/minkowski_unet.py SCAN... [--libraries minkowski spconv real] [--device cpu]
Inference is on the first scan, and the SGD step on all. Building the maps is timed. On the CPU the
figures are the process's CPU time, and on a GPU the wall's. `real` must be importable.
"""

from __future__ import annotations

import argparse
import importlib
import json
import statistics
import time
from pathlib import Path
from typing import Any, Callable

import scenes
import spconv_programs
import torch
from spconv_programs import CHANNELS, CLASSES
from torch import Tensor, nn

MODULES = {"minkowski": "lacenet.minkowski", "spconv": "lacenet.spconv", "real": "MinkowskiEngine"}


class UNet(nn.Module):
    def __init__(self, ME: Any) -> None:
        super().__init__()
        self.cat = ME.cat
        block = importlib.import_module(f"{ME.__name__}.modules.resnet_block").BasicBlock

        def normed(layer: Any, inputs: int, outputs: int, *window: int) -> list[nn.Module]:
            return [layer(inputs, outputs, *window, dimension=3), ME.MinkowskiBatchNorm(outputs)]

        def unit(*arguments: Any) -> nn.Module:
            return nn.Sequential(*normed(*arguments), ME.MinkowskiReLU(inplace=True))

        def stage(inputs: int, outputs: int, blocks: int) -> list[nn.Module]:
            mix = normed(ME.MinkowskiConvolution, inputs, outputs, 1)
            short = None if inputs == outputs else nn.Sequential(*mix)
            rest = [block(outputs, outputs, dimension=3) for _ in range(blocks - 1)]
            return [block(inputs, outputs, downsample=short, dimension=3), *rest]

        down, up = (32, 32, 64, 128, 256), (96, 96, 128, 256, 256)  # by level
        self.stem = unit(ME.MinkowskiConvolution, CHANNELS, down[0], 5)
        self.downs, self.ups, self.merges = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, blocks in enumerate((2, 3, 4, 6)):
            halve = unit(ME.MinkowskiConvolution, down[level], down[level], 2, 2)
            self.downs.append(nn.Sequential(halve, *stage(down[level], down[level + 1], blocks)))
            double = unit(ME.MinkowskiConvolutionTranspose, up[level + 1], up[level], 2, 2)
            self.ups.insert(0, double)
            self.merges.insert(0, nn.Sequential(*stage(up[level] + down[level], up[level], 2)))
        self.classes = ME.MinkowskiConvolution(up[0], CLASSES, 1, bias=True, dimension=3)

    def forward(self, x: Any) -> Any:
        levels = [self.stem(x)]
        for down in self.downs:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up, merge in zip(self.ups, self.merges):
            x = merge(self.cat(up(x), levels.pop()))
        return self.classes(x)


def tasks(name: str, clouds: list[Any], options: Any) -> dict[str, Callable[[], object]]:
    library, device = importlib.import_module(MODULES[name]), options.device
    dtype = getattr(torch, options.dtype)
    indices, shape = spconv_programs.voxelise(clouds, "unet")
    indices, features = indices.to(device), torch.randn(len(indices), CHANNELS, device=device)
    labels = torch.randint(CLASSES, (len(indices),), device=device)
    first = int((indices[:, 0] == 0).sum())
    make = spconv_programs.UNet if name == "spconv" else UNet
    training, frozen = make(library).to(device), make(library).to(device, dtype).eval()
    optimiser = torch.optim.SGD(training.parameters(), lr=0.01, momentum=0.9)
    given = features[:first].to(dtype)

    def run(network: nn.Module, rows: Tensor, samples: int) -> Any:
        coords = indices[: len(rows)].clone()
        if name == "spconv":
            return network(library.SparseConvTensor(rows, coords, shape, samples)).features
        return network(library.SparseTensor(rows, coords)).features

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            loss = nn.functional.cross_entropy(run(training, features, len(clouds)), labels)
        loss.backward()
        optimiser.step()

    return {"inference_ms": torch.no_grad()(lambda: run(frozen, given, 1)), "step_ms": step}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--libraries", nargs="+", choices=MODULES, default=["minkowski", "spconv"])
    parser.add_argument("--device", default="cuda", type=torch.device)
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--repeats", default=21, type=int)
    parser.add_argument("--every", default=1, type=int, help="keeps one point in so many")
    options = parser.parse_args()
    clouds = [scenes.street_points(path)[:: options.every] for path in options.scans]
    on_gpu = options.device.type == "cuda"
    clock = time.perf_counter if on_gpu else time.process_time
    work = {name: tasks(name, clouds, options) for name in options.libraries}
    report: dict[str, Any] = {"sites": len(spconv_programs.voxelise(clouds, "unet")[0])}
    for task in ("inference_ms", "step_ms"):
        times: dict[str, list[float]] = {name: [] for name in work}
        for name in [*work] * (1 + options.repeats):
            start = clock()
            work[name][task]()
            if on_gpu:
                torch.cuda.synchronize(options.device)
            times[name].append(1000 * (clock() - start))
        report[task] = {name: round(statistics.median(ms[1:]), 2) for name, ms in times.items()}
    print(json.dumps(report))


if __name__ == "__main__":
    main()
