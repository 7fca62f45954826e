"""Moves features between a caller's rows, which may repeat or be in any order, and sites."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from lacenet.torch._traceable import traceable


class Rows:
    """Which site each row is on. Nothing here adds with atomics, so results repeat exactly."""

    def __init__(self, site_of_row: Tensor, sites: int) -> None:
        self._site_of_row = site_of_row.long()
        self.rows_per_site: Tensor | None = None
        if sites == len(site_of_row):
            rising = torch.arange(sites, device=site_of_row.device)
            self._by_site = torch.empty_like(rising).scatter_(0, self._site_of_row, rising)
        else:
            self._by_site = torch.argsort(site_of_row, stable=True)
            self.rows_per_site = torch.bincount(site_of_row, minlength=sites)

    @classmethod
    def unless_in_order(cls, site_of_row: Tensor, sites: int) -> Rows | None:
        rising = torch.arange(sites, dtype=site_of_row.dtype, device=site_of_row.device)
        return None if torch.equal(site_of_row, rising) else cls(site_of_row, sites)

    def spread(self, by_site: Tensor) -> Tensor:
        return by_site.index_select(0, self._site_of_row)

    def collect(self, by_row: Tensor) -> Tensor:
        """Sums the rows of each site: the adjoint of `spread`."""
        grouped = by_row.index_select(0, self._by_site)
        if self.rows_per_site is None:
            return grouped
        return torch.segment_reduce(grouped.float(), "sum", lengths=self.rows_per_site, unsafe=True)


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, rows: Rows, spreading: bool) -> Tensor:
        ctx.rows, ctx.spreading = rows, spreading
        return rows.spread(features) if spreading else rows.collect(features)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _move(gradient, ctx.rows, not ctx.spreading), None, None


def _move(features: Tensor, rows: Rows, spreading: bool) -> Tensor:
    moved: Tensor = _Move.apply(features, rows, spreading)
    return moved


def sum_by_site(features: Tensor, rows: Rows | None) -> Tensor:
    """Where there is anything to add, the sums are float32."""
    return features if rows is None else _move(features, rows, False)


def to_sites(features: Tensor, rows: Rows | None) -> Tensor:
    """Puts rows in the order of their sites, and averages those that share one."""
    sums = sum_by_site(features, rows)
    if rows is None or rows.rows_per_site is None:
        return sums
    return (sums / rows.rows_per_site[:, None]).to(features.dtype)


@traceable
def to_rows(features: Tensor, rows: Rows | None, ground: bool = False) -> Tensor:
    """Gives each row the features of its site."""
    if ground:
        features = features[:-1]
    return features if rows is None else _move(features, rows, True)
