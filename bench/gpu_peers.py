"""A submanifold 3 x 3 x 3 layer in each library that gpu.py compares with.

A peer is made from coordinates and [taps, in, out] weights. `forward` gives y, and `train` gives y,
dx and the weights' gradient. It has built its map by the end of its first `train`.
"""

from __future__ import annotations

import importlib
import itertools
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor

KERNEL = (3, 3, 3)


def field_size(coords: Tensor) -> list[int]:
    """The samples, and then the size of each axis."""
    return (coords.max(dim=0).values + 1).tolist()


def pair_lists(coords: Tensor) -> list[tuple[Tensor, Tensor]]:
    """For each tap, the rows that are read and the rows that read them."""
    side = max(field_size(coords)) + 2
    places = [side**3, side**2, side, 1]
    keys = (coords.long() * torch.tensor(places, device=coords.device)).sum(dim=1)
    ordered, order = keys.sort()
    pairs = []
    for offset in itertools.product((-1, 0, 1), repeat=3):
        wanted = keys + sum(step * place for step, place in zip(offset, places[1:]))
        found = torch.searchsorted(ordered, wanted).clamp(max=len(keys) - 1)
        readers = (ordered[found] == wanted).nonzero()[:, 0]
        pairs.append((order[found[readers]], readers))
    return pairs


def convolve(x: Tensor, weight: Tensor, pairs: list[tuple[Tensor, Tensor]]) -> Tensor:
    centre = len(pairs) // 2
    y = x @ weight[centre]
    for tap, (read, readers) in enumerate(pairs):
        if tap != centre:
            y.index_add_(0, readers, x.index_select(0, read) @ weight[tap])
    return y


def gradients(
    x: Tensor, weight: Tensor, dy: Tensor, pairs: list[tuple[Tensor, Tensor]]
) -> tuple[Tensor, Tensor]:
    centre = len(pairs) // 2
    dx = dy @ weight[centre].T
    dweight = torch.empty_like(weight)
    torch.mm(x.T, dy, out=dweight[centre])
    for tap, (read, readers) in enumerate(pairs):
        if tap != centre:
            gathered = dy.index_select(0, readers)
            dx.index_add_(0, read, gathered @ weight[tap].T)
            torch.mm(x.index_select(0, read).T, gathered, out=dweight[tap])
    return dx, dweight


class PlainTorch:
    """Gather, mm and index_add. In float64 it is also the reference."""

    def __init__(self, coords: Tensor, weight: Tensor) -> None:
        self.pairs = pair_lists(coords)
        self.weight = weight

    def forward(self, x: Tensor) -> Tensor:
        return convolve(x, self.weight, self.pairs)

    def train(self, x: Tensor, dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return (self.forward(x), *gradients(x, self.weight, dy, self.pairs))


class AutogradPeer:
    """A library with weights of [out, 3, 3, 3, in] and its own backward pass."""

    def __init__(self, weight: Tensor) -> None:
        arranged = weight.permute(2, 0, 1).unflatten(1, KERNEL)
        self.weight = torch.nn.Parameter(arranged.contiguous())

    def apply(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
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

    def apply(self, x: Tensor) -> Tensor:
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

    def apply(self, x: Tensor) -> Tensor:
        return self.layer(self.sites.replace_feature(x)).features


def installed() -> dict[str, Callable[[Tensor, Tensor], Any]]:
    peers: dict[str, Callable[[Tensor, Tensor], Any]] = {"PyTorch": PlainTorch}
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
