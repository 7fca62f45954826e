"""Times two programs written for spconv: inference on one scan, and an SGD step on all of them.

Usage: python bench/spconv_programs.py SCAN... [--library lacenet|spconv] [--checkout FOLDER]
A scan is a KITTI .bin or an [n, 3] .npy, perhaps under xz. The backbone is shaped as OpenPCDet's
VoxelResBackBone8x, and the U-Net that of MinkUNet34C. Rows are in the order in which a voxeliser
meets them. Building the maps is timed; reading, voxelising and the upload are not. `--checkout`
takes the stand-in from another checkout of lacenet, built in its `build`.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import scenes
import torch
from timing import milliseconds
from torch import Tensor, nn

CLASSES, CHANNELS = 20, 4
# Voxels and ranges in metres, as x, y, z. The U-Net's field is the batch's own.
BACKBONE_VOXEL, BACKBONE_RANGE = (0.1, 0.1, 0.15), ((-75.2, -75.2, -2), (75.2, 75.2, 4))
BACKBONE_SHAPE = [41, 1504, 1504]
UNET_VOXEL, UNET_MARGIN = scenes.STREET_VOXEL, 96


def normed(spconv: Any, layer: Any) -> Any:
    return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU())


def residual(spconv: Any, inputs: int, outputs: int, key: str, bias: bool) -> nn.Module:
    class Residual(spconv.SparseModule):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.first = spconv.SubMConv3d(inputs, outputs, 3, bias=bias, indice_key=key)
            self.second = spconv.SubMConv3d(outputs, outputs, 3, bias=bias, indice_key=key)
            self.first_norm, self.second_norm = nn.BatchNorm1d(outputs), nn.BatchNorm1d(outputs)
            self.relu, self.short = nn.ReLU(), nn.Identity()
            if inputs != outputs:
                mix = spconv.SubMConv3d(inputs, outputs, 1, bias=False)
                self.short = spconv.SparseSequential(mix, nn.BatchNorm1d(outputs))

        def forward(self, x: Any) -> Any:
            y = self.first(x)
            y = self.second(y.replace_feature(self.relu(self.first_norm(y.features))))
            total = self.second_norm(y.features) + self.short(x).features
            return y.replace_feature(self.relu(total))

    return Residual()


def backbone(spconv: Any) -> Any:
    layers = [normed(spconv, spconv.SubMConv3d(CHANNELS, 16, 3, bias=False, indice_key="same16"))]
    for inputs, width, padding in ((16, 16, 0), (16, 32, 1), (32, 64, 1), (64, 128, (0, 1, 1))):
        if width > inputs:
            down = spconv.SparseConv3d(inputs, width, 3, 2, padding, bias=False)
            layers.append(normed(spconv, down))
        layers += [residual(spconv, width, width, f"same{width}", True) for _ in range(2)]
    last = spconv.SparseConv3d(128, 128, (3, 1, 1), (2, 1, 1), bias=False)
    return spconv.SparseSequential(*layers, normed(spconv, last))


class UNet(nn.Module):
    def __init__(self, spconv: Any) -> None:
        super().__init__()

        def stage(inputs: int, outputs: int, blocks: int, level: int) -> list[nn.Module]:
            widths = [inputs] + [outputs] * (blocks - 1)
            return [residual(spconv, width, outputs, f"same{level}", False) for width in widths]

        down, up = (32, 32, 64, 128, 256), (96, 96, 128, 256, 256)  # by level
        stem = spconv.SubMConv3d(CHANNELS, down[0], 5, bias=False, indice_key="stem")
        self.stem = normed(spconv, stem)
        self.downs, self.ups, self.merges = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, blocks in enumerate((2, 3, 4, 6)):
            key, width = f"down{level}", down[level]
            halve = spconv.SparseConv3d(width, width, 2, 2, bias=False, indice_key=key)
            deeper = stage(width, down[level + 1], blocks, level + 1)
            self.downs.append(spconv.SparseSequential(normed(spconv, halve), *deeper))
            double = spconv.SparseInverseConv3d(up[level + 1], up[level], 2, key, bias=False)
            self.ups.insert(0, normed(spconv, double))
            merge = stage(up[level] + width, up[level], 2, level)
            self.merges.insert(0, spconv.SparseSequential(*merge))
        self.classes = spconv.SubMConv3d(up[0], CLASSES, 1)

    def forward(self, x: Any) -> Any:
        levels = [self.stem(x)]
        for down in self.downs:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up, merge in zip(self.ups, self.merges):
            x = up(x)
            x = merge(x.replace_feature(torch.cat([x.features, levels.pop().features], dim=1)))
        return self.classes(x)


def voxelise(clouds: list[np.ndarray], program: str) -> tuple[Tensor, list[int]]:
    """Distinct indices in the order of each voxel's first point, and their spatial shape."""
    samples = []
    for sample, points in enumerate(clouds):
        if program == "backbone":
            low, high = BACKBONE_RANGE
            # The range is about the sensor, which is not at the origin of every scan.
            points = points - np.median(points, axis=0) * (1, 1, 0)
            points = points[((points >= low) & (points < high)).all(axis=1)]
            cells = np.floor((points - low) / BACKBONE_VOXEL).astype(np.int32)[:, ::-1]
        else:
            cells = np.floor(points / UNET_VOXEL).astype(np.int32)
            cells -= cells.min(axis=0)
        first = np.sort(np.unique(cells, axis=0, return_index=True)[1])
        samples.append(np.insert(cells[first], 0, sample, axis=1))
    indices = np.concatenate(samples)
    shape = BACKBONE_SHAPE if program == "backbone" else indices[:, 1:].max(axis=0) + UNET_MARGIN
    return torch.from_numpy(indices).contiguous(), [int(width) for width in shape]


