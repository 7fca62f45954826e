"""A submanifold 3 x 3 x 3 layer in each library that gpu.py compares with.

A peer is made from coordinates and [taps, in, out] weights. `forward` gives y, and `train` gives y,
dx and the weights' gradient. It has built its map by the end of its first `train`.
"""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any, Callable

import torch
from plain_torch import submanifold, submanifold_gradients, submanifold_pairs
from torch import Tensor

KERNEL = (3, 3, 3)
Maker = Callable[[Tensor, Tensor], Any]


def field_size(coords: Tensor) -> list[int]:
    """The samples, and then the size of each axis."""
    return (coords.max(dim=0).values + 1).tolist()


class PlainTorch:
    """Gather, mm and index_add. In float64 it is also the reference."""

    def __init__(self, coords: Tensor, weight: Tensor) -> None:
        self.pairs = submanifold_pairs(coords)
        self.weight = weight

    def forward(self, x: Tensor) -> Tensor:
        return submanifold(x, self.weight, self.pairs)

    def train(self, x: Tensor, dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return (self.forward(x), *submanifold_gradients(x, self.weight, dy, self.pairs))


class AutogradPeer:
    """A library with weights of [out, 3, 3, 3, in] and its own backward pass."""

    def __init__(self, weight: Tensor) -> None:
        arranged = weight.permute(2, 0, 1).unflatten(1, KERNEL)
        self.weight = torch.nn.Parameter(arranged.contiguous())

    def apply(self, x: Tensor) -> Any:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Any:
        with torch.no_grad():
            return self.apply(x)

    def train(self, x: Tensor, dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = x.detach().requires_grad_()
        y = self.apply(x)
        dx, dweight = torch.autograd.grad(y, (x, self.weight), dy)
        return y, dx, dweight.flatten(1, 3).permute(1, 2, 0)


class FlexGemm(AutogradPeer):
    def __init__(self, library: Any, coords: Tensor, weight: Tensor) -> None:
        super().__init__(weight)
        samples, *size = field_size(coords)
        self.convolve = library.sparse_submanifold_conv3d
        self.coords, self.shape = coords, torch.Size([samples, weight.shape[1], *size])
        self.bias = weight.new_zeros(weight.shape[2])  # its backward pass needs one
        self.cache = None

    def apply(self, x: Tensor) -> Any:
        y, self.cache = self.convolve(
            x, self.coords, self.shape, self.weight, self.bias, self.cache
        )
        return y


class Spconv(AutogradPeer):
    def __init__(self, library: Any, coords: Tensor, weight: Tensor) -> None:
        super().__init__(weight)
        samples, *size = field_size(coords)
        self.layer = library.SubMConv3d(*weight.shape[1:], 3, bias=False, indice_key="map")
        self.layer.weight = self.weight
        features = weight.new_zeros(len(coords), weight.shape[1])
        self.sites = self.layer(library.SparseConvTensor(features, coords, size, samples))

    def apply(self, x: Tensor) -> Any:
        return self.layer(self.sites.replace_feature(x)).features


def installed() -> dict[str, Maker]:
    peers: dict[str, Maker] = {"PyTorch": PlainTorch}
    for name, module, peer in (
        ("FlexGEMM", "flex_gemm.ops.spconv", FlexGemm),
        ("spconv", "spconv.pytorch", Spconv),
        ("spconv-triton", "spconv_triton.pytorch", Spconv),
    ):
        try:
            peers[name] = partial(peer, importlib.import_module(module))
        except ImportError as error:
            print(f"{name} is left out: {error}")
    return peers
