"""Modules that fork into a list of tensors, and join one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from lacenet._errors import ArgumentError
from lacenet.spconv.core import SparseConvTensor, on_all_sites
from lacenet.spconv.functional import sparse_add
from lacenet.spconv.modules import SparseModule
from lacenet.torch._rows import to_rows
from lacenet.torch._traceable import Leaf


class ConcatTable(SparseModule):
    def add(self, module: nn.Module) -> ConcatTable:
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values() if module is not None]


class JoinTable(SparseModule, Leaf):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        if all(map(input[0]._has_rows_of, input)):
            return input[0].replace_feature(torch.cat([x.features for x in input], dim=1))
        made, grid, features = on_all_sites(input)
        counts = [x._by_site()[0].count for x in input]
        if min(counts) < grid.count:
            raise ArgumentError(
                f"only tensors on the same sites join; these have {counts} of {grid.count}"
            )
        return made.replace_feature(to_rows(torch.cat(features, dim=1), grid.rows))


class AddTable(SparseModule, Leaf):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sum(input[1:], input[0])


class AddTableMisaligned(SparseModule, Leaf):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)
