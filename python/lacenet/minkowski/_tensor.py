"""Features on sites, and on points."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from lacenet._errors import ArgumentError, DataError
from lacenet.minkowski._base import Operator, Tensor
from lacenet.minkowski._manager import CoordinateManager, CoordinateMapKey, maps_of
from lacenet.minkowski._settings import SparseTensorQuantizationMode as Mode
from lacenet.minkowski._sites import Sites, mirrored, related
from lacenet.torch._autograd import check_rows
from lacenet.torch._corners import among_sites, blend
from lacenet.torch._functions import corner_coords
from lacenet.torch._operations import Made, onto, onto_union, scatter
from lacenet.torch._rows import Rows, to_rows, to_sites


def _merged(features: torch.Tensor, rows: Rows | None, mode: Mode) -> torch.Tensor:
    """One row for each site, where several may lie on it."""
    if rows is None:
        return features
    if mode is Mode.RANDOM_SUBSAMPLE:
        return features.index_select(0, rows.first_rows())
    if mode is Mode.UNWEIGHTED_AVERAGE:
        return to_sites(features, rows)
    if mode is Mode.UNWEIGHTED_SUM:
        return rows.sum(features)
    if mode is Mode.MAX_POOL:
        return rows.maximum(features)
    raise ArgumentError(f"some rows have the same coordinates, which {mode} cannot merge")


def on_union(tensors: Sequence[SparseTensor]) -> tuple[CoordinateMapKey, list[torch.Tensor]]:
    """A key for the sites of them all, and the features of each there."""
    for other in tensors[1:]:
        tensors[0]._check_manager(other)
    (grids, *scale), made = related([x._sites for x in tensors]), Made()
    moved = onto_union([x._by_site() for x in tensors], grids, made, False)
    key = tensors[0]._manager._add(Sites(made.grid, *scale), "merge")
    return key, [to_rows(features, made.grid.rows) for features in moved]


class SparseTensor(Tensor):
    _merging: Rows | None = None  # how the rows that it was made from fell on its own

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None = None,
        tensor_stride: Any = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.RANDOM_SUBSAMPLE,
        allocator_type: Any = None,
        minkowski_algorithm: Any = None,
        requires_grad: bool | None = None,
        device: Any = None,
    ) -> None:
        given = self._take(features, coordinates, coordinate_map_key, coordinate_manager, device)
        self.quantization_mode = Mode(quantization_mode)
        if given is None:
            check_rows(features, self._sites.grid.count)
        else:
            self._key, self._merging = self._manager._insert(
                given, self._manager._axes(tensor_stride)
            )
            self._F = _merged(self._F, self._merging, self.quantization_mode)
        if requires_grad is not None:
            self._F.requires_grad_(requires_grad)

    @staticmethod
    def _on(manager: CoordinateManager, key: CoordinateMapKey, features: Any) -> SparseTensor:
        made = object.__new__(SparseTensor)
        made._F, made._key, made._manager = features, key, manager
        return made

    coordinate_map_key = Tensor.coordinate_key

    @property
    def _sites(self) -> Sites:
        return self._manager._find(self._key)

    def _by_site(self) -> torch.Tensor:
        return to_sites(self._F, self._sites.grid.rows)

    @property
    def coordinates(self) -> torch.Tensor:
        if "_coordinates" not in vars(self):  # Each tensor has its own, which a program may change.
            self._coordinates = self._manager.get_coordinates(self._key)
        return self._coordinates

    @property
    def decomposition_permutations(self) -> list[torch.Tensor]:
        return list(self._sites.by_sample())

    @property
    def unique_index(self) -> torch.Tensor:
        return maps_of(self._merging, self._sites.grid)[0]

    @property
    def inverse_mapping(self) -> torch.Tensor:
        return maps_of(self._merging, self._sites.grid)[1]

    def _combine(self, function: Operator, other: Any) -> SparseTensor:
        if not isinstance(other, Tensor) or other._key == self._key:
            return super()._combine(function, other)
        key, (first, second) = on_union([self, other])  # type: ignore[list-item]
        if function is operator.truediv and len(second) > len(other):
            raise ArgumentError("the divisor lacks some of the sites, and so is zero there")
        return self._on(self._manager, key, function(first, second))

    def dense(
        self, shape: Any = None, min_coordinate: Any = None, contract_stride: bool = True
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """[samples, channels, *size], the lowest coordinates, and the stride."""
        coords = self._sites.coords().clone()
        stride = torch.tensor(self.tensor_stride, dtype=torch.int32)
        if min_coordinate is None and len(coords):
            lowest = coords[:, 1:].amin(dim=0, keepdim=True)
            if lowest.min() < 0:
                raise DataError(f"the coordinates start at {lowest.tolist()}: give min_coordinate")
        else:
            lowest = torch.as_tensor(0 if min_coordinate is None else min_coordinate).to(coords)
            lowest = lowest.reshape(1, -1).expand(1, self.D)
            coords[:, 1:] -= lowest
        step = stride.to(coords).clamp(min=1)
        if (lowest % step).any():
            raise ArgumentError(
                f"{lowest.tolist()} is no multiple of the stride, {stride.tolist()}"
            )
        if contract_stride:
            coords[:, 1:] //= step
        if shape is None and not len(coords):
            raise ArgumentError("an empty tensor needs a shape")
        extent = (coords.amax(dim=0) + 1).tolist() if shape is None else [shape[0], *shape[2:]]
        if (
            len(extent) != 1 + self.D
            or ((coords < 0) | (coords >= coords.new_tensor(extent))).any()
        ):
            raise DataError(f"some sites lie outside the dense tensor, whose field is {extent[1:]}")
        return scatter(self._F, coords, extent[0], extent[1:]), lowest, stride

    def sparse(
        self, min_coords: Any = None, max_coords: Any = None, contract_coords: bool = True
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """A tensor of PyTorch's in COO layout, the lowest coordinates, and the stride."""
        coords = self._sites.coords().long()
        stride = torch.tensor(self.tensor_stride, dtype=torch.int32)
        step = stride.to(coords).clamp(min=1) if contract_coords else 1
        coords[:, 1:] //= step
        low = coords[:, 1:].amin(dim=0) if min_coords is None else min_coords.to(coords) // step
        high = coords[:, 1:].amax(dim=0) if max_coords is None else max_coords.to(coords) // step
        coords[:, 1:] -= low
        size = [self._sites.grid.samples, *(high - low + 1).flatten().tolist(), self.shape[1]]
        made = torch.sparse_coo_tensor(coords.T, self._F, size, check_invariants=True)
        return made, low.reshape(1, -1).int(), stride

    def features_at_coordinates(self, query_coordinates: torch.Tensor) -> torch.Tensor:
        grid, places = self._manager._places(self._key, query_coordinates)
        return blend(self._by_site(), grid, places, False)

    def interpolate(self, X: TensorField) -> TensorField:
        return X._with(self.features_at_coordinates(X.coordinates))

    def slice(self, X: Tensor) -> TensorField:
        """For each of the rows that `X` was made from, the features of the site that it lies in."""
        if isinstance(X, SparseTensor):
            X._features_of(self)
            points = self._sites.coords()[X.inverse_mapping].float()
            features = functional.embedding(X.inverse_mapping, self._F)
            return TensorField(features, points, coordinate_manager=self._manager)
        if not isinstance(X, TensorField):
            raise TypeError(f"slice takes a TensorField or SparseTensor, not a {type(X).__name__}")
        known = X._manager._fields[X._key].rows if X._manager is self._manager else {}
        if self._key in known:
            return X._with(to_rows(self._F, known[self._key]))
        rows = self._manager._rows_at(self._key, X.coordinates)
        # Unlike indexing, an embedding sums its gradient in a fixed order on every device.
        return X._with(functional.embedding(rows, functional.pad(self._F, (0, 0, 0, 1))))

    def cat_slice(self, X: Tensor) -> TensorField:
        sliced = self.slice(X)
        own = X.slice(X)._F if isinstance(X, SparseTensor) else X._F
        return sliced._with(torch.cat([sliced._F, own], dim=1))


