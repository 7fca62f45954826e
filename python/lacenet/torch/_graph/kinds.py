"""How each class of sparse tensor enters a graph, and is made again from its outputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable, ClassVar, NamedTuple

from torch import Tensor

from lacenet.torch._grid import Grid
from lacenet.torch._tensor import SparseTensor

# Gives an object for one call, from its `structure.Results`.
Build = Callable[[Any], Any]


class Sites(NamedTuple):
    """An argument's sites, as they are cheapest to get."""

    coords: Any  # of its rows as the caller has them, or None where those are the sites
    source: Any  # the same as int32 on the features' device, without gaps
    samples: int
    size: tuple[int, ...] | None
    grid: Callable[[], Grid]


class Kind:
    """The features are the attribute `_TENSORS[0]`."""

    by_row: ClassVar[bool]  # they have the rows that the sites were made from, not sorted sites
    mirrored: ClassVar[bool] = False  # its grids have the caller's axes in reverse
    own: ClassVar[frozenset[str]]  # the attributes that `build` sets; others are carried along
    # The attributes by which Python could learn the size, or the number of samples.
    size_names: ClassVar[frozenset[str]]
    sample_names: ClassVar[frozenset[str]]

    def describe(self, x: Any) -> tuple[Any, Any]:
        """In each call: what a trace depends on, and an object that tensors on its sites share."""
        raise NotImplementedError

    def sites(self, x: Any) -> Sites:
        """In each call."""
        raise NotImplementedError

    def other_sites(self, x: Any) -> Iterable[Callable[[Any], Sites]]:
        """Ways to the other sites that it remembers, which a layer may go back to."""
        return ()

    def restoring(self, x: Any) -> Callable[[], None]:
        """Before a trace: what will undo the changes that layers make behind the tensor."""
        return lambda: None

    def ground(self, x: Any) -> bool:
        return False

    def grid_of_coords(self, coords: Tensor) -> Grid | None:
        """If this is a tensor of coordinates that the class hands out."""
        return None

    def build(self, x: Any, features: Build, outputs: Any) -> Build:
        """How to make this result again. `outputs` is a `structure.Outputs`."""
        raise NotImplementedError


class _Native(Kind):
    by_row = False
    own = frozenset(("_features", "_grid", "_ground"))
    size_names, sample_names = frozenset(("size",)), frozenset(("samples",))

    def describe(self, x: SparseTensor) -> tuple[Any, Any]:
        return (x._grid.dims, x._ground, x._grid.size is None), x._grid

    def sites(self, x: SparseTensor) -> Sites:
        grid = x._grid
        return Sites(None, None, grid.samples, grid.size, lambda: grid)

    def ground(self, x: SparseTensor) -> bool:
        return x._ground

    def build(self, x: SparseTensor, features: Build, outputs: Any) -> Build:
        grid, on, ground = outputs.grid(x._grid), type(x)._on, x._ground
        return lambda results: on(grid(results), features(results), ground)


KINDS: dict[type, Kind] = {SparseTensor: _Native()}


def kind_of(x: Any) -> Kind:
    return KINDS.get(type(x)) or next(KINDS[base] for base in type(x).__mro__ if base in KINDS)


def features_of(x: Any) -> Tensor:
    features: Tensor = getattr(x, x._TENSORS[0])
    return features
