"""spconv's pools."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from lacenet.spconv.core import ConvAlgo, SparseConvTensor
from lacenet.spconv.modules import SparseModule
from lacenet.torch._autograd import AVG_POOL, MAX_POOL, Step
from lacenet.torch._kernel import Axes, Kernel
from lacenet.torch._operations import WHOLE, pool


class _Pool(SparseModule):
    ndim: int
    _kind: int

    def __init__(
        self,
        kernel_size: Axes,
        stride: Axes | None = None,
        padding: Axes = 0,
        dilation: Axes = 1,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        stride = kernel_size if stride is None else stride
        self._window = Kernel.of(self.ndim, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride = list(self._window.kernel), list(self._window.stride)
        self.padding, self.dilation = list(self._window.padding), list(self._window.dilation)
        self.indice_key, self.algo = indice_key, algo

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        grid, by_site = input._by_site()
        step = Step(self._kind, self._window, grid, grid.derive(self._window))
        pooled = pool(by_site, step)
        # spconv's maximum starts from 0.
        return input._after(
            step, pooled.relu() if self._kind == MAX_POOL else pooled, self.indice_key
        )


class _GlobalPool(SparseModule):
    _kind: int

    def forward(self, input: SparseConvTensor) -> Tensor:
        grid, by_site = input._by_site()
        return pool(by_site, Step(self._kind, WHOLE[False], grid))


class SparseGlobalMaxPool(_GlobalPool):
    _kind = MAX_POOL


class SparseGlobalAvgPool(_GlobalPool):
    _kind = AVG_POOL


class SparseMaxPool1d(_Pool):
    ndim, _kind = 1, MAX_POOL


class SparseMaxPool2d(_Pool):
    ndim, _kind = 2, MAX_POOL


class SparseMaxPool3d(_Pool):
    ndim, _kind = 3, MAX_POOL


class SparseMaxPool4d(_Pool):
    ndim, _kind = 4, MAX_POOL


class SparseAvgPool1d(_Pool):
    ndim, _kind = 1, AVG_POOL


class SparseAvgPool2d(_Pool):
    ndim, _kind = 2, AVG_POOL


class SparseAvgPool3d(_Pool):
    ndim, _kind = 3, AVG_POOL
