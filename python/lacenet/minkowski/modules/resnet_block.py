"""Residual blocks, under the names that checkpoints have: conv1, norm1, conv2 and so on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import nn

from lacenet.minkowski._convolutions import MinkowskiConvolution
from lacenet.minkowski._norms import MinkowskiBatchNorm
from lacenet.minkowski.MinkowskiNonlinearity import MinkowskiReLU


class _Residual(nn.Module):
    expansion: int
    _DEPTH: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: Any = 1,
        dilation: Any = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        for number, (channels, size, step, gap) in enumerate(
            self._plan(planes, stride, dilation), 1
        ):
            conv = MinkowskiConvolution(inplanes, channels, size, step, gap, dimension=dimension)
            self.add_module(f"conv{number}", conv)
            self.add_module(f"norm{number}", MinkowskiBatchNorm(channels, momentum=bn_momentum))
            inplanes = channels
        self.relu = MinkowskiReLU(inplace=True)
        self.downsample = downsample

    def _plan(self, planes: int, stride: Any, dilation: Any) -> Sequence[Sequence[Any]]:
        """Each convolution's outputs, size, stride and dilation."""
        raise NotImplementedError

    def forward(self, x: Any) -> Any:
        y, layers = x, self._modules
        for number in range(1, self._DEPTH + 1):
            conv: Any = layers[f"conv{number}"]
            norm: Any = layers[f"norm{number}"]
            y = norm(conv(self.relu(y) if number > 1 else y))
        y += x if self.downsample is None else self.downsample(x)
        return self.relu(y)


class BasicBlock(_Residual):
    expansion, _DEPTH = 1, 2

    def _plan(self, planes: int, stride: Any, dilation: Any) -> Sequence[Sequence[Any]]:
        return (planes, 3, stride, dilation), (planes, 3, 1, dilation)


class Bottleneck(_Residual):
    expansion, _DEPTH = 4, 3

    def _plan(self, planes: int, stride: Any, dilation: Any) -> Sequence[Sequence[Any]]:
        return (planes, 1, 1, 1), (planes, 3, stride, dilation), (planes * self.expansion, 1, 1, 1)