class TensorField(Tensor):
    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None = None,
        tensor_stride: Any = 1,
        coordinate_field_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.UNWEIGHTED_AVERAGE,
        allocator_type: Any = None,
        minkowski_algorithm: Any = None,
        requires_grad: bool | None = None,
        device: Any = None,
    ) -> None:
        key = coordinate_field_map_key
        given = self._take(features, coordinates, key, coordinate_manager, device)
        self.quantization_mode = Mode(quantization_mode)
        if given is None:
            check_rows(features, len(self.coordinates))
        else:
            points = given if given.is_floating_point() else given.float()
            self._key = self._manager.insert_field(points, tensor_stride)
        if requires_grad is not None:
            self._F.requires_grad_(requires_grad)

    coordinate_field_map_key = Tensor.coordinate_key

    @property
    def coordinates(self) -> torch.Tensor:
        return self._manager.get_coordinate_field(self._key)

    @property
    def decomposition_permutations(self) -> list[torch.Tensor]:
        return self._manager.origin_field_map(self._key)[1]

    def sparse(
        self,
        tensor_stride: Any = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        quantization_mode: Mode | None = None,
    ) -> SparseTensor:
        manager, wanted = self._manager, coordinate_map_key
        stride = manager._axes(tensor_stride if wanted is None else wanted.get_tensor_stride())
        key, rows = manager._insert(self.coordinates, stride, floors=True)
        manager._fields[self._key].rows[key] = rows
        mode = Mode(quantization_mode or self.quantization_mode)
        made = SparseTensor._on(manager, key, _merged(self._F, rows, mode))
        if wanted is None:
            return made
        source, target = related([made._sites, manager._find(wanted)])[0]
        features = to_rows(onto(made._by_site(), source, target), target.rows)
        return SparseTensor._on(manager, wanted, features)

    def splat(self) -> SparseTensor:
        manager, places = self._manager, among_sites(self.coordinates, self.D)
        grid = manager._grid(corner_coords(places)).in_order()
        key = manager._add(Sites(grid, (1,) * self.D))
        return SparseTensor._on(manager, key, blend(self._F, grid, mirrored(places), True))

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> torch.Tensor:
        """The row of the site that each point lies in."""
        return self._manager._rows_at(sparse_tensor_map_key, self.coordinates)
