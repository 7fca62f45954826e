"""Sums of tensors that are on different sites."""

from __future__ import annotations

from lacenet.spconv.core import SparseConvTensor, sum_by_site


def sparse_add(*tensors: SparseConvTensor) -> SparseConvTensor:
    """The result has a row for each of their sites, and all their keys."""
    total = sum_by_site(tensors)
    grid, by_site = total._by_site()
    if grid.count == len(total.features):
        return total
    return total._holding(by_site, grid.coords())


sparse_add_hash_based = sparse_add
