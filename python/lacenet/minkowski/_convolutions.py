"""Convolutions. A kernel is [offsets, in, out], and the first axis's offsets are adjacent."""

from __future__ import annotations

import copy
import math
from typing import Any

import torch
from torch import nn

from lacenet._errors import ArgumentError
from lacenet.minkowski._region import KernelGenerator
from lacenet.minkowski._tensor import SparseTensor
from lacenet.minkowski._windowed import Windowed
from lacenet.torch._autograd import run
from lacenet.torch._fusion import may_fuse
from lacenet.torch._kernel import Kernel
from lacenet.torch._operations import convolve_rows
from lacenet.torch._step import CONV, CONV_TRANSPOSE, Filter, Step
from lacenet.torch._traceable import uncompiled
from lacenet.torch._windowed import check_groups

_MANY_ROWS = 100
_SINGLE = {dims: Kernel.of(dims, 1)._replace(submanifold=True) for dims in range(1, 5)}


class MinkowskiConvolutionBase(Windowed):
    use_mm = False
    _groups = 1

    def _make_weights(self, inputs: int, outputs: int, shape: tuple[int, ...], bias: bool) -> None:
        check_groups(inputs, outputs, self._groups)
        self.in_channels, self.out_channels, self._shape = inputs, outputs, shape
        self._filter = Filter(inputs, outputs, self._groups, ()).as_by_tap()
        self.kernel = nn.Parameter(torch.empty(shape))
        self.bias: nn.Parameter | None
        self.register_parameter("bias", nn.Parameter(torch.empty(1, outputs)) if bias else None)
        self.reset_parameters(self.is_transpose)

    def _prepare(self, inputs: int, outputs: int, bias: bool, expand_coordinates: bool) -> None:
        shape = self.kernel_generator = copy.copy(self.kernel_generator)
        shape.expand_coordinates = expand_coordinates
        centre = not any(any(offset) for offset in shape._offsets)
        self.use_mm = centre and shape.kernel_volume == max(shape.kernel_stride) == 1
        taps = () if self.use_mm else (shape.kernel_volume,)
        self._make_weights(inputs, outputs, (*taps, inputs, outputs), bias)

    def reset_parameters(self, is_transpose: bool = False) -> None:
        channels = self.out_channels if is_transpose else self.in_channels
        bound = 1 / math.sqrt(channels * self.kernel_generator.kernel_volume)
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    @uncompiled
    def forward(self, input: SparseTensor, coordinates: Any = None) -> SparseTensor:
        self._check(input)
        kernel: Any
        bias: Any
        try:  # A module takes a microsecond to find a parameter by its name.
            kernel, bias = self._parameters["kernel"], self._parameters["bias"]
        except KeyError:
            kernel, bias = self.kernel, self.bias
        features = input._F
        inputs, outputs = self.in_channels, self.out_channels
        if features.shape[1] != inputs:
            raise ArgumentError(f"the layer takes {inputs} channels, not {features.shape[1]}")
        if kernel.shape != self._shape or (bias is not None and bias.numel() != outputs):
            raise ArgumentError(
                f"the layer needs a kernel of {list(self._shape)}, and a bias of {outputs} if any"
            )
        if self.use_mm:
            return input._with(self._mix(input, kernel, bias))
        key, window, source, target = self._route(input, coordinates)
        step = Step(
            CONV_TRANSPOSE if self.is_transpose else CONV, window, source, target, self._filter
        )
        kernel = kernel if len(self._shape) == 3 else kernel.unsqueeze(1)
        y = convolve_rows(features, step, kernel, None if bias is None else bias.reshape(outputs))
        return SparseTensor._on(input._manager, key, y)

    def _mix(self, x: SparseTensor, kernel: torch.Tensor, bias: torch.Tensor | None) -> Any:
        """On the CPU, for many rows, the library is quicker than PyTorch's product."""
        features = x._F
        if not (features.is_cpu and may_fuse(features) and len(features) >= _MANY_ROWS):
            return (
                torch.mm(features, kernel) if bias is None else torch.addmm(bias, features, kernel)
            )
        grid = x._sites.grid  # Each row reads itself, so their order does not matter.
        step = Step(CONV, _SINGLE[grid.dims], grid, grid, self._filter)
        return run(step, features, kernel[None], None if bias is None else bias.flatten())

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, out={self.out_channels}, {super().extra_repr()}"


class _Convolution(MinkowskiConvolutionBase):
    _TRANSPOSED = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: Any = None,
        dimension: int | None = None,
    ) -> None:
        window = kernel_size, stride, dilation
        super().__init__(kernel_generator, window, dimension, self._TRANSPOSED)
        self._prepare(in_channels, out_channels, bias, expand_coordinates)


class MinkowskiConvolution(_Convolution):
    """Keeps the sites or, with a stride, floors them to multiples of the new tensor stride."""


class MinkowskiConvolutionTranspose(_Convolution):
    """Lands on the manager's first sites of the new tensor stride, or makes them."""

    _TRANSPOSED = True


class MinkowskiGenerativeConvolutionTranspose(MinkowskiConvolutionBase):
    """Makes every site that it reaches."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: Any = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_generator, (kernel_size, stride, dilation), dimension, True)
        self._prepare(in_channels, out_channels, bias, True)


class MinkowskiChannelwiseConvolution(MinkowskiConvolutionBase):
    """Its kernel is [offsets, channels]."""

    def __init__(
        self,
        in_channels: int,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        dimension: int = -1,
    ) -> None:
        super().__init__(kernel_generator, (kernel_size, stride, dilation), dimension)
        self._groups = in_channels
        shape = self.kernel_generator.kernel_volume, in_channels
        self._make_weights(in_channels, in_channels, shape, bias)
