"""The network of recipes/resunet42.json in plain PyTorch and in spconv, maps built each call."""

from __future__ import annotations

import importlib
from typing import Any

import plain_torch
import torch
from torch import Tensor, nn

STEM, CLASSES = 32, 20
DOWN, UP = (32, 64, 128, 256), (256, 128, 96, 96)


class PlainConv(nn.Module):
    """Works on (features, maps), where the maps are a dictionary that all layers share."""

    def __init__(self, kind: str, level: int, channels_in: int, channels: int) -> None:
        super().__init__()
        self.kind, self.level = kind, level
        shape = (27 if kind == "submanifold" else 8, channels_in, channels)
        self.weight = nn.Parameter(torch.randn(shape) / (shape[0] * shape[1]) ** 0.5)

    def forward(self, x: Tensor, maps: dict[Any, Any]) -> Tensor:
        level = self.level
        if self.kind == "submanifold":
            if ("same", level) not in maps:
                maps["same", level] = plain_torch.submanifold_pairs(maps[level])
            return plain_torch.submanifold(x, self.weight, maps["same", level])
        if self.kind == "down":
            maps[level + 1], maps["down", level] = plain_torch.halve(maps[level])
            rows, pairs = len(maps[level + 1]), maps["down", level]
        else:
            rows, pairs = len(maps[level]), [(to, read) for read, to in maps["down", level]]
        return plain_torch.add_taps(x.new_zeros(rows, self.weight.shape[2]), x, self.weight, pairs)

    @staticmethod
    def begin(coords: Tensor, x: Tensor) -> dict[Any, Any]:
        return {0: coords}


class SpconvConv(nn.Module):
    """Its maps hold the latest sparse tensor, which carries spconv's own."""

    LIBRARY = "spconv.pytorch"

    def __init__(self, kind: str, level: int, channels_in: int, channels: int) -> None:
        super().__init__()
        spconv = importlib.import_module(self.LIBRARY)
        sizes, options = (channels_in, channels), {"bias": False, "indice_key": f"down{level}"}
        if kind == "submanifold":
            self.layer = spconv.SubMConv3d(*sizes, 3, bias=False, indice_key=f"same{level}")
        elif kind == "down":
            self.layer = spconv.SparseConv3d(*sizes, 2, stride=2, **options)
        else:
            self.layer = spconv.SparseInverseConv3d(*sizes, 2, **options)

    def forward(self, x: Tensor, maps: dict[Any, Any]) -> Tensor:
        maps["latest"] = self.layer(maps["latest"].replace_feature(x))
        features: Tensor = maps["latest"].features
        return features

    @classmethod
    def begin(cls, coords: Tensor, x: Tensor) -> dict[Any, Any]:
        last, *largest = coords.max(dim=0).values.tolist()
        shape = [(size // 16 + 1) * 16 for size in largest]
        spconv = importlib.import_module(cls.LIBRARY)
        return {"latest": spconv.SparseConvTensor(x, coords, shape, last + 1)}


class SpconvTritonConv(SpconvConv):
    LIBRARY = "spconv_triton.pytorch"


class Normed(nn.Module):
    def __init__(self, conv: Any, kind: str, level: int, channels_in: int, channels: int) -> None:
        super().__init__()
        self.conv, self.norm = conv(kind, level, channels_in, channels), nn.BatchNorm1d(channels)

    def forward(self, x: Tensor, maps: dict[Any, Any]) -> Tensor:
        y: Tensor = self.norm(self.conv(x, maps))
        return y


class Residual(nn.Module):
    def __init__(self, conv: Any, level: int, channels_in: int, channels: int) -> None:
        super().__init__()
        self.first = Normed(conv, "submanifold", level, channels_in, channels)
        self.second = Normed(conv, "submanifold", level, channels, channels)
        self.shortcut = nn.Sequential()
        if channels_in != channels:
            linear = nn.Linear(channels_in, channels, bias=False)
            self.shortcut = nn.Sequential(linear, nn.BatchNorm1d(channels))

    def forward(self, x: Tensor, maps: dict[Any, Any]) -> Tensor:
        y: Tensor = self.second(self.first(x, maps).relu_(), maps)
        return y.add_(self.shortcut(x)).relu_()


class Stage(nn.Module):
    """A change of level, the skipped features if there are any, and two residual blocks."""

    def __init__(
        self, conv: Any, level: int, channels_in: int, channels: int, skipped: int
    ) -> None:
        super().__init__()
        if skipped:
            self.move, moved = Normed(conv, "up", level, channels_in, channels), channels + skipped
        else:
            self.move, moved = (
                Normed(conv, "down", level - 1, channels_in, channels_in),
                channels_in,
            )
        self.first = Residual(conv, level, moved, channels)
        self.second = Residual(conv, level, channels, channels)

    def forward(self, x: Tensor, maps: dict[Any, Any], skipped: Tensor | None = None) -> Tensor:
        x = self.move(x, maps).relu_()
        if skipped is not None:
            x = torch.cat([x, skipped], dim=1)
        y: Tensor = self.second(self.first(x, maps), maps)
        return y


class ResUNet42(nn.Module):
    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.begin = conv.begin
        widths = (STEM, *DOWN)
        self.stem = nn.ModuleList(Normed(conv, "submanifold", 0, c, STEM) for c in (4, STEM))
        self.down = nn.ModuleList(Stage(conv, i + 1, widths[i], c, 0) for i, c in enumerate(DOWN))
        self.up = nn.ModuleList(
            Stage(conv, 3 - i, (DOWN[-1], *UP)[i], c, widths[3 - i]) for i, c in enumerate(UP)
        )
        self.classes = nn.Linear(UP[-1], CLASSES)

    def forward(self, coords: Tensor, x: Tensor) -> Tensor:
        return self.logits(coords, x).softmax(dim=1)

    def logits(self, coords: Tensor, x: Tensor) -> Tensor:
        maps, skipped = self.begin(coords, x), []
        for layer in self.stem:
            x = layer(x, maps).relu_()
        for stage in self.down:
            skipped.append(x)
            x = stage(x, maps)
        for stage in self.up:
            x = stage(x, maps, skipped.pop())
        scores: Tensor = self.classes(x)
        return scores
