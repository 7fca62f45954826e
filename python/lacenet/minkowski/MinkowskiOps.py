"""Joining tensors that share a key, and going to and from dense ones."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from lacenet._errors import ArgumentError
from lacenet.minkowski._base import Tensor
from lacenet.minkowski._tensor import SparseTensor, TensorField
from lacenet.minkowski._windowed import MinkowskiModuleBase

__all__ = [
    "MinkowskiLinear",
    "MinkowskiStackCat",
    "MinkowskiStackMean",
    "MinkowskiStackSum",
    "MinkowskiStackVar",
    "MinkowskiToDenseTensor",
    "MinkowskiToFeature",
    "MinkowskiToSparseTensor",
    "cat",
    "dense_coordinates",
    "mean",
    "to_sparse",
    "to_sparse_all",
    "var",
]


class MinkowskiLinear(MinkowskiModuleBase):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    def forward(self, input: Tensor) -> Tensor:
        return input._with(self.linear(input._F))


def _operands(given: Sequence[Any]) -> tuple[Tensor, list[torch.Tensor]]:
    """The first, and the features of all. They may come as one list."""
    tensors = given[0] if len(given) == 1 and not isinstance(given[0], Tensor) else given
    if not tensors or not isinstance(tensors[0], Tensor):
        raise TypeError("this takes SparseTensors, or TensorFields")
    return tensors[0], [tensors[0]._features_of(each) for each in tensors]


def cat(*sparse_tensors: Any) -> Tensor:
    first, features = _operands(sparse_tensors)
    return first._with(torch.cat(features, dim=1))


def _sum(*sparse_tensors: Any) -> Tensor:
    first, features = _operands(sparse_tensors)
    return first._with(functools.reduce(operator.add, features))


def mean(*sparse_tensors: Any) -> Tensor:
    first, features = _operands(sparse_tensors)
    return first._with(functools.reduce(operator.add, features) / len(features))


def var(*sparse_tensors: Any) -> Tensor:
    first, features = _operands(sparse_tensors)
    return first._with(torch.stack(features).var(dim=0, correction=0))


def dense_coordinates(shape: Sequence[int]) -> torch.Tensor:
    """Every site of [samples, channels, *size]."""
    if len(shape) < 3:
        raise ArgumentError(f"a dense tensor is [samples, channels, *size], not {list(shape)}")
    return torch.cartesian_prod(*map(torch.arange, (shape[0], *shape[2:]))).int()


def to_sparse(
    x: torch.Tensor, format: str | None = None, coordinates: Any = None, device: Any = None
) -> SparseTensor:
    """The sites where some channel is not zero. A format such as "BXXC" names the axes."""
    format = format or "BC" + "X" * (x.ndim - 2)
    if x.ndim < 3 or len(format) != x.ndim or format.count("C") != 1 or format[0] != "B":
        raise ArgumentError(f'the format "{format}" does not describe a tensor of {list(x.shape)}')
    field = x.movedim(format.index("C"), -1)
    active = (field != 0).any(dim=-1)
    return SparseTensor(field[active], active.nonzero(), device=device)


def to_sparse_all(dense_tensor: torch.Tensor, coordinates: Any = None) -> SparseTensor:
    if coordinates is None:
        coordinates = dense_coordinates(dense_tensor.shape)
    return SparseTensor(dense_tensor.movedim(1, -1).flatten(0, -2), coordinates)


class MinkowskiToSparseTensor(MinkowskiModuleBase):
    def __init__(self, remove_zeros: bool = True, coordinates: Any = None) -> None:
        super().__init__()
        self.remove_zeros, self.coordinates = remove_zeros, coordinates

    def forward(self, input: TensorField | torch.Tensor) -> SparseTensor:
        if isinstance(input, TensorField):
            return input.sparse()
        # MinkowskiEngine removes zeros only when it has coordinates too, and networks learnt so.
        if self.remove_zeros and self.coordinates is not None:
            return to_sparse(input)
        return to_sparse_all(input, self.coordinates)


class MinkowskiToDenseTensor(MinkowskiModuleBase):
    def __init__(self, shape: Sequence[int] | None = None) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, input: SparseTensor) -> torch.Tensor:
        return input.dense(self.shape)[0]


class MinkowskiToFeature(MinkowskiModuleBase):
    def forward(self, x: Tensor) -> torch.Tensor:
        return x._F


class _Stack(nn.Sequential):
    """Gives each of its modules the same input, and joins their outputs."""

    _join: Any

    def forward(self, x: Tensor) -> Any:
        return self._join([module(x) for module in self])


class MinkowskiStackCat(_Stack):
    _join = staticmethod(cat)


class MinkowskiStackSum(_Stack):
    _join = staticmethod(_sum)


class MinkowskiStackMean(_Stack):
    _join = staticmethod(mean)


class MinkowskiStackVar(_Stack):
    _join = staticmethod(var)
