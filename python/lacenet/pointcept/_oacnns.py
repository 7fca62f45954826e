"""OA-CNNs (Peng et al., 2024): a U-Net whose blocks also mix the sites within cells."""

from __future__ import annotations

import functools
from typing import Any

import torch

from lacenet.pointcept._writer import Writer

_SMALLEST_SUM = 1e-6


def _softmax_in_cells(writer: Writer, block: Any, scores: str, width: int) -> str:
    """The sample's largest score is taken off, and that shows because of `_SMALLEST_SUM`."""
    add = functools.partial(writer.add, block)
    largest = add("global_pool", [scores], mode="max")
    in_line = add("reshape", [largest], size=[block.embed_channels, 1, 1])
    largest = add("gather", [add("global_pool", [in_line], mode="max")], to=scores)
    weights = add("subtract", [scores, largest], activation="exp")
    total = add("cell_pool", [weights], width=width, mode="sum")
    return add("divide", [weights, add("affine", [total], bias=_SMALLEST_SUM, frozen=True)])


def _block(writer: Writer, block: Any, x: str, widths: list[int]) -> str:
    add, apply = functools.partial(writer.add, block), writer.apply
    shares = add("activation", [apply(block.adaptive, x)], activation="softmax")
    mixed = []
    for i, width in enumerate(widths):
        own = apply(block.l_w[i], x)
        centred = add("subtract", [own, add("cell_pool", [own], width=width)])
        weights = _softmax_in_cells(writer, block, apply(block.weight[i], centred), width)
        weighed = add("multiply", [apply(block.proj[i], x), weights])
        summed = add("cell_pool", [weighed], width=width, mode="sum")
        mixed.append(add("multiply", [summed, add("slice", [shares], first=i, channels=1)]))
    context = add("add", mixed) if len(mixed) > 1 else mixed[0]
    both = add("concat", [apply(block.proj[-1], x), context])
    x = add("add", [apply(block.fuse, both), x])
    return add("add", [apply(block.voxel_block, x), x], activation="relu")


def _within_field(writer: Writer, stage: Any, x: str, stride: int, farthest: str) -> str:
    """The module's field ends at the scan's last site, and a window that passes it is dropped."""
    add = functools.partial(writer.add, stage)
    ends = add("affine", [add("coordinates", [x])], weight=stride, bias=stride - 1, frozen=True)
    beyond = add("subtract", [ends, add("gather", [farthest], to=x)], activation="relu")
    score = add("linear", [beyond], channels=1, bias=False, frozen=True)
    writer.holding(score, weight=-torch.ones(3, 1))
    return add("select", [x, score], threshold=-0.5)


def write(writer: Writer, model: Any) -> str:
    farthest = writer.add(
        model, "global_pool", [writer.add(model, "coordinates", ["input"])], mode="max"
    )
    levels = [writer.apply(model.stem, "input")]
    for stage in model.enc:
        x = writer.apply(stage.down, levels[-1])
        x = _within_field(writer, stage, x, 2 ** len(levels), farthest)
        for block in stage.blocks:
            x = _block(writer, block, x, stage.point_grid_size)
        levels.append(x)
    x = levels.pop()
    for stage, skip in zip(reversed(model.dec), reversed(levels)):
        x = writer.apply(stage.up, x, to=skip)
        fused = writer.apply(stage.fuse, writer.add(stage, "concat", [x, skip]))
        x = writer.add(stage, "add", [fused, x])
    return writer.apply(model.final, x)
