"""Fractional max pooling, as a plain max pool between two moves of rows."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lacenet._errors import ArgumentError
from lacenet.torch._autograd import run
from lacenet.torch._grid import Grid
from lacenet.torch._kernel import Kernel
from lacenet.torch._layers import require_sparse
from lacenet.torch._step import MAX_POOL, Step
from lacenet.torch._tensor import SparseTensor
from lacenet.torch._traceable import Leaf, traceable, uncompiled


class Plan(NamedTuple):
    keys: dict[str, Any]  # of the layer in a network file
    before: Tensor | None  # the rows that are pooled, if not all
    step: Step
    after: Tensor | None  # the pooled rows that are kept, if not all
    grid: Grid


def _take(features: Tensor, rows: Tensor | None, ground: bool) -> Tensor:
    if rows is None:
        return features
    return features.index_select(0, functional.pad(rows, (0, ground), value=len(features) - 1))


@traceable
def fractional_pool(features: Tensor, plan: Plan) -> Tensor:
    ground = plan.step.kernel.ground
    return _take(run(plan.step, _take(features, plan.before, ground)), plan.after, ground)


def _divide(length: int, steps: int, shuffled: bool) -> Tensor:
    """The `steps + 1` places from 0 to `length`, with gaps that differ by at most 1."""
    if steps == 0:
        return torch.zeros(1, dtype=torch.int64)
    if shuffled:
        gaps = length // steps + (torch.randperm(steps) < length % steps)
        return functional.pad(gaps.cumsum(0), (1, 0))
    phase = int(torch.randint(max(length, 1), ()))
    return (torch.arange(steps + 1) * length + phase) // steps - phase // steps


class FractionalMaxPool(Leaf):
    """Shrinks a field that has a size by `ratio`, over regions drawn afresh in every call."""

    def __init__(
        self,
        ratio: float,
        kernel: int = 2,
        *,
        overlap: bool = True,
        order: Literal["pseudorandom", "random"] = "pseudorandom",
    ) -> None:
        super().__init__()
        if not (ratio >= 1 and kernel >= 1):
            raise ArgumentError(f"the ratio and kernel must be at least 1, not {ratio}, {kernel}")
        if order not in ("pseudorandom", "random"):
            raise ArgumentError(f'the order is "pseudorandom" or "random", not {order!r}')
        self.ratio, self.kernel, self.overlap, self.order = ratio, kernel, overlap, order

    def _size_before(self, after: int) -> int:
        return max(after + 1, math.floor(after * self.ratio + 0.5))

    def _size_after(self, before: int) -> int:
        smallest = max(self._size_before(1), self.kernel if self.overlap else 0)
        if before < smallest:
            raise ArgumentError(f"this pool needs a field {smallest} sites wide, not {before}")
        after = int(before / self.ratio) + 1
        while self._size_before(after) > before:
            after -= 1
        return after

    def _places(self, x: SparseTensor, length: int, steps: int) -> Tensor:
        return _divide(length, steps, self.order == "random").to(x._grid.device)

    def _plan_overlapping(self, x: SparseTensor, size: tuple[int, ...], keys: Any) -> Plan:
        """Pools every window, and keeps those that are regions."""
        after = [self._size_after(width) for width in size]
        window = Kernel.of(len(size), self.kernel)._replace(ground=x._ground)
        everywhere = x._grid.derive(window)
        coords = everywhere.coords().long()
        rows = torch.arange(len(coords), device=coords.device)
        for axis, (width, count) in enumerate(zip(size, after), 1):
            starts = self._places(x, width - self.kernel, count - 1)
            at = coords[:, axis].contiguous()
            first = torch.searchsorted(starts, at)
            # Under a wide kernel, several regions may share a start.
            row = torch.repeat_interleave(torch.searchsorted(starts, at, right=True) - first)
            coords, rows = coords[row], rows[row]
            turn = torch.arange(len(row), device=row.device) - torch.searchsorted(row, row)
            coords[:, axis] = first[row] + turn
        grid, rows = _sorted(coords, rows, x.samples, after)
        return Plan(keys, None, Step(MAX_POOL, window, x._grid, everywhere), rows, grid)

    def _plan_disjoint(self, x: SparseTensor, size: tuple[int, ...], keys: Any) -> Plan:
        """Stretches all regions to one width. A narrow one repeats its last site."""
        coords = x.coords.long()
        rows = torch.arange(len(coords), device=coords.device)
        after = [self._size_after(width) for width in size]
        widths = [-(-width // count) for width, count in zip(size, after)]
        for axis, (width, count, widest) in enumerate(zip(size, after, widths), 1):
            places = self._places(x, width, count)
            at = coords[:, axis].contiguous()
            region = torch.bucketize(at, places, right=True) - 1
            within = at - places[region]
            repeats = (at + 1 == places[region + 1]) & (within + 1 < widest)
            coords[:, axis] = region * widest + within
            copies = coords[repeats]
            copies[:, axis] += 1
            coords, rows = torch.cat([coords, copies]), torch.cat([rows, rows[repeats]])
        stretched, rows = _sorted(coords, rows, x.samples, [*map(math.prod, zip(after, widths))])
        window = Kernel.of(len(size), widths, widths)._replace(ground=x._ground)
        grid = stretched.derive(window)
        return Plan(keys, rows, Step(MAX_POOL, window, stretched, grid), None, grid)

    @uncompiled
    def forward(self, x: SparseTensor) -> SparseTensor:
        require_sparse(self, x)
        if x.size is None:
            raise ArgumentError("a fractional pool needs a sparse tensor with a size")
        keys = {name: getattr(self, name) for name in ("ratio", "kernel", "overlap", "order")}
        plan = (self._plan_overlapping if self.overlap else self._plan_disjoint)(x, x.size, keys)
        return x._on(plan.grid, fractional_pool(x._features, plan), x._ground)

    def extra_repr(self) -> str:
        return f"{self.ratio:g}, {self.kernel}, overlap={self.overlap}, order={self.order!r}"


def _sorted(coords: Tensor, rows: Tensor, samples: int, size: list[int]) -> tuple[Grid, Tensor]:
    """The grid of distinct coordinates, and `rows` in its order."""
    for column in reversed(range(coords.shape[1])):
        order = coords[:, column].sort(stable=True).indices
        coords, rows = coords[order], rows[order]
    return Grid.create(coords, samples, size), rows
