"""What one operation is, apart from its tensors."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

from lacenet.torch._grid import Grid
from lacenet.torch._kernel import Kernel

CONV, CONV_TRANSPOSE, MAX_POOL, AVG_POOL, SUM_POOL, BATCH_NORM = range(6)


class Filter(NamedTuple):
    """A convolution's channels, and the order of its weight's axes that gives taps, in, out."""

    in_channels: int
    out_channels: int
    groups: int
    order: tuple[int, ...]

    def by_tap(self, weight: Tensor) -> Tensor:
        """The weight as [taps, in / groups, out], with the last axis's taps adjacent."""
        shape = (-1, self.in_channels // self.groups, self.out_channels)
        return weight.permute(self.order).reshape(shape)


class Statistics(NamedTuple):
    """A batch norm's running statistics, and what it does with them."""

    mean: Tensor
    variance: Tensor
    from_batch: bool
    eps: float
    momentum: float


class Step(NamedTuple):
    """Without a target, a pool takes whole samples."""

    kind: int
    kernel: Kernel
    source: Grid
    target: Grid | None = None
    filter: Filter | None = None
    statistics: Statistics | None = None
