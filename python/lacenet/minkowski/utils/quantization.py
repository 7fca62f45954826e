"""One row for each cell that points lie in."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lacenet._errors import ArgumentError
from lacenet.minkowski._manager import maps_of, whole
from lacenet.minkowski.utils.collation import as_tensor
from lacenet.torch._grid import Grid
from lacenet.torch._kernel import MAX_DIMS

_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def fnv_hash_vec(arr: NDArray[Any]) -> NDArray[np.uint64]:
    """The 64-bit FNV-1 hash of each row, a whole number at a time."""
    hashes = np.full(len(arr), _FNV_BASIS)
    for column in arr.astype(np.int64).view(np.uint64).T:
        hashes = hashes * _FNV_PRIME ^ column
    return hashes


def ravel_hash_vec(arr: NDArray[Any]) -> NDArray[np.uint64]:
    """Each row's place in the box that holds them all."""
    places = np.zeros(len(arr), np.uint64)
    for column in (arr - arr.min(axis=0)).astype(np.uint64).T:
        places = places * (column.max() + np.uint64(1)) + column
    return places


def unique_coordinate_map(coordinates: Tensor, tensor_stride: Any = 1) -> tuple[Tensor, Tensor]:
    """The first row of each cell, rising, and for each row its cell's place among those."""
    cells = whole(coordinates)
    while cells.shape[1] > MAX_DIMS:  # The first columns give way to their rank.
        ranks = unique_coordinate_map(cells[:, :MAX_DIMS])[1]
        cells = torch.cat([ranks[:, None], cells[:, MAX_DIMS:]], dim=1)
    grid = Grid.create(functional.pad(cells, (1, 0)), 1, None)
    first, site_of_row = maps_of(grid.rows, grid)
    index, order = first.sort()
    return index, order.argsort()[site_of_row]


def sparse_quantize(
    coordinates: Any,
    features: Any = None,
    labels: Any = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: Any = None,
    device: Any = "cpu",
) -> Any:
    """The cells, then their first points' features, their labels, and the maps, as asked.

    A cell whose points' labels differ gets `ignore_label`.
    """
    if coordinates.ndim != 2:
        raise ArgumentError(f"coordinates must be [rows, D], not {list(coordinates.shape)}")
    for name, given in (("features", features), ("labels", labels)):
        if given is not None and len(given) != len(coordinates):
            raise ArgumentError(f"{len(coordinates)} points cannot have {len(given)} {name}")
    arrays = isinstance(coordinates, np.ndarray)
    if np.ndim(quantization_size) > 0:
        sizes = torch.as_tensor(quantization_size).tolist() if not arrays else quantization_size
        coordinates = coordinates / (
            np.asarray(sizes) if arrays else torch.tensor(sizes, device=coordinates.device)
        )
    elif quantization_size not in (None, 1):
        coordinates = coordinates / quantization_size
    cells = whole(as_tensor(coordinates).to(device))
    index, inverse = unique_coordinate_map(cells)
    maps = [index] * (return_index or return_maps_only) + [inverse] * return_inverse
    results: list[Any] = [cells[index].int()]
    if features is not None:
        results.append(features[index.cpu().numpy()])
    if labels is not None:
        given = as_tensor(labels).to(index.device)
        merged = given[index].int()
        merged[inverse[(given != given[index][inverse]).reshape(len(given))]] = ignore_label
        results.append(merged)
    results = maps if return_maps_only and labels is None else results + maps
    if arrays and labels is not None:  # Only with labels does MinkowskiEngine give arrays back.
        results = [each.cpu().numpy() if isinstance(each, Tensor) else each for each in results]
    return results[0] if len(results) == 1 else tuple(results)
