"""The layers that PyTorch lacks. Its own serve for batch norm, activations, dropout and linear."""

from __future__ import annotations

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lacenet._errors import ArgumentError
from lacenet.torch._autograd import AVG_POOL, CONV, CONV_TRANSPOSE, MAX_POOL, SUM_POOL, Step
from lacenet.torch._grid import Grid
from lacenet.torch._kernel import Axes, Kernel
from lacenet.torch._operations import WHOLE, convolve, flatten_field, pool
from lacenet.torch._tensor import SparseTensor

POOL_MODES = {"avg": AVG_POOL, "max": MAX_POOL, "sum": SUM_POOL}


def require_sparse(layer: nn.Module, x: object) -> None:
    if not isinstance(x, SparseTensor):
        raise TypeError(f"{type(layer).__name__} takes a SparseTensor, not a {type(x).__name__}")


class _Windowed(nn.Module):
    def __init__(self, window: Kernel) -> None:
        super().__init__()
        self._window = window

    def _window_for(self, x: SparseTensor) -> Kernel:
        require_sparse(self, x)
        return self._window._replace(ground=True) if x._ground else self._window

    def extra_repr(self) -> str:
        usual = Kernel.of(len(self._window.kernel), 1)._replace(kernel=())
        settings = zip(Kernel._fields, self._window, usual)
        return ", ".join(f"{name}={value}" for name, value, other in settings if value != other)


class _Filtered(_Windowed):
    def __init__(
        self, window: Kernel, in_channels: int, out_channels: int, groups: int, bias: bool
    ) -> None:
        super().__init__(window)
        if (
            min(in_channels, out_channels, groups) < 1
            or math.gcd(in_channels, out_channels) % groups
        ):
            raise ArgumentError(
                f"{in_channels} channels cannot become {out_channels} in {groups} groups"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.weight = nn.Parameter(torch.empty(window.taps, in_channels // groups, out_channels))
        self.bias: nn.Parameter | None
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws from the range that PyTorch's dense convolutions use."""
        bound = 1 / math.sqrt(self.weight.shape[0] * self.weight.shape[1])
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def _convolve(self, kind: int, window: Kernel, x: SparseTensor, target: Grid) -> SparseTensor:
        step = Step(kind, window, x._grid, target, self.groups)
        return x._on(target, convolve(x._features, step, self.weight, self.bias), x._ground)

    def extra_repr(self) -> str:
        groups = f", groups={self.groups}" if self.groups > 1 else ""
        bias = ", bias=False" if self.bias is None else ""
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}{groups}{bias}"


class Conv(_Filtered):
    """A convolution. Its weight is [taps, in / groups, out], with the last axis's taps adjacent."""

    def __init__(
        self,
        dims: int,
        in_channels: int,
        out_channels: int,
        kernel: Axes,
        stride: Axes = 1,
        padding: Axes = 0,
        dilation: Axes = 1,
        *,
        submanifold: bool = False,
        bias: bool = True,
        groups: int = 1,
        min_active: int = 1,
        simplex: bool = False,
    ) -> None:
        window = Kernel.of(dims, kernel, stride, padding, dilation)
        if not 1 <= min_active <= window.taps:
            raise ArgumentError(f"min_active must be from 1 to {window.taps}, not {min_active}")
        window = window._replace(min_active=min_active, submanifold=submanifold, simplex=simplex)
        super().__init__(window, in_channels, out_channels, groups, bias)

    def forward(self, x: SparseTensor) -> SparseTensor:
        window = self._window_for(x)
        return self._convolve(CONV, window, x, x._grid.derive(window))


class ConvTranspose(_Filtered):
    """Spreads each site over its window. The weight is laid out as `Conv`'s."""

    def __init__(
        self,
        dims: int,
        in_channels: int,
        out_channels: int,
        kernel: Axes,
        stride: Axes = 1,
        padding: Axes = 0,
        dilation: Axes = 1,
        *,
        bias: bool = True,
        groups: int = 1,
        simplex: bool = False,
    ) -> None:
        window = Kernel.of(dims, kernel, stride, padding, dilation)._replace(simplex=simplex)
        super().__init__(window, in_channels, out_channels, groups, bias)

    def forward(self, x: SparseTensor, to: SparseTensor | None = None) -> SparseTensor:
        """The result is on the sites of `to`, an earlier tensor, or else on all that it reaches."""
        window = self._window_for(x)
        target = x._grid.derive(self._window, transposed=True) if to is None else to._grid
        return self._convolve(CONV_TRANSPOSE, window, x, target)


class _Pool(_Windowed):
    _kind: int

    def __init__(
        self,
        dims: int,
        kernel: Axes,
        stride: Axes | None = None,
        padding: Axes = 0,
        dilation: Axes = 1,
        *,
        simplex: bool = False,
    ) -> None:
        window = Kernel.of(dims, kernel, kernel if stride is None else stride, padding, dilation)
        super().__init__(window._replace(simplex=simplex))

    def forward(self, x: SparseTensor) -> SparseTensor:
        window = self._window_for(x)
        if window.ground and any(window.padding):
            raise ArgumentError("a pool takes padding only with a zero background")
        target = x._grid.derive(window)
        return x._on(
            target, pool(x._features, Step(self._kind, window, x._grid, target)), x._ground
        )


class MaxPool(_Pool):
    """The maximum over each window's active sites or, with a ground background, over all of it."""

    _kind = MAX_POOL


class AvgPool(_Pool):
    """The mean over each window's active sites or, with a ground background, over all of it."""

    _kind = AVG_POOL


class GlobalPool(nn.Module):
    """Reduces each sample's active sites to a row of an ordinary tensor."""

    def __init__(self, mode: Literal["avg", "max", "sum"] = "avg") -> None:
        super().__init__()
        if mode not in POOL_MODES:
            raise ArgumentError(f'the mode is "avg", "max" or "sum", not {mode!r}')
        self.mode = mode

    def forward(self, x: SparseTensor) -> Tensor:
        require_sparse(self, x)
        return pool(x._features, Step(POOL_MODES[self.mode], WHOLE[x._ground], x._grid))

    def extra_repr(self) -> str:
        return self.mode


class Flatten(nn.Module):
    """Each sample's whole field as a row of an ordinary tensor, channel first."""

    def forward(self, x: SparseTensor) -> Tensor:
        require_sparse(self, x)
        return flatten_field(x._features, x._grid, x._ground)


class PerSite(nn.Module):
    """Applies any module of [rows, channels] to the features."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: SparseTensor, *arguments: Any) -> SparseTensor:
        require_sparse(self, x)
        return x.replace(self.module(x._features, *arguments))
