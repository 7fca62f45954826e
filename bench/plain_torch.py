"""Sparse convolution in plain PyTorch: gather, mm and index_add over lists of pairs."""

from __future__ import annotations

import itertools

import torch
from torch import Tensor

Pairs = list[tuple[Tensor, Tensor]]  # for each tap, the rows that are read and those that read them


def keys_of(coords: Tensor) -> tuple[Tensor, list[int]]:
    """One number for each [sample, x, y, z] row, and what a step along each column adds to it."""
    side = int(coords.max()) + 2
    places = [side**3, side**2, side, 1]
    return (coords.long() * torch.tensor(places, device=coords.device)).sum(dim=1), places


def submanifold_pairs(coords: Tensor) -> Pairs:
    """Of a 3 x 3 x 3 kernel. Half follow from symmetry."""
    keys, places = keys_of(coords)
    ordered, order = keys.sort()
    pairs = []
    for offset in list(itertools.product((-1, 0, 1), repeat=3))[:14]:
        wanted = keys + sum(step * place for step, place in zip(offset, places[1:]))
        found = torch.searchsorted(ordered, wanted).clamp(max=len(keys) - 1)
        readers = (ordered[found] == wanted).nonzero()[:, 0]
        pairs.append((order[found[readers]], readers))
    return pairs + [(readers, read) for read, readers in reversed(pairs[:-1])]


def halve(coords: Tensor) -> tuple[Tensor, Pairs]:
    """The sites and pairs of a 2 x 2 x 2 kernel with stride 2."""
    halved = torch.cat([coords[:, :1], coords[:, 1:] // 2], dim=1)
    keys, parents = torch.unique(keys_of(halved)[0], return_inverse=True)
    coarse = halved.new_empty(len(keys), 4).index_copy_(0, parents, halved)
    taps = (coords[:, 1:] % 2 * torch.tensor([4, 2, 1], device=coords.device)).sum(dim=1)
    children = [(taps == tap).nonzero()[:, 0] for tap in range(8)]
    return coarse, [(rows, parents[rows]) for rows in children]


def add_taps(y: Tensor, x: Tensor, weight: Tensor, pairs: Pairs, done: int = -1) -> Tensor:
    """Adds to y the products of every tap but `done`. The weights are [taps, in, out]."""
    for tap, (read, readers) in enumerate(pairs):
        if tap != done:
            y.index_add_(0, readers, x.index_select(0, read) @ weight[tap])
    return y


def submanifold(x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
    centre = len(pairs) // 2
    return add_taps(x @ weight[centre], x, weight, pairs, centre)


def submanifold_gradients(
    x: Tensor, weight: Tensor, dy: Tensor, pairs: Pairs
) -> tuple[Tensor, Tensor]:
    """Those of x and of the weights."""
    centre = len(pairs) // 2
    dx, dweight = dy @ weight[centre].T, torch.empty_like(weight)
    torch.mm(x.T, dy, out=dweight[centre])
    for tap, (read, readers) in enumerate(pairs):
        if tap != centre:
            gathered = dy.index_select(0, readers)
            dx.index_add_(0, read, gathered @ weight[tap].T)
            torch.mm(x.index_select(0, read).T, gathered, out=dweight[tap])
    return dx, dweight
