"""spconv's pools."""

from __future__ import annotations

import operator
from typing import Any

from torch import Tensor

from lacenet.spconv._layer import WINDOW, Layer
from lacenet.spconv.core import ConvAlgo, SparseConvTensor
from lacenet.spconv.modules import SparseModule
from lacenet.torch._kernel import WHOLE, Axes, Kernel
from lacenet.torch._operations import pool
from lacenet.torch._rows import to_rows
from lacenet.torch._step import AVG_POOL, MAX_POOL, Step
from lacenet.torch._traceable import Leaf, uncompiled
from lacenet.torch._windowed import Plan


class _Pool(Layer):
    _settings = operator.attrgetter(*WINDOW)
    _kind: int

    def __init__(
        self,
        ndim: int,
        kernel_size: Axes = 3,
        stride: Axes | None = 1,
        padding: Axes = 0,
        dilation: Axes = 1,
        indice_key: Any = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        window = Kernel.of(ndim, kernel_size, stride, padding, dilation)
        super().__init__(window, subm, indice_key, algo, name)
        if record_voxel_count and not subm:
            self._count_voxels()

    def _make_plan(self) -> Plan:
        return Plan(self._make_window())

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in WINDOW[1:5])

    @uncompiled
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        window = self._current_plan().window
        grid, by_site = input._by_site()
        target = grid.derive(window)
        step = Step(self._kind, window, grid, target)
        pooled = to_rows(pool(by_site, step), target.rows)
        if self._kind == MAX_POOL:
            pooled = pooled.relu()  # spconv's maximum starts from 0.
        return self._counted(input._after(step, pooled, self.indice_key))


class SparseMaxPool(_Pool):
    _kind = MAX_POOL


class SparseAvgPool(_Pool):
    _kind = AVG_POOL


class _OfDimensions(_Pool):
    ndim: int

    def __init__(
        self,
        kernel_size: Axes,
        stride: Axes | None = None,
        padding: Axes = 0,
        dilation: Axes = 1,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = (self.ndim, kernel_size, stride, padding, dilation)
        super().__init__(*window, indice_key, False, algo, record_voxel_count, name)


class _GlobalPool(SparseModule, Leaf):
    _kind: int

    @uncompiled
    def forward(self, input: SparseConvTensor) -> Tensor:
        grid, by_site = input._by_site()
        return pool(by_site, Step(self._kind, WHOLE[False], grid))


class SparseGlobalMaxPool(_GlobalPool):
    _kind = MAX_POOL


class SparseGlobalAvgPool(_GlobalPool):
    _kind = AVG_POOL


class SparseMaxPool1d(_OfDimensions, SparseMaxPool):
    ndim = 1


class SparseMaxPool2d(_OfDimensions, SparseMaxPool):
    ndim = 2


class SparseMaxPool3d(_OfDimensions, SparseMaxPool):
    ndim = 3


class SparseMaxPool4d(_OfDimensions, SparseMaxPool):
    ndim = 4


class SparseAvgPool1d(_OfDimensions, SparseAvgPool):
    ndim = 1


class SparseAvgPool2d(_OfDimensions, SparseAvgPool):
    ndim = 2


class SparseAvgPool3d(_OfDimensions, SparseAvgPool):
    ndim = 3
