"""PT-v3 and OA-CNNs in plain PyTorch on the spconv stand-in, written from their papers.

Their modules have the names of Pointcept's, which `lacenet.pointcept.export` goes by. Each takes a
single scan.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import lacenet.spconv as spconv

ORDERS = ("z", "z-trans", "hilbert", "hilbert-trans")


def curve_codes(sites: Tensor, depth: int, order: str) -> Tensor:
    """Each site's position along the curve. Hilbert's is by Skilling's method."""
    axes = [*sites.long().unbind(1)]
    if order.endswith("-trans"):
        axes[:2] = axes[1], axes[0]
    hilbert = order.startswith("hilbert")
    for level in range(depth - 1, 0, -1) if hilbert else ():
        finer = (1 << level) - 1
        for i in range(len(axes)):
            far = (axes[i] >> level & 1).bool()
            exchanged = ((axes[0] ^ axes[i]) & finer).masked_fill(far, 0)
            axes[i] = axes[i] ^ exchanged
            axes[0] = axes[0] ^ exchanged.masked_fill(far, finer)
    levels = torch.arange(depth, device=sites.device)
    bits = (torch.stack(axes[::-1], 1)[:, None] >> levels[:, None] & 1).flatten(1)
    if hilbert:
        bits = bits.flip(1).cumsum(1).flip(1) & 1
    return (bits << torch.arange(bits.shape[1], device=sites.device)).sum(1)


def attend(qkv: Tensor, order: Tensor, heads: int, patch: int) -> Tensor:
    """The last patch is the last `patch` rows, of which it answers for those that are left."""
    rows, patch = len(order), min(patch, len(order))
    whole = (rows - 1) // patch * patch
    patches = qkv[torch.cat([order[:whole], order[-patch:]])]
    q, k, v = patches.view(-1, patch, 3, heads, qkv.shape[1] // 3 // heads).permute(2, 0, 3, 1, 4)
    y = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2).flatten(0, 1)
    y = torch.cat([y[:whole], y[whole - rows :]])
    return torch.empty_like(y).index_copy_(0, order, y)


def reduced(x: Tensor, index: Tensor, count: int, mode: str) -> Tensor:
    spread = index[:, None].expand_as(x)
    return x.new_zeros(count, x.shape[1]).scatter_reduce(0, spread, x, mode, include_self=False)


def sparse(features: Tensor, sites: Tensor, margin: int) -> spconv.SparseConvTensor:
    shape = (sites.amax(0) + margin).tolist()
    return spconv.SparseConvTensor(features, functional.pad(sites, (1, 0)).int(), shape, 1)


def normed(first: nn.Module, channels: int, activation: type[nn.Module]) -> nn.Module:
    kind = nn.Sequential if isinstance(first, nn.Linear) else spconv.SparseSequential
    return kind(first, nn.BatchNorm1d(channels, eps=1e-3), activation())


class Level:
    """The sites of one scale, and their orders."""

    def __init__(self, x: spconv.SparseConvTensor, codes: Tensor) -> None:
        self.x, self.codes, self.orders = x, codes, codes.argsort()


class Attention(nn.Module):
    enable_rpe = enable_flash = False

    def __init__(self, channels: int, heads: int, patch: int, order_index: int) -> None:
        super().__init__()
        self.num_heads, self.patch_size_max, self.order_index = heads, patch, order_index
        self.scale = (channels // heads) ** -0.5
        self.qkv, self.proj = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)

    def forward(self, x: Tensor, level: Level) -> Any:
        order = level.orders[self.order_index]
        return self.proj(attend(self.qkv(x), order, self.num_heads, self.patch_size_max))


