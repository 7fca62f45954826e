"""The shape of a kernel, and the window that it is between two grids."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from lacenet._errors import ArgumentError
from lacenet.minkowski._settings import RegionType
from lacenet.torch._kernel import Kernel, per_axis

Axes = tuple[int, ...]


def convert_to_int_list(arg: Any, dimension: int, name: str = "a size or stride") -> list[int]:
    values = arg.tolist() if hasattr(arg, "tolist") else arg
    whole = [int(each) for each in values] if isinstance(values, Sequence) else int(values)
    return list(per_axis(name, whole, dimension, least=0))


def convert_to_int_tensor(arg: Any, dimension: int) -> torch.Tensor:
    return torch.tensor(convert_to_int_list(arg, dimension), dtype=torch.int32)


class Region(NamedTuple):
    """A box, or the offsets that are listed. Odd sizes are centred, and even ones start at 0."""

    size: Axes
    dilation: Axes
    offsets: tuple[Axes, ...] = ()

    def listed(self) -> Region:
        """With a box's offsets written out, the first axis fastest."""
        offsets: list[Axes] = [()]
        for size in self.size:
            along = range(-(size // 2), size // 2 + 1) if size % 2 else range(size)
            offsets = [(*offset, last) for last in along for offset in offsets]
        return self if self.offsets else self._replace(offsets=tuple(offsets))


@functools.lru_cache(maxsize=1024)
def window_of(region: Region, stride: Axes, step: Axes, same_sites: bool = False) -> Kernel:
    """`stride` and `step` are a coarse site and the tensor's stride, in fine sites.

    The window's axes are in reverse, as the grids' are.
    """
    size, dilation, stride, step = (axes[::-1] for axes in (*region[:2], stride, step))
    offsets = [offset[::-1] for offset in region.offsets]
    if offsets:
        size = tuple(2 * max(map(abs, along)) + 1 for along in zip(*offsets))
    before = [width // 2 if width % 2 else 0 for width in size]
    dilation = tuple(a * b for a, b in zip(dilation, step))
    padding = [a * b for a, b in zip(before, dilation)]
    return Kernel.of(len(size), size, stride, padding, dilation)._replace(
        submanifold=same_sites and all(width % 2 for width in size),
        listed=tuple(tuple(a + b for a, b in zip(offset, before)) for offset in offsets),
    )


def _along(axis: int, dims: int, steps: Sequence[int], start: Axes = ()) -> list[Axes]:
    start = start or (0,) * dims
    return [(*start[:axis], step, *start[axis + 1 :]) for step in steps]


def _cross(size: Sequence[int]) -> list[Axes]:
    if not all(width % 2 for width in size):
        raise ArgumentError(f"a cross needs odd sizes, not {list(size)}")
    offsets = [(0,) * len(size)]
    for axis, width in enumerate(size):
        offsets += _along(axis, len(size), [*range(1, width // 2 + 1), *range(-(width // 2), 0)])
    return offsets


def _hybrid(size: Sequence[int], axis_types: Sequence[RegionType]) -> list[Axes]:
    """The centre, then the box over the cube's axes, then the arms along the others."""
    dims = len(size)
    steps = [
        [k - (width - 1) // 2 for k in range(width) if k != (width - 1) // 2] for width in size
    ]
    offsets = [(0,) * dims]
    for axis in sorted(range(dims), key=lambda axis: axis_types[axis]):
        starts = offsets if axis_types[axis] == RegionType.HYPER_CUBE else offsets[:1]
        offsets += [each for start in starts for each in _along(axis, dims, steps[axis], start)]
    return offsets


class KernelGenerator:
    def __init__(
        self,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: Any = None,
        expand_coordinates: bool = False,
        axis_types: Sequence[RegionType] | None = None,
        dimension: int = -1,
    ) -> None:
        if dimension is None or dimension < 1:
            raise ArgumentError("a layer needs `dimension`, the number of its spatial axes")
        self.region_type, self.axis_types = RegionType(region_type), axis_types
        self.dimension, self.expand_coordinates = dimension, expand_coordinates
        self.region_offsets = torch.as_tensor(
            [] if region_offsets is None else region_offsets
        ).int()
        custom = self.region_type is RegionType.CUSTOM
        if custom and kernel_size == -1:
            kernel_size = 1
        self.kernel_size, self.kernel_stride, self.kernel_dilation = (
            list(per_axis(name, convert_to_int_list(value, dimension, name), dimension))
            for name, value in (
                ("kernel_size", kernel_size),
                ("stride", stride),
                ("dilation", dilation),
            )
        )
        if custom != bool(self.region_offsets.numel()) or (
            custom and self.region_offsets.shape[1:] != (dimension,)
        ):
            raise ArgumentError(
                f"RegionType.CUSTOM goes with region_offsets of the shape [offsets, {dimension}]"
            )
        if axis_types is not None and len(axis_types) != dimension:
            raise ArgumentError(f"axis_types must name a region for each of {dimension} axes")
        offsets: list[Axes] = [tuple(offset) for offset in self.region_offsets.tolist()]
        if self.region_type is RegionType.HYPER_CROSS:
            offsets = _cross(self.kernel_size)
        elif not custom and axis_types and RegionType.HYPER_CROSS in axis_types:
            offsets = _hybrid(self.kernel_size, axis_types)
        self._offsets = tuple(offsets)
        self.kernel_volume = len(offsets) or math.prod(self.kernel_size)

    @property
    def _region(self) -> Region:
        return Region(tuple(self.kernel_size), tuple(self.kernel_dilation), self._offsets)

    def _describe(self) -> str:
        shape = self.region_type.name.lower() + ", " if self._offsets else ""
        return (
            f"{shape}kernel_size={self.kernel_size}, stride={self.kernel_stride}, "
            f"dilation={self.kernel_dilation}"
        )

    def __repr__(self) -> str:
        return f"KernelGenerator({self._describe()})"
