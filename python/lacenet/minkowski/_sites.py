"""MinkowskiEngine's coordinates keep their original units, and lacenet's count sites.

Its kernels run along the first axis fastest, and lacenet's along the last. So a grid has its axes
in reverse, and a kernel is read where it lies.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from lacenet._errors import ArgumentError
from lacenet.minkowski._region import Axes, Region, window_of
from lacenet.torch._grid import Grid
from lacenet.torch._kernel import Kernel


def times(a: Sequence[int], b: Sequence[int]) -> Axes:
    return tuple(map(operator.mul, a, b))


def over(a: Sequence[int], b: Sequence[int]) -> Axes:
    return tuple(map(operator.floordiv, a, b))


def common(*units: Sequence[int]) -> Axes:
    return tuple(map(math.gcd, *units))


def in_units(coords: Tensor, unit: Axes) -> Tensor:
    """The sites that coordinates or points lie in."""
    if coords.is_floating_point():
        coords = coords.detach().floor().long()
    if max(unit) == 1:
        return coords
    return coords.div(coords.new_tensor([1, *unit]), rounding_mode="floor")


def mirrored(rows: Tensor) -> Tensor:
    """Coordinates or points in a grid's order of axes, or back."""
    return torch.cat([rows[:, :1], rows[:, 1:].flip(1)], dim=1)


@functools.lru_cache(maxsize=1024)
def _cell(size: Axes, stride: Axes) -> Kernel:
    return Kernel.of(len(size), size[::-1], stride[::-1])


def by_sample(coords: Tensor, samples: int) -> list[Tensor]:
    """Each sample's rows, rising."""
    indices = coords[:, 0].long()
    counts = indices.bincount(minlength=samples).tolist()
    return list(torch.split(indices.argsort(stable=True), counts)) if counts else []


class Sites:
    """What a key stands for. A site of the grid is `unit` apart from the next: the tensor's stride
    or, if the coordinates are not multiples of that, a divisor of it."""

    def __init__(self, grid: Grid, stride: Axes, unit: Axes | None = None) -> None:
        self.grid, self.stride, self.unit = grid, stride, unit or stride
        self._copies: dict[tuple[Axes, object], Grid] = {}
        self._coords: Tensor | None = None
        self._windows: dict[Region, Kernel] = {}
        self._by_sample: list[Tensor] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return Sites, (self.grid, self.stride, self.unit)

    def _scaled(self, factor: Axes) -> Tensor:
        coords = mirrored(self.grid.row_coords())
        return coords if max(factor) == 1 else coords * coords.new_tensor([1, *factor])

    def coords(self) -> Tensor:
        """Not to be written to."""
        if self._coords is None:
            with torch.inference_mode(False):
                self._coords = self._scaled(self.unit)
        return self._coords

    def by_sample(self) -> list[Tensor]:
        if self._by_sample is None:
            with torch.inference_mode(False):
                self._by_sample = by_sample(self.coords(), self.grid.samples)
        return self._by_sample

    def window(self, region: Region) -> Kernel:
        """By which these sites read themselves."""
        if region not in self._windows:
            self._windows[region] = between(self, self, region, False)[0]
        return self._windows[region]

    def _like(self, unit: Axes, relative: Grid) -> Grid:
        """The same rows, in a finer unit and as a relative of another grid."""
        if unit == self.unit and relative.lineage is self.grid.lineage:
            return self.grid
        key = unit, relative.lineage
        if key not in self._copies:
            self._copies[key] = relative.beside(mirrored(self._scaled(over(self.unit, unit))))
        return self._copies[key]

    def strided(self, stride: Axes) -> Sites:
        """Floors the coordinates to multiples of a new tensor stride."""
        if min(self.stride) == 0:
            return self
        cell = over(stride, self.unit)
        return Sites(self.grid.derive(_cell(cell, cell)), stride)

    def expanded(self, region: Region, stride: Axes) -> Sites:
        """Those of the sites plus the offsets that are multiples of a new tensor stride."""
        window = window_of(region, over(stride, self.unit), over(self.stride, self.unit))
        extent = times([width - 1 for width in window.kernel], window.dilation)
        opposite = window._replace(
            padding=tuple(map(operator.sub, extent, window.padding)),
            listed=tuple(
                tuple(width - 1 - k for width, k in zip(window.kernel, position))
                for position in window.listed
            ),
        )
        return Sites(self.grid.derive(opposite), stride)

    def spread(self, region: Region, stride: Axes) -> Sites:
        """The sites plus the offsets, at a finer tensor stride."""
        unit = common(self.unit, stride)
        window = window_of(region, over(self.unit, unit), over(stride, unit))
        return Sites(self.grid.derive(window, transposed=True), stride, unit)


def between(fine: Sites, coarse: Sites, region: Region, cell: bool) -> tuple[Kernel, Grid, Grid]:
    """The window by which `coarse` reads `fine`, and their grids. It may be the whole `cell`."""
    if 0 in fine.stride:
        raise ArgumentError("a globally pooled tensor has stride 0, and so takes no kernel")
    unit, first, second = fine.unit, fine.grid, coarse.grid
    if fine is not coarse:
        unit = common(unit, coarse.unit)
        relative = first if first.samples >= second.samples else second
        first, second = fine._like(unit, relative), coarse._like(coarse.unit, relative)
    ratio = over(coarse.unit, unit)
    if cell:
        return _cell(over(coarse.stride, unit), ratio), first, second
    return window_of(region, ratio, over(fine.stride, unit), first is second), first, second


def related(parts: Sequence[Sites]) -> tuple[list[Grid], Axes, Axes]:
    """Their grids as relatives, and the stride and the unit that they have in common."""
    stride = tuple(map(min, *(part.stride for part in parts)))
    unit = common(*(part.unit for part in parts))
    relative = max((part.grid for part in parts), key=lambda grid: grid.samples)
    return [part._like(unit, relative) for part in parts], stride, unit
