"""The library's operations in PyTorch's own, for what its kernels do not offer: float64, second
and forward derivatives, and a count of the arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor
from torch.nn import functional

from lacenet.torch._grid import Grid
from lacenet.torch._kernel import INT32_MAX, Kernel
from lacenet.torch._step import AVG_POOL, CONV, MAX_POOL, POOL_TRANSPOSE, Step


def neighbours(kernel: Kernel, fine: Grid, coarse: Grid) -> Tensor:
    """The fine row that each coarse site reads at each tap, or -1 for none."""
    coords = coarse.coords().long()
    padding = kernel.padding
    if kernel.submanifold:
        padding = tuple(d * (k - 1) // 2 for k, d in zip(kernel.kernel, kernel.dilation))
    stride, shift, dilation = coords.new_tensor([kernel.stride, padding, kernel.dilation])
    offsets = coords.new_tensor(kernel.positions()) * dilation - shift
    read = coords[:, None].repeat(1, len(offsets), 1)
    read[..., 1:] = read[..., 1:] * stride + offsets
    held = read.clamp(~INT32_MAX, INT32_MAX)
    rows = fine.find(held.flatten(0, 1)).view(read.shape[:2])
    rows.masked_fill_((held != read).any(dim=2), fine.count)
    if not kernel.ground:
        return rows.masked_fill_(rows == fine.count, -1)
    if kernel.submanifold:
        return rows
    outside = (read[..., 1:] < 0) | (read[..., 1:] >= coords.new_tensor(fine.size))
    return rows.masked_fill_(outside.any(dim=2), -1)


def _convolve(step: Step, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    assert step.target and step.filter
    groups, forward = step.filter.groups, step.kind == CONV
    grids = (step.source, step.target) if forward else (step.target, step.source)
    table = neighbours(step.kernel, *grids)
    if step.kernel.ground:
        table = functional.pad(table, (0, 0, 0, 1), value=step.source.count)
    matrices = step.filter.by_tap(weight).unflatten(2, (groups, -1)).transpose(1, 2)
    y = x.new_zeros(step.target.count + step.kernel.ground, step.filter.out_channels)
    for column, matrix in zip(table.T, matrices):
        coarse = (column >= 0).nonzero()[:, 0]
        reads, writes = (column[coarse], coarse) if forward else (coarse, column[coarse])
        # Unlike indexing, an embedding sums its gradient in a fixed order on every device.
        taken = functional.embedding(reads, x).unflatten(1, (groups, -1)).transpose(0, 1)
        y = y.index_add(0, writes, torch.bmm(taken, matrix).transpose(0, 1).flatten(1))
    return y if bias is None else y + bias


def _pool_windows(step: Step, x: Tensor, background: Tensor) -> Tensor:
    assert step.target
    table = neighbours(step.kernel, step.source, step.target)
    present = (table >= 0)[..., None]
    windows = functional.embedding(table + 1, functional.pad(x, (0, 0, 1, 0)))
    if step.kind == MAX_POOL:
        pooled = windows.masked_fill(~present, -torch.inf).max(dim=1).values
    else:
        counts = present.sum(dim=1).clamp(min=1) if step.kind == AVG_POOL else 1
        pooled = windows.sum(dim=1) / counts
    return pooled.where(present.any(dim=1), background)


def _unpool(step: Step, x: Tensor) -> Tensor:
    if step.target is None:
        return functional.embedding(step.source.coords()[:, 0], x)
    y = x.new_zeros(step.target.count, x.shape[1])
    for column in neighbours(step.kernel, step.target, step.source).T:
        y = y.index_add(0, column[column >= 0], x[column >= 0])
    return y


def _pool_samples(step: Step, x: Tensor, background: Tensor) -> Tensor:
    def reduce(rows: Tensor) -> Tensor:
        if not len(rows):
            return background
        if step.kind == MAX_POOL:
            return rows.max(dim=0, keepdim=True).values
        return rows.sum(dim=0, keepdim=True) / (len(rows) if step.kind == AVG_POOL else 1)

    grid = step.source
    counts = grid.coords()[:, 0].bincount(minlength=grid.samples).tolist()
    samples = torch.split(x, [*counts, len(x) - grid.count])[:-1]
    return torch.cat([x[:0], *map(reduce, samples)])


def compute(step: Step, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """In float64 for such features, and else in float32."""
    dtype = torch.promote_types(x.dtype, torch.float32)
    x, bias = x.to(dtype), None if bias is None else bias.to(dtype)
    if weight is not None and step.filter:
        with torch.autocast(x.device.type, enabled=False):
            return _convolve(step, x, weight.to(dtype), bias)
    if step.kind == POOL_TRANSPOSE:
        return _unpool(step, x)
    background = x[-1:] if step.kernel.ground else x.new_zeros(1, x.shape[1])
    pooled = (_pool_windows if step.target else _pool_samples)(step, x, background)
    return torch.cat([pooled, background]) if step.kernel.ground else pooled


def gradients(
    function: Callable[..., Tensor], operands: Sequence[Any], dy: Tensor, needed: Sequence[bool]
) -> list[Tensor | None]:
    """A function's gradients as part of the graph, for `create_graph=True`."""
    # Views, or the gradient of a shared weight would take in the paths through x.
    operands = [None if each is None else each.view_as(each) for each in operands]
    y = function(*operands)
    wanted = [each for each, need in zip(operands, needed) if need]
    found = iter(torch.autograd.grad(y, wanted, dy.to(y.dtype), create_graph=True))
    return [next(found) if need else None for need in needed[: len(operands)]]
