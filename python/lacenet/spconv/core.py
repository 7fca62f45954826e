"""spconv's tensor."""

from __future__ import annotations

import copy
import enum
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import Tensor

from lacenet._errors import ArgumentError
from lacenet.spconv._sites import grid_of, indices_of
from lacenet.torch._autograd import Step, check_rows
from lacenet.torch._grid import Grid
from lacenet.torch._operations import scatter
from lacenet.torch._rows import to_rows, to_sites
from lacenet.torch._tensor import SparseTensor


class ConvAlgo(enum.Enum):
    """Accepted and ignored."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


class IndiceData(NamedTuple):
    """What a layer leaves under its `indice_key`, for an inverse layer to undo."""

    indices: Tensor
    spatial_shape: list[int]
    out_indices: Tensor
    out_spatial_shape: list[int]
    step: Step


class SparseConvTensor:
    """`features` [rows, channels] at `indices` [rows, 1 + dims], which have the sample first."""

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Iterable[int],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Any, IndiceData] | None = None,
        benchmark: bool = False,
        **_tuning: Any,
    ) -> None:
        self.features, self.indices, self.batch_size = features, indices, batch_size
        self.spatial_shape = [int(width) for width in spatial_shape]
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid, self.voxel_num, self.benchmark = grid, voxel_num, benchmark
        if indices.ndim != 2 or indices.shape[1] != 1 + len(self.spatial_shape):
            raise ArgumentError(
                f"indices of the shape {list(indices.shape)} do not fit the spatial_shape "
                f"{self.spatial_shape}"
            )

    @classmethod
    def from_dense(cls, x: Tensor) -> SparseConvTensor:
        """Takes the sites of a channels-last tensor that are not all zero."""
        active = (x != 0).any(dim=-1)
        return cls(x[active], active.nonzero().int(), x.shape[1:-1], len(x))

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    def shadow_copy(self) -> SparseConvTensor:
        return copy.copy(self)

    def replace_feature(self, feature: Tensor) -> SparseConvTensor:
        replaced = object.__new__(type(self))
        vars(replaced).update(vars(self), features=feature)
        return replaced

    def find_indice_pair(self, key: Any) -> IndiceData | None:
        return self.indice_dict.get(key)

    def dense(self, channels_first: bool = True) -> Tensor:
        field = scatter(self.features, self.indices, self.batch_size, self.spatial_shape)
        return field if channels_first else field.movedim(1, -1).contiguous()

    def to_lacenet(self) -> SparseTensor:
        """The same tensor for the layers of `lacenet.torch`. spconv has no such method."""
        grid, features = self._by_site()
        return SparseTensor._on(grid, features, False)

    def minus(self) -> SparseConvTensor:
        return self.replace_feature(-self.features)

    def __add__(self, other: SparseConvTensor | Tensor) -> SparseConvTensor:
        term = other.features if isinstance(other, SparseConvTensor) else other
        return self.replace_feature(self.features + term)

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self.features.shape}]"

    def _by_site(self) -> tuple[Grid, Tensor]:
        check_rows(self.features, self.indices.shape[0])
        grid = grid_of(self.indices, self.spatial_shape, self.batch_size)
        return grid, to_sites(self.features, grid.rows)

    def _after(self, step: Step, by_site: Tensor, key: Any) -> SparseConvTensor:
        """The tensor that a layer gives. A submanifold one keeps the rows where they are."""
        assert step.target and step.target.size
        if step.kernel.submanifold:
            return self.replace_feature(to_rows(by_site, step.target.rows))
        made = self.replace_feature(by_site)
        made.indices, made.spatial_shape = indices_of(step.target), list(step.target.size)
        if key is not None:
            if key in self.indice_dict:
                raise ArgumentError(f"the indice_key {key!r} is already taken by an earlier layer")
            undo = IndiceData(
                self.indices, self.spatial_shape, made.indices, made.spatial_shape, step
            )
            made.indice_dict = {**self.indice_dict, key: undo}
        return made