def measure(spconv: Any, program: str, clouds: list[np.ndarray], options: Any) -> dict[str, Any]:
    device, dtype = options.device, getattr(torch, options.dtype)
    torch.manual_seed(0)
    indices, shape = voxelise(clouds, program)
    indices, features = indices.to(device), torch.randn(len(indices), CHANNELS).to(device)
    labels = torch.randint(CLASSES, (len(indices),)).to(device)
    network = (backbone if program == "backbone" else UNet)(spconv).to(device)
    if options.compile:
        network = importlib.import_module("lacenet.torch").compile(network)
    optimiser = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)

    # A new tensor of indices each time, or the stand-in would know their maps.
    def step() -> Tensor:
        optimiser.zero_grad()
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            y = network(spconv.SparseConvTensor(features, indices.clone(), shape, len(clouds)))
            if program == "backbone":
                loss: Tensor = y.features.float().square().mean()
            else:
                loss = nn.functional.cross_entropy(y.features, labels)
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        return loss.detach()

    def timed(work: Any) -> dict[str, float]:
        if device.type != "cuda":
            return milliseconds(work, device, options.repeats)
        torch.cuda.reset_peak_memory_stats(device)
        times = milliseconds(work, device, options.repeats)
        return {**times, "peak_mib": torch.cuda.max_memory_allocated(device) >> 20}

    report: dict[str, Any] = {"sites": len(indices)}
    if not options.no_step:
        report.update(first_loss=float(step()), step_ms=timed(step))
    optimiser.zero_grad()
    optimiser.state.clear()
    first = indices[indices[:, 0] == 0]
    given = features[: len(first)].to(dtype)
    network.eval().to(dtype)
    with torch.no_grad():
        report["inference_ms"] = timed(
            lambda: network(spconv.SparseConvTensor(given, first.clone(), shape, 1))
        )
    if options.compile and device.type == "cpu":
        x = spconv.SparseConvTensor(given, first, shape, 1)
        model = importlib.import_module("lacenet.torch").export(network, x, size=shape)
        lacenet = importlib.import_module("lacenet")
        session = lacenet.Session(model, device="cpu", threads=torch.get_num_threads())
        batch, last = lacenet.Batch(given.float(), first), model.network["layers"][-1]["name"]
        report["exported_ms"] = timed(lambda: session.features(batch, last))
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--library", default="lacenet", choices=["lacenet", "spconv"])
    parser.add_argument("--checkout", type=Path)
    parser.add_argument(
        "--compile", action="store_true", help="on the CPU, the export is timed too"
    )
    parser.add_argument("--programs", nargs="+", choices=["backbone", "unet"])
    parser.add_argument("--device", default="cuda", type=torch.device)
    parser.add_argument("--dtype", default="float16", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--repeats", default=21, type=int)
    parser.add_argument("--no-step", action="store_true", help="spconv's CPU build cannot train")
    options = parser.parse_args()
    if options.checkout:
        sys.path.insert(0, str(options.checkout / "python"))
        os.environ["LACENET_LIBRARY"] = str(options.checkout / "build/liblacenet.so")
    name = "spconv.pytorch" if options.library == "spconv" else "lacenet.spconv"
    spconv = importlib.import_module(name)
    clouds = [scenes.street_points(path) for path in options.scans]
    report: dict[str, Any] = {"library": spconv.__file__}
    for program in options.programs or ("backbone", "unet"):
        report[program] = measure(spconv, program, clouds, options)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
