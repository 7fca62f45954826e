"""The classifier in which related classes share weights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from lacenet._errors import ArgumentError
from lacenet.torch._tensor import SparseTensor
from lacenet.torch._traceable import Leaf, traceable

_Rows = TypeVar("_Rows", Tensor, SparseTensor)


def _ancestors(parents: Sequence[int]) -> Iterator[Tensor]:
    """Each node's ancestor 1, 2, 4 ... steps up. One more node stands for all above the root."""
    nodes = len(parents)
    if list(parents).count(-1) != 1 or not all(-1 <= parent < nodes for parent in parents):
        raise ArgumentError("each parent must be a node's number, or -1 for the one root")
    above = torch.tensor([*parents, -1]) % (nodes + 1)
    for _ in range(nodes.bit_length()):
        yield above
        above = above[above]
        if bool((above == nodes).all()):
            return
    raise ArgumentError(f"node {int((above != nodes).nonzero()[0])} is on or under a cycle")


@traceable
def tree_linear(features: Tensor, layer: TreeLinear) -> Tensor:
    offsets = layer.weight.view_as(layer.weight)
    if offsets.requires_grad:
        offsets.register_hook(lambda gradient: gradient / layer.leaf_counts)
    sums = functional.pad(offsets, (0, 0, 0, 1))
    for above in layer.ancestors:
        # Unlike indexing, an embedding sums its gradient in a fixed order on every device.
        sums = sums + functional.embedding(above, sums)
    return functional.linear(features, sums[: layer.out_channels], layer.bias)


class TreeLinear(Leaf):
    """A class's weights are the sum of the offsets from the root to it, as in `tree_linear`.

    `parents` lists the leaves first, as `lacenet.Tree.parents` does. A node's gradient is divided
    by the leaves under it, which under SGD is the network file's `lr / n`.
    """

    ancestors: Tensor
    leaf_counts: Tensor

    def __init__(self, in_channels: int, parents: Sequence[int], bias: bool = True) -> None:
        super().__init__()
        self.parents = [int(parent) for parent in parents]
        ancestors = torch.stack([*_ancestors(self.parents)])
        nodes, inner = len(self.parents), set(self.parents) - {-1}
        self.in_channels, self.out_channels = in_channels, nodes - len(inner)
        if min(inner, default=nodes) < self.out_channels:
            raise ArgumentError(f"the leaves must come first, but node {min(inner)} has children")
        counts = (torch.arange(nodes + 1) < self.out_channels).long()
        for above in ancestors:
            counts = counts.index_add(0, above, counts)
        self.register_buffer("ancestors", ancestors, persistent=False)
        self.register_buffer("leaf_counts", counts[:nodes, None], persistent=False)
        self.weight = nn.Parameter(torch.zeros(nodes, in_channels))
        self.bias = nn.Parameter(torch.zeros(self.out_channels)) if bias else None
        bound = 1 / math.sqrt(in_channels)
        nn.init.uniform_(self.weight[: self.out_channels], -bound, bound)

    def forward(self, x: _Rows) -> _Rows:
        if isinstance(x, SparseTensor):
            return x.replace(tree_linear(x.features, self))
        return tree_linear(x, self)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels} classes, {len(self.parents)} nodes"
