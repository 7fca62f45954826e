"""Moves features between a caller's rows, which may repeat or be in any order, and sites."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from lacenet.torch._traceable import direct_apply, traceable, uncompiled


class Rows:
    """Which site each row is on. Nothing here adds with atomics, so results repeat exactly."""

    def __init__(self, site_of_row: Tensor, sites: int) -> None:
        self._site_of_row, self.count = site_of_row, site_of_row.shape[0]
        self.rows_per_site: Tensor | None = None
        if sites < self.count:
            # The grid may be met again in training, which can save no tensor made for inference.
            with torch.inference_mode(False):
                self.rows_per_site = torch.bincount(site_of_row, minlength=sites)

    # Convolutions take distinct rows as they are, so often these two are never needed.
    @functools.cached_property
    @torch.inference_mode(False)
    def site_of_row(self) -> Tensor:
        return self._site_of_row.long()

    @functools.cached_property
    @torch.inference_mode(False)
    def _by_site(self) -> Tensor:
        if self.rows_per_site is not None:
            return torch.argsort(self._site_of_row, stable=True)
        rising = torch.arange(self.count, device=self._site_of_row.device)
        return torch.empty_like(rising).scatter_(0, self.site_of_row, rising)

    def first_rows(self) -> Tensor:
        """The first row on each site."""
        counts = self.rows_per_site
        return self._by_site if counts is None else self._by_site[counts.cumsum(0) - counts]

    def spread(self, by_site: Tensor) -> Tensor:
        return by_site.index_select(0, self.site_of_row)

    def collect(self, by_row: Tensor) -> Tensor:
        """Sums the rows of each site: the adjoint of `spread`. Halves are summed in float32."""
        grouped = by_row.index_select(0, self._by_site)
        if self.rows_per_site is None:
            return grouped
        grouped = grouped.to(torch.promote_types(grouped.dtype, torch.float32))
        return torch.segment_reduce(grouped, "sum", lengths=self.rows_per_site, unsafe=True)

    def sum(self, by_row: Tensor) -> Tensor:
        """As `collect`, with a gradient and in the rows' type."""
        return _move(by_row, self, False).to(by_row.dtype)

    def maximum(self, by_row: Tensor) -> Tensor:
        grouped = by_row.index_select(0, self._by_site)
        if self.rows_per_site is None:
            return grouped
        return torch.segment_reduce(grouped, "max", lengths=self.rows_per_site, unsafe=True)


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, rows: Rows, spreading: bool) -> Tensor:
        ctx.rows, ctx.spreading = rows, spreading
        return rows.spread(features) if spreading else rows.collect(features)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _move(gradient, ctx.rows, not ctx.spreading), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _move(tangents[0], ctx.rows, ctx.spreading)


_apply = direct_apply(_Move)


@uncompiled
def _move(features: Tensor, rows: Rows, spreading: bool) -> Tensor:
    if features.requires_grad or forward_ad._current_level >= 0:
        return _apply(features, rows, spreading)
    return rows.spread(features) if spreading else rows.collect(features)


@traceable
def to_sites(features: Tensor, rows: Rows | None) -> Tensor:
    """Puts rows in the order of their sites, and averages those that share one."""
    if rows is None:
        return features
    sums = _move(features, rows, False)
    if rows.rows_per_site is None:
        return sums
    return (sums / rows.rows_per_site[:, None]).to(features.dtype)


@traceable
def to_rows(features: Tensor, rows: Rows | None, ground: bool = False) -> Tensor:
    """Gives each row the features of its site."""
    if ground:
        features = features[:-1]
    return features if rows is None else _move(features, rows, True)
