"""Sparse layers for PyTorch, on the CPU and CUDA. See docs/pytorch.md."""

from lacenet.torch._export import export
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

__all__ = [
    "AvgPool",
    "Conv",
    "ConvTranspose",
    "Flatten",
    "GlobalPool",
    "MaxPool",
    "PerSite",
    "SparseTensor",
    "export",
]
