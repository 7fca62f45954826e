"""Sparse layers for PyTorch, on the CPU and CUDA. See docs/pytorch.md."""

from lacenet.torch import _version  # noqa: F401  # isort: skip
from lacenet.torch import _patches  # noqa: F401
from lacenet.torch._export import export
from lacenet.torch._fractional import FractionalMaxPool
from lacenet.torch._layers import (
    AvgPool,
    Conv,
    ConvTranspose,
    Flatten,
    GlobalPool,
    MaxPool,
    PerSite,
)
from lacenet.torch._tensor import SparseTensor
from lacenet.torch._tree_linear import TreeLinear

__all__ = [
    "AvgPool",
    "Conv",
    "ConvTranspose",
    "Flatten",
    "FractionalMaxPool",
    "GlobalPool",
    "MaxPool",
    "PerSite",
    "SparseTensor",
    "TreeLinear",
    "export",
]
