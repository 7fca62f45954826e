"""spconv's convolutions, with its layout of weights."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from lacenet._errors import ArgumentError
from lacenet.spconv.core import ConvAlgo, SparseConvTensor
from lacenet.spconv.modules import SparseModule
from lacenet.torch._autograd import CONV, CONV_TRANSPOSE, Step
from lacenet.torch._kernel import Axes, Kernel, per_axis
from lacenet.torch._operations import convolve
from lacenet.torch._rows import to_rows


class SparseConvolution(SparseModule):
    """The weight is [out, *kernel_size, in]. `algo`, `fp32_accum` and the like do nothing."""

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Axes = 3,
        stride: Axes = 1,
        padding: Axes = 0,
        dilation: Axes = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Axes = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(name)
        if groups != 1 or record_voxel_count:
            raise ArgumentError("groups must be 1, and record_voxel_count false")
        window = Kernel.of(ndim, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride = list(window.kernel), list(window.stride)
        self.padding, self.dilation = list(window.padding), list(window.dilation)
        self.output_padding = list(per_axis("output_padding", output_padding, ndim, least=0))
        self.ndim, self.in_channels, self.out_channels = ndim, in_channels, out_channels
        self.subm, self.transposed, self.inverse = subm, transposed, inverse
        self.groups, self.indice_key, self.algo, self.fp32_accum = (
            groups,
            indice_key,
            algo,
            fp32_accum,
        )
        if subm:
            window = Kernel.of(ndim, kernel_size, dilation=dilation)._replace(submanifold=True)
        self._window = window
        self.conv1x1 = max(window.kernel + window.stride) == 1
        if self.conv1x1 and any(window.padding):
            raise ArgumentError("a layer of size 1 and stride 1 takes no padding")

        shape = (out_channels, *window.kernel, in_channels)
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.bias: nn.Parameter | None
        self.register_parameter(
            "bias", nn.Parameter(self.weight.new_empty(out_channels)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.in_channels * self._window.taps)
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "indice_key")
        settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{self.in_channels}, {self.out_channels}, {settings}, bias={self.bias is not None}"

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        if self.conv1x1:
            # spconv reads this [out, in] memory as [in, out], and checkpoints were trained so.
            weight = self.weight.reshape(self.in_channels, self.out_channels).T
            return input.replace_feature(_linear(input.features, weight, self.bias))
        if self.inverse:
            return self._undo(input)
        if self.subm and self._window.taps % 2 == 0:
            raise ArgumentError(f"a submanifold kernel must be odd, not {self.kernel_size}")
        if self.transposed and (any(self.output_padding) or max(self.dilation) > 1):
            return self._spread_and_crop(input)
        return self._slide(input, self.indice_key)

    def _convolve(self, by_site: Tensor, step: Step) -> Tensor:
        weight = self.weight.reshape(self.out_channels, -1, self.in_channels).permute(1, 2, 0)
        return convolve(by_site, step, weight, self.bias)

    def _slide(self, x: SparseConvTensor, key: Any) -> SparseConvTensor:
        grid, by_site = x._by_site()
        target = grid.derive(self._window, self.transposed)
        step = Step(CONV_TRANSPOSE if self.transposed else CONV, self._window, grid, target)
        return x._after(step, self._convolve(by_site, step), key)

    def _spread_and_crop(self, x: SparseConvTensor) -> SparseConvTensor:
        """spconv sizes a transposed layer's field as if there were no dilation."""
        axes = zip(x.spatial_shape, *self._window[:3], self.output_padding)
        shape = [(n - 1) * stride - 2 * pad + k + extra for n, k, stride, pad, extra in axes]
        roomy = x.shadow_copy()
        roomy.spatial_shape = [n + extra for n, extra in zip(x.spatial_shape, self.output_padding)]
        y = self._slide(roomy, None)
        inside = (y.indices[:, 1:] < y.indices.new_tensor(shape)).all(dim=1)
        y.features, y.indices, y.spatial_shape = y.features[inside], y.indices[inside], shape
        return y

    def _undo(self, x: SparseConvTensor) -> SparseConvTensor:
        earlier = x.find_indice_pair(self.indice_key)
        if earlier is None:
            raise ArgumentError(
                f"an inverse layer needs an earlier layer, not submanifold, with its indice_key "
                f"{self.indice_key!r}; there are {list(x.indice_dict)}"
            )
        kind, window, fine, coarse, _ = earlier.step
        assert coarse
        if (window.kernel, earlier.out_spatial_shape) != (self._window.kernel, x.spatial_shape):
            raise ArgumentError(
                f"the layer with the indice_key {self.indice_key!r} had the kernel {window.kernel} "
                f"and gave the shape {earlier.out_spatial_shape}; its inverse has "
                f"{self._window.kernel} and is given {x.spatial_shape}"
            )
        step = Step(CONV if kind == CONV_TRANSPOSE else CONV_TRANSPOSE, window, coarse, fine)
        y = x.replace_feature(to_rows(self._convolve(x.features, step), fine.rows))
        y.indices, y.spatial_shape = earlier.indices, earlier.spatial_shape
        return y


def _linear(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Like the other layers, it takes half-precision features with float32 weights."""
    dtype = features.dtype
    return nn.functional.linear(
        features, weight.to(dtype), None if bias is None else bias.to(dtype)
    )


class _Sliding(SparseConvolution):
    _dims: int
    _subm = _transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Axes,
        stride: Axes = 1,
        padding: Axes = 0,
        dilation: Axes = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        **options: Any,
    ) -> None:
        sizes = (in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        options.update(subm=self._subm, transposed=self._transposed)
        super().__init__(self._dims, *sizes, bias, indice_key=indice_key, algo=algo, **options)


class _Inverse(SparseConvolution):
    _dims: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Axes,
        indice_key: Any,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        **options: Any,
    ) -> None:
        options.update(bias=bias, inverse=True, indice_key=indice_key, algo=algo)
        super().__init__(self._dims, in_channels, out_channels, kernel_size, **options)


class SparseConv1d(_Sliding):
    _dims = 1


class SparseConv2d(_Sliding):
    _dims = 2


class SparseConv3d(_Sliding):
    _dims = 3


class SparseConv4d(_Sliding):
    _dims = 4


class SubMConv1d(_Sliding):
    _dims, _subm = 1, True


class SubMConv2d(_Sliding):
    _dims, _subm = 2, True


class SubMConv3d(_Sliding):
    _dims, _subm = 3, True


class SubMConv4d(_Sliding):
    _dims, _subm = 4, True


class SparseConvTranspose1d(_Sliding):
    _dims, _transposed = 1, True


class SparseConvTranspose2d(_Sliding):
    _dims, _transposed = 2, True


class SparseConvTranspose3d(_Sliding):
    _dims, _transposed = 3, True


class SparseConvTranspose4d(_Sliding):
    _dims, _transposed = 4, True


class SparseInverseConv1d(_Inverse):
    _dims = 1


class SparseInverseConv2d(_Inverse):
    _dims = 2


class SparseInverseConv3d(_Inverse):
    _dims = 3


class SparseInverseConv4d(_Inverse):
    _dims = 4