class Block(nn.Module):
    pre_norm = True

    def __init__(self, channels: int, head: int, patch: int, number: int) -> None:
        super().__init__()
        conv = spconv.SubMConv3d(channels, channels, 3, indice_key="level")
        self.cpe = spconv.SparseSequential(
            conv, nn.Linear(channels, channels), nn.LayerNorm(channels)
        )
        self.norm1, self.norm2 = nn.LayerNorm(channels), nn.LayerNorm(channels)
        self.attn = Attention(channels, channels // head, patch, number % len(ORDERS))
        wide, narrow = nn.Linear(channels, 4 * channels), nn.Linear(4 * channels, channels)
        self.mlp = nn.Sequential(nn.Sequential(OrderedDict(fc1=wide, act=nn.GELU(), fc2=narrow)))

    def forward(self, x: Tensor, levels: list[Level]) -> Any:
        level = levels[-1]
        level.x = self.cpe(level.x)
        x = x + level.x.features
        x = x + self.attn(self.norm1(x), level)
        x = x + self.mlp(self.norm2(x))
        level.x = level.x.replace_feature(x)
        return x


class SerializedPooling(nn.Module):
    stride, reduce = 2, "max"

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.proj, self.act = nn.Linear(inputs, outputs), nn.GELU()
        self.norm = nn.BatchNorm1d(outputs, eps=1e-3)

    def forward(self, x: Tensor, levels: list[Any]) -> Any:
        fine = levels[-1]
        cells, fine.cell = (fine.codes[0] >> 3).unique(return_inverse=True)
        member = torch.empty_like(cells)
        member[fine.cell] = torch.arange(len(x), device=x.device)
        x = self.act(self.norm(reduced(self.proj(x), fine.cell, len(cells), "amax")))
        sites = fine.x.indices[member, 1:] >> 1
        levels.append(Level(sparse(x, sites, 96), fine.codes[:, member] >> 3))
        return x


class SerializedUnpooling(nn.Module):
    def __init__(self, inputs: int, skipped: int, outputs: int) -> None:
        super().__init__()
        self.proj = normed(nn.Linear(inputs, outputs), outputs, nn.GELU)
        self.proj_skip = normed(nn.Linear(skipped, outputs), outputs, nn.GELU)

    def forward(self, x: Tensor, levels: list[Any]) -> Any:
        levels.pop()
        fine = levels[-1]
        fine.x = fine.x.replace_feature(self.proj_skip(fine.x.features))
        return fine.x.features + self.proj(x)[fine.cell]


class PointTransformerV3(nn.Module):
    """By default as published for nuScenes."""

    order = ORDERS

    def __init__(
        self,
        channels: int = 4,
        down: Sequence[int] = (32, 64, 128, 256, 512),
        depths: Sequence[int] = (2, 2, 2, 6, 2),
        up: Sequence[int] = (64, 64, 128, 256),
        patch: int = 1024,
        head: int = 16,
    ) -> None:
        super().__init__()
        stem = normed(spconv.SubMConv3d(channels, down[0], 5, bias=False), down[0], nn.GELU)
        self.embedding: Any = nn.ModuleDict({"stem": stem})
        self.enc, self.dec = nn.ModuleList(), nn.ModuleList()
        for level, (width, depth) in enumerate(zip(down, depths)):
            pool = [SerializedPooling(down[level - 1], width)] if level else []
            blocks = [Block(width, head, patch, number) for number in range(depth)]
            self.enc.append(nn.ModuleList([*pool, *blocks]))
        for width, skipped, coarser in zip(up, down, [*up[1:], down[-1]]):
            blocks = [Block(width, head, patch, number) for number in range(2)]
            self.dec.insert(
                0, nn.ModuleList([SerializedUnpooling(coarser, skipped, width), *blocks])
            )

    def forward(self, scan: dict[str, Tensor]) -> Any:
        sites = scan["grid_coord"]
        depth = int(sites.max() + 1).bit_length()
        codes = torch.stack([curve_codes(sites, depth, order) for order in self.order])
        levels = [Level(self.embedding.stem(sparse(scan["feat"], sites, 96)), codes)]
        x = levels[0].x.features
        for stage in (*self.enc, *self.dec):
            for module in stage.children():
                x = module(x, levels)
        return x


def unit(inputs: int, outputs: int) -> nn.Module:
    return normed(nn.Linear(inputs, outputs, bias=False), outputs, nn.ReLU)


class CellBlock(nn.Module):
    def __init__(self, channels: int, scales: int) -> None:
        super().__init__()
        self.embed_channels = channels
        self.proj = nn.ModuleList(unit(channels, channels) for _ in range(scales + 1))
        self.l_w = nn.ModuleList(unit(channels, channels) for _ in range(scales))
        self.weight = nn.ModuleList(nn.Linear(channels, channels, False) for _ in range(scales))
        self.adaptive, self.fuse = nn.Linear(channels, scales, False), unit(2 * channels, channels)
        self.voxel_block = normed(spconv.SubMConv3d(channels, channels, 3), channels, nn.Identity)

    def forward(self, tensor: spconv.SparseConvTensor, cells: list[Tensor]) -> Any:
        x = tensor.features
        shares, context = self.adaptive(x).softmax(1), torch.zeros_like(x)
        for i, cell in enumerate(cells):
            own = self.l_w[i](x)
            scores = self.weight[i](own - reduced(own, cell, len(x), "mean")[cell])
            weights = (scores - scores.max()).exp()
            weights = weights / (reduced(weights, cell, len(x), "sum")[cell] + 1e-6)
            summed = reduced(self.proj[i](x) * weights, cell, len(x), "sum")[cell]
            context = context + shares[:, i, None] * summed
        x = x + self.fuse(torch.cat([self.proj[-1](x), context], 1))
        return tensor.replace_feature(
            (x + self.voxel_block(tensor.replace_feature(x)).features).relu()
        )


class OACNNs(nn.Module):
    def __init__(self, channels: int, width: int, cells: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.stem = normed(spconv.SubMConv3d(channels, width, 3), width, nn.ReLU)
        self.enc: Any = nn.ModuleList()
        self.dec: Any = nn.ModuleList()
        for level, widths in enumerate(cells):
            halve = spconv.SparseConv3d(width, width, 2, 2, indice_key=f"down{level}")
            double = spconv.SparseInverseConv3d(width, width, 2, indice_key=f"down{level}")
            blocks = nn.ModuleList([CellBlock(width, len(widths))])
            self.enc.append(
                nn.ModuleDict({"down": normed(halve, width, nn.ReLU), "blocks": blocks})
            )
            vars(self.enc[-1])["point_grid_size"] = widths
            up = normed(double, width, nn.ReLU)
            self.dec.append(nn.ModuleDict({"up": up, "fuse": unit(2 * width, width)}))
        self.final = spconv.SubMConv3d(width, 5, 1)

    def forward(self, scan: dict[str, Tensor]) -> Any:
        levels = [self.stem(sparse(scan["feat"], scan["grid_coord"], 1))]
        for stage in self.enc:
            x = stage.down(levels[-1])
            sites = x.indices - x.indices.amin(0)
            cells = [
                (sites // w).unique(dim=0, return_inverse=True)[1] for w in stage.point_grid_size
            ]
            levels.append(stage.blocks[0](x, cells))
        x = levels.pop()
        for stage in reversed(self.dec):
            x = stage.up(x)
            both = torch.cat([x.features, levels.pop().features], 1)
            x = x.replace_feature(x.features + stage.fuse(both))
        return self.final(x).features
