"""Pools over windows, which ignore inactive sites, and over samples."""

from __future__ import annotations

from typing import Any

import torch

from lacenet._errors import ArgumentError
from lacenet.minkowski._base import Tensor
from lacenet.minkowski._region import KernelGenerator
from lacenet.minkowski._settings import PoolingMode
from lacenet.minkowski._tensor import SparseTensor, TensorField
from lacenet.minkowski._windowed import MinkowskiModuleBase, Windowed, require_sites
from lacenet.torch._grid import Grid
from lacenet.torch._kernel import WHOLE
from lacenet.torch._operations import pool
from lacenet.torch._rows import to_rows, to_sites
from lacenet.torch._step import AVG_POOL, MAX_POOL, POOL_TRANSPOSE, SUM_POOL, Step
from lacenet.torch._traceable import uncompiled, watching

__all__ = [
    "MinkowskiAvgPooling",
    "MinkowskiGlobalAvgPooling",
    "MinkowskiGlobalMaxPooling",
    "MinkowskiGlobalPooling",
    "MinkowskiGlobalSumPooling",
    "MinkowskiMaxPooling",
    "MinkowskiPoolingTranspose",
    "MinkowskiSumPooling",
]


class _Pooling(Windowed):
    _KIND: int

    def __init__(
        self,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        window = kernel_size, stride, dilation
        super().__init__(kernel_generator, window, dimension, self._KIND == POOL_TRANSPOSE)

    @uncompiled
    def forward(self, input: SparseTensor, coordinates: Any = None) -> SparseTensor:
        self._check(input)
        shape = self.kernel_generator
        cell = shape.kernel_size == shape.kernel_stride
        key, window, source, target = self._route(input, coordinates, cell)
        step = Step(self._KIND, window._replace(submanifold=False), source, target)
        pooled = to_rows(pool(to_sites(input._F, source.rows), step), target.rows)
        return SparseTensor._on(input._manager, key, pooled)


class MinkowskiAvgPooling(_Pooling):
    _KIND = AVG_POOL


class MinkowskiSumPooling(_Pooling):
    _KIND = SUM_POOL


class MinkowskiMaxPooling(_Pooling):
    _KIND = MAX_POOL


class MinkowskiPoolingTranspose(_Pooling):
    _KIND = POOL_TRANSPOSE

    def __init__(
        self,
        kernel_size: Any,
        stride: Any,
        dilation: Any = 1,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, dimension)
        self.kernel_generator.expand_coordinates |= expand_coordinates


def rows_by_sample(x: Tensor) -> Grid:
    """A grid that has the tensor's rows in its samples. Each point is a site of its own."""
    if not isinstance(x, TensorField):
        assert isinstance(x, SparseTensor)
        return x._sites.grid
    samples = x.coordinates[:, 0].long()
    coords = torch.stack([samples, torch.arange(len(x), device=x.device)], dim=1)
    return Grid.create(coords, None, None)


class MinkowskiGlobalPooling(MinkowskiModuleBase):
    _MODE = PoolingMode.GLOBAL_AVG_POOLING_PYTORCH_INDEX

    def __init__(self, mode: PoolingMode | None = None) -> None:
        super().__init__()
        self.pooling_mode = self._MODE if mode is None else PoolingMode(mode)

    @uncompiled
    def forward(self, input: Tensor, coordinates: Any = None) -> SparseTensor:
        if not isinstance(input, TensorField):
            require_sites(self, input)
        manager, grid = input._manager, rows_by_sample(input)
        if coordinates is not None and getattr(coordinates, "_key", coordinates) != manager._origin:
            raise ArgumentError("a global pool gives the origin of each sample, and no other sites")
        step = Step((SUM_POOL, AVG_POOL, MAX_POOL)[self.pooling_mode % 3], WHOLE[False], grid)
        pooled, present = pool(to_sites(input._F, grid.rows), step), manager._samples()
        if not len(present) == grid.samples == manager._sample_count:
            missing = manager._sample_count - grid.samples
            pooled = torch.nn.functional.pad(pooled, (0, 0, 0, missing)).index_select(0, present)
        if watching.trace:
            watching.trace.places[manager._find(manager._origin).grid] = watching.trace.samples
        return SparseTensor._on(manager, manager._origin, pooled)


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    pass


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    _MODE = PoolingMode.GLOBAL_SUM_POOLING_PYTORCH_INDEX


class MinkowskiGlobalMaxPooling(MinkowskiGlobalPooling):
    _MODE = PoolingMode.GLOBAL_MAX_POOLING_PYTORCH_INDEX
