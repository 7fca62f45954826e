"""Joining samples into a batch."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lacenet._errors import ArgumentError


def as_tensor(values: Any) -> Tensor:
    """Also of an array that is reversed or read-only, which PyTorch cannot share."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))


def batched_coordinates(
    coords: Sequence[Any], dtype: torch.dtype = torch.int32, device: Any = None
) -> Tensor:
    """[rows, 1 + D], the sample's index first. For whole numbers, points are floored."""
    clouds = [as_tensor(cloud) for cloud in coords]
    if len({cloud.shape[1:] for cloud in clouds}) != 1 or clouds[0].ndim != 2:
        shapes = [list(cloud.shape) for cloud in clouds]
        raise ArgumentError(
            f"each sample's coordinates must be [rows, D], with one D, not {shapes}"
        )
    if not dtype.is_floating_point:
        clouds = [cloud.floor() if cloud.is_floating_point() else cloud for cloud in clouds]
    moved = (cloud.to(device or "cpu", dtype) for cloud in clouds)
    return torch.cat([functional.pad(cloud, (1, 0), value=b) for b, cloud in enumerate(moved)])


def sparse_collate(
    coords: Sequence[Any],
    feats: Sequence[Any],
    labels: Sequence[Any] | None = None,
    dtype: torch.dtype = torch.int32,
    device: Any = None,
) -> tuple[Any, ...]:
    rows = [[len(each) for each in given] for given in (coords, feats)]
    if rows[0] != rows[1]:
        raise ArgumentError(f"the samples have {rows[0]} coordinates, but {rows[1]} features")
    if device is None and len(coords) and isinstance(coords[0], Tensor):
        device = coords[0].device
    batch = batched_coordinates(coords, dtype, device), torch.cat([*map(as_tensor, feats)])
    if labels is None:
        return batch
    arrays = isinstance(labels[0], (Tensor, np.ndarray))
    return *batch, torch.cat([*map(as_tensor, labels)]) if arrays else list(labels)


def batch_sparse_collate(
    data: Sequence[Any], dtype: torch.dtype = torch.int32, device: Any = None
) -> tuple[Any, ...]:
    """For samples of (coordinates, features) or (coordinates, features, labels)."""
    coords, feats, *labels = zip(*data)
    return sparse_collate(coords, feats, labels[0] if labels else None, dtype, device)


class SparseCollation:
    """A `collate_fn` that leaves out the last samples of a batch with too many points."""

    def __init__(
        self, limit_numpoints: int = -1, dtype: torch.dtype = torch.int32, device: Any = None
    ) -> None:
        self.limit_numpoints, self.dtype, self.device = limit_numpoints, dtype, device

    def __call__(self, list_data: Sequence[Any]) -> tuple[Any, ...]:
        limit = self.limit_numpoints
        totals = itertools.accumulate(len(sample[0]) for sample in list_data)
        kept = sum(limit <= 0 or total <= limit for total in totals)
        if not kept:
            raise ArgumentError(f"no sample fits the limit of {limit} points")
        if kept < len(list_data):
            message = f"only {kept} of {len(list_data)} samples fit the limit of {limit} points"
            warnings.warn(message, stacklevel=2)
        return batch_sparse_collate(list_data[:kept], self.dtype, self.device)
