"""Layers that carry rows to other sites: pruning, union, broadcasting and interpolation."""

from __future__ import annotations

import functools
import operator
from typing import Any

import torch

from lacenet._errors import ArgumentError
from lacenet.minkowski._base import Tensor
from lacenet.minkowski._sites import Sites
from lacenet.minkowski._tensor import SparseTensor, on_union
from lacenet.minkowski._windowed import MinkowskiModuleBase, require_sites
from lacenet.minkowski.MinkowskiPooling import rows_by_sample
from lacenet.torch._functions import selected
from lacenet.torch._kernel import WHOLE
from lacenet.torch._operations import Made, pool
from lacenet.torch._rows import to_rows
from lacenet.torch._step import POOL_TRANSPOSE, Step
from lacenet.torch._traceable import uncompiled


class MinkowskiPruning(MinkowskiModuleBase):
    """Keeps the rows where a mask is true, in their order."""

    @uncompiled
    def forward(self, input: SparseTensor, mask: torch.Tensor) -> SparseTensor:
        require_sites(self, input)
        if mask.dtype not in (torch.bool, torch.uint8) or mask.numel() != input._sites.grid.count:
            raise ArgumentError(
                f"the mask must have a boolean for each of {len(input)} rows, not {mask.dtype} in "
                f"the shape {list(mask.shape)}"
            )
        sites, made = input._sites, Made()
        mask = mask if mask.device == input.device else mask.to(input.device)
        features = selected(input._F, sites.grid, mask, (0, None), made, True)
        key = input._manager._add(Sites(made.grid, sites.stride, sites.unit), "pruned")
        return SparseTensor._on(input._manager, key, features)


class MinkowskiUnion(MinkowskiModuleBase):
    """The sum, on the sites of all its terms."""

    @uncompiled
    def forward(self, *inputs: SparseTensor) -> SparseTensor:
        if len(inputs) < 2:
            raise ArgumentError("a union needs two tensors or more")
        require_sites(self, inputs[0])
        key, terms = on_union(inputs)
        return SparseTensor._on(inputs[0]._manager, key, functools.reduce(operator.add, terms))


class MinkowskiBroadcast(MinkowskiModuleBase):
    """Gives each row of `input` the row of `input_glob` that its sample has."""

    _join: Any = staticmethod(lambda _own, given: given)

    @uncompiled
    def forward(self, input: Tensor, input_glob: SparseTensor) -> Tensor:
        require_sites(self, input_glob)
        manager, grid, rows = input_glob._manager, rows_by_sample(input), input_glob._F
        pooled = input_glob._key == manager._origin
        if not (pooled and len(manager._samples()) == manager._sample_count == grid.samples):
            samples = input_glob._sites.coords()[:, 0].long()
            if len(samples.unique()) != len(samples):
                raise ArgumentError("what is broadcast must have one row for each sample")
            count = max(grid.samples, input_glob._sites.grid.samples)
            rows = rows.new_zeros(count, rows.shape[1]).index_copy(0, samples, rows)[: grid.samples]
        given = to_rows(pool(rows, Step(POOL_TRANSPOSE, WHOLE[False], grid)), grid.rows)
        return input._with(self._join(input._F, given))


class MinkowskiBroadcastAddition(MinkowskiBroadcast):
    _join = staticmethod(operator.add)


class MinkowskiBroadcastMultiplication(MinkowskiBroadcast):
    _join = staticmethod(operator.mul)


class MinkowskiBroadcastConcatenation(MinkowskiBroadcast):
    _join = staticmethod(lambda own, given: torch.cat([own, given], dim=1))


class MinkowskiInterpolation(MinkowskiModuleBase):
    def __init__(self, return_kernel_map: bool = False, return_weights: bool = False) -> None:
        super().__init__()
        self.return_kernel_map, self.return_weights = return_kernel_map, return_weights

    @uncompiled
    def forward(self, input: SparseTensor, tfield: torch.Tensor) -> Any:
        require_sites(self, input)
        features = input.features_at_coordinates(tfield)
        if not (self.return_kernel_map or self.return_weights):
            return features
        *pairs, weights = input._manager.interpolation_map_weight(input._key, tfield)
        return features, *[tuple(pairs)] * self.return_kernel_map, *[weights] * self.return_weights
