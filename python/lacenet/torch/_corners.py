"""Multilinear interpolation between points and sites, as functions of features."""

from __future__ import annotations

import ctypes
import itertools
from ctypes import c_bool, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lacenet._errors import ArgumentError
from lacenet._library import declare
from lacenet.torch._autograd import check_rows
from lacenet.torch._grid import Grid
from lacenet.torch._kernel import INT32_MAX
from lacenet.torch._op import laid_out
from lacenet.torch._traceable import traceable, uncompiled


class _Interpolation(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("grid", c_void_p),
        ("rows", c_int64),
        ("points", c_void_p),
        ("channels", c_int32),
        ("splat", c_bool),
        ("x", c_void_p),
        ("y", c_void_p),
    ]


_interpolate = declare("lace_op_interpolate", c_int, c_void_p, c_void_p)


def among_sites(points: Tensor, dims: int, width: Any = 1, shift: float = 0) -> Tensor:
    """Checked [rows, 1 + dims] points, as float64 and in units in which site i lies at i."""
    if points.ndim != 2 or points.shape[1] != 1 + dims:
        raise ArgumentError(
            f"points must have the shape [rows, {1 + dims}], the sample's index first, "
            f"not {list(points.shape)}"
        )
    places = points.detach().to(torch.float64, copy=True, memory_format=torch.contiguous_format)
    places[:, 1:].div_(places.new_tensor(width)).add_(shift)
    return places


def corners(places: Tensor) -> tuple[Tensor, Tensor]:
    """The sites around each point, [points * 2^dims, 1 + dims], and their weights."""
    steps = itertools.product([0], *[[0, 1]] * (places.shape[1] - 1))
    sites = places.floor()[:, None] + places.new_tensor(list(steps))
    weights = (1 - (places[:, None] - sites)[..., 1:].abs()).prod(dim=2)
    return sites.flatten(0, 1), weights.flatten()


def active_corners(grid: Grid, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each corner that is active: its site, its point and its weight."""
    sites, weights = corners(places)
    entries = (sites.abs() <= INT32_MAX).all(dim=1).logical_and_(sites[:, 0] >= 0).nonzero()[:, 0]
    found = grid.find(sites[entries])
    active = found < grid.count
    entries = entries[active]
    return found[active], entries >> grid.dims, weights[entries]


def _blend_exactly(x: Tensor, grid: Grid, places: Tensor, splat: bool) -> Tensor:
    """In PyTorch's own operations, for float64."""
    sites, points, weights = active_corners(grid, places)
    reads, writes, rows = (points, sites, grid.count) if splat else (sites, points, len(places))
    order = writes.argsort(stable=True)
    terms = functional.embedding(reads[order], x) * weights[order, None]
    return torch.segment_reduce(terms, "sum", lengths=writes.bincount(minlength=rows), unsafe=True)


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, grid: Grid, places: Tensor, splat: bool) -> Tensor:
        ctx.setting = grid, places, splat
        if x.dtype is torch.float64:
            return _blend_exactly(x, grid, places, splat)
        stored = x.dtype if x.is_cuda else torch.float32
        read = laid_out(x, stored)
        y = read.new_empty(grid.count if splat else len(places), x.shape[1])
        op = _Interpolation(
            *(ctypes.sizeof(_Interpolation), grid.handle, len(places), places.data_ptr()),
            *(x.shape[1], splat, read.data_ptr(), y.data_ptr()),
        )
        grid.queue(stored).call(_interpolate, ctypes.byref(op))
        return y.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        grid, places, splat = ctx.setting
        return blend(gradient, grid, places, not splat), None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return blend(tangents[0], *ctx.setting)


@traceable
@uncompiled
def blend(features: Tensor, grid: Grid, places: Tensor, splat: bool) -> Tensor:
    """From a row for each site to one for each of `among_sites`, or with `splat` the reverse."""
    check_rows(features, len(places) if splat else grid.count)
    if not features.is_floating_point():
        raise ArgumentError(f"features must be floating point, not {features.dtype}")
    if not features.device == places.device == grid.device:
        raise ArgumentError(
            f"the features are on {features.device}, the points on {places.device} and the sites "
            f"on {grid.device}"
        )
    blended: Tensor = _Blend.apply(features, grid, places, splat)
    return blended
