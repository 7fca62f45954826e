"""What `lacenet.torch.compile` and `export` need to know of the stand-in."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from lacenet.spconv._record import IndiceData
from lacenet.spconv._sites import _known, grid_of
from lacenet.spconv.conv import mixing_matrix
from lacenet.spconv.core import SparseConvTensor
from lacenet.torch._graph.kinds import KINDS, Build, Kind, Sites
from lacenet.torch._graph.nodes import Layer, translates
from lacenet.torch._graph.rules import linear
from lacenet.torch._graph.structure import Outputs
from lacenet.torch._grid import Grid


@translates("mix")
def _mix(trace: Any, x: Tensor, groups: int, weight: Tensor, bias: Tensor | None) -> Layer:
    return linear(trace, x, mixing_matrix(groups, weight), bias)


def _sites(indices: Tensor, shape: Sequence[int], samples: int, device: torch.device) -> Sites:
    grid = functools.partial(grid_of, indices, shape, samples)
    is_ready = indices.dtype is torch.int32 and indices.device == device
    source = indices.contiguous() if is_ready else grid().row_coords().to(device)
    return Sites(indices, source, int(samples), tuple(map(int, shape)), grid)


def _recorded_sites(key: Any, x: SparseConvTensor) -> Sites:
    record = x.indice_dict[key]
    return _sites(record.indices, record.spatial_shape, x.batch_size, x.features.device)


def _built_record(record: IndiceData, samples: int, outputs: Outputs) -> Build:
    grids = (
        grid_of(record.indices, record.spatial_shape, samples),
        grid_of(record.out_indices, record.out_spatial_shape, samples),
    )
    parts = [part(grid) for grid in grids for part in (outputs.coords, outputs.size)]
    rest: list[Any] = [record._window, record.transposed]
    return lambda results: IndiceData(*[*(part(results) for part in parts), *rest])


class _Spconv(Kind):
    by_row = True
    own = frozenset(("features", "indices", "spatial_shape", "batch_size", "indice_dict"))
    size_names = frozenset(("spatial_shape", "spatial_size", "out_spatial_shape"))
    sample_names = frozenset(("batch_size",))

    def describe(self, x: SparseConvTensor) -> tuple[Any, Any]:
        records = x.indice_dict.items()
        keys = [(key, r._window, r.transposed, r.indices is x.indices) for key, r in records]
        return (len(x.spatial_shape), keys), x.indices

    def sites(self, x: SparseConvTensor) -> Sites:
        return _sites(x.indices, x.spatial_shape, x.batch_size, x.features.device)

    def other_sites(self, x: SparseConvTensor) -> Iterable[Callable[[Any], Sites]]:
        keys = [key for key, record in x.indice_dict.items() if not record.is_subm]
        return [functools.partial(_recorded_sites, key) for key in keys]

    def grid_of_coords(self, coords: Tensor) -> Grid | None:
        known = _known.get(id(coords))
        return known.grid if known and known.holds_for(coords) else None

    def _record(self, key: Any, record: IndiceData, samples: int, outputs: Outputs) -> Build:
        for leaf, given in enumerate(outputs.leaves):
            if isinstance(given, SparseConvTensor) and given.indice_dict.get(key) is record:
                return lambda results: results.leaves[leaf].indice_dict[key]  # noqa: B023
        return outputs.once(record, lambda: _built_record(record, samples, outputs))

    def build(self, x: SparseConvTensor, features: Build, outputs: Outputs) -> Build:
        grid, made_type = grid_of(x.indices, x.spatial_shape, x.batch_size), type(x)
        coords, size = outputs.coords(grid), outputs.size(grid)
        records = [(k, self._record(k, r, x.batch_size, outputs)) for k, r in x.indice_dict.items()]

        def build(results: Any) -> SparseConvTensor:
            made = object.__new__(made_type)
            made.features, made.indices = features(results), coords(results)
            made.spatial_shape, made.batch_size = list(size(results)), results.samples
            made.indice_dict = {key: record(results) for key, record in records}
            return made

        return build


KINDS[SparseConvTensor] = _Spconv()
