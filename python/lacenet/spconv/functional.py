"""Sums of tensors that are on different sites."""

from __future__ import annotations

import torch

from lacenet._errors import ArgumentError
from lacenet.spconv._sites import grid_of
from lacenet.spconv.core import SparseConvTensor
from lacenet.torch._rows import sum_by_site


def sparse_add(*tensors: SparseConvTensor) -> SparseConvTensor:
    """The result is on all their sites, and no inverse layer can follow it."""
    shape, samples = tensors[0].spatial_shape, tensors[0].batch_size
    if any((x.spatial_shape, x.batch_size) != (shape, samples) for x in tensors):
        raise ArgumentError("the terms must have the same spatial_shape and batch_size")
    grid = grid_of(torch.cat([x.indices for x in tensors]), shape, samples)
    features = torch.cat([x.features for x in tensors])
    sums = sum_by_site(features, grid.rows).to(features.dtype)
    return SparseConvTensor(sums, grid.coords(), shape, samples)


sparse_add_hash_based = sparse_add
