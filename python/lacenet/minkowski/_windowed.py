"""What convolutions and local pools share: finding the output's sites, and the step to them."""

from __future__ import annotations

from typing import Any

import torch

from lacenet._errors import ArgumentError
from lacenet.minkowski._manager import CoordinateMapKey
from lacenet.minkowski._region import KernelGenerator
from lacenet.minkowski._sites import between, over, times
from lacenet.minkowski._tensor import SparseTensor
from lacenet.torch._grid import Grid
from lacenet.torch._kernel import Kernel
from lacenet.torch._traceable import Leaf


class MinkowskiModuleBase(Leaf):
    pass


def require_sites(layer: torch.nn.Module, x: object) -> None:
    if not isinstance(x, SparseTensor):
        raise TypeError(f"{type(layer).__name__} takes a SparseTensor, not a {type(x).__name__}")


class Windowed(MinkowskiModuleBase):
    def __init__(
        self,
        generator: KernelGenerator | None,
        window: tuple[Any, Any, Any],
        dimension: Any,
        is_transpose: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_generator = generator or KernelGenerator(*window, dimension=dimension)
        self.dimension, self.is_transpose = self.kernel_generator.dimension, is_transpose

    def _check(self, x: SparseTensor) -> None:
        require_sites(self, x)
        if self.dimension != x._manager.D:
            raise ArgumentError(f"a {self.dimension}-D layer cannot take sites of {x.D} dimensions")

    def _target(self, x: SparseTensor, coordinates: Any) -> CoordinateMapKey:
        shape, manager = self.kernel_generator, x._manager
        by = shape.kernel_stride
        if (
            coordinates is None
            and max(by) == 1
            and not (self.is_transpose or shape.expand_coordinates)
        ):
            return x._key
        if isinstance(coordinates, SparseTensor):
            x._check_manager(coordinates)
            return coordinates._key
        if isinstance(coordinates, CoordinateMapKey):
            return coordinates
        if coordinates is not None:
            stride = (over if self.is_transpose else times)(x.tensor_stride, by)
            return manager._insert(coordinates.to(x.device), stride)[0]
        if self.is_transpose:
            return manager._spread(x._key, by, shape._region, shape.expand_coordinates)
        if shape.expand_coordinates:
            return manager._expanded(x._key, by, shape._region)
        return manager._strided(x._key, by)

    def _route(
        self, x: SparseTensor, coordinates: Any, cell: bool = False
    ) -> tuple[CoordinateMapKey, Kernel, Grid, Grid]:
        """The output's key, and the window from the input's grid to the output's."""
        key, region = self._target(x, coordinates), self.kernel_generator._region
        source = x._sites
        if key is x._key and not (cell or self.is_transpose):
            return key, source.window(region), source.grid, source.grid
        target = x._manager._find(key)
        if not self.is_transpose:
            return key, *between(source, target, region, cell)
        window, fine, coarse = between(target, source, region, cell)
        return key, window._replace(submanifold=False), coarse, fine

    def extra_repr(self) -> str:
        return self.kernel_generator._describe()
