"""Finds the grid for a tensor of indices, which programs share, replace and change in place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional, cast

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from lacenet.torch._grid import Grid
from lacenet.torch._traceable import uncompiled


class _Known:
    """A grid, and the means to tell whether the indices are still those that it was made from."""

    def __init__(self, indices: Tensor, grid: Grid) -> None:
        self.grid = grid
        # PyTorch counts writes, but not NumPy's nor in inference mode. Comparing waits for a GPU.
        counted = indices.is_cuda and not indices.is_inference()
        self._copy = None if counted else indices.clone()
        self._version = indices._version if counted else None

    def holds_for(self, indices: Tensor) -> bool:
        if self._copy is None:
            return indices._version == self._version
        return torch.equal(indices, self._copy)


_known = WeakIdKeyDictionary()


@uncompiled
def grid_of(indices: Tensor, shape: Sequence[int], samples: int) -> Grid:
    known = cast(Optional[_Known], _known.get(indices))
    if (
        known is None
        or (known.grid.size, known.grid.samples) != (tuple(shape), samples)
        or not known.holds_for(indices)
    ):
        known = _known[indices] = _Known(indices, Grid.create(indices, int(samples), shape))
    return known.grid


@uncompiled
def indices_of(grid: Grid) -> Tensor:
    """New indices for a derived grid, which lead back to it while they stay as they are."""
    with torch.inference_mode(False):
        indices = grid.coords()
    _known[indices] = _Known(indices, grid)
    return indices
