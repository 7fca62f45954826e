"""The sparse tensor, and how PyTorch's own functions apply to it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Callable, Literal

import torch
from torch import Tensor
from torch.nn import functional

from lacenet._errors import ArgumentError
from lacenet.torch._autograd import check_rows
from lacenet.torch._grid import Grid
from lacenet.torch._norms import batch_norm, group_norm, instance_norm
from lacenet.torch._operations import Made, dense, onto_union
from lacenet.torch._rows import to_rows, to_sites
from lacenet.torch._sparse import Sparse
from lacenet.torch._traceable import traceable, watching

# The functions that treat each row by itself, under the names that PyTorch gives them.
_PER_SITE = {
    *("abs", "celu", "elu", "gelu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "mish"),
    *("prelu", "relu", "relu6", "relu_", "selu", "sigmoid", "silu", "softplus", "softsign", "tanh"),
    *("glu", "hardshrink", "log_sigmoid", "rrelu", "softmin", "softshrink", "tanhshrink"),
    *("dropout", "layer_norm", "linear", "log_softmax", "rms_norm", "softmax"),
    *("add", "cat", "concat", "mul", "sub"),
}
# Those that go by the sites of the batch, or of each sample.
NORMS: dict[Any, Callable[..., Tensor]] = {
    functional.batch_norm: batch_norm,
    functional.group_norm: group_norm,
    functional.instance_norm: instance_norm,
}


@traceable
def dropout_at_sites(features: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """Leaves a ground background as it is."""
    sites = functional.dropout(features[:-1].clone(), *arguments, **options)
    return torch.cat([sites, features[-1:]])


class SparseTensor(Sparse):
    """Features on the active sites of a batch.

    `coords` is [rows, 1 + dims], the sample's index first, and `features` is [rows, channels].
    The rows are sorted by their coordinates, and those of one site are averaged. With a ground
    background, `features` gains a last row that holds it.
    """

    _TENSORS = ("_features",)
    _MEMBERS = ("_features", "_ground", "_grid", "_coords", "_samples", "_size")

    def __init__(
        self,
        features: Tensor,
        coords: Tensor,
        *,
        samples: int | None = None,
        size: int | Sequence[int] | None = None,
        background: Literal["zero", "ground"] = "zero",
    ) -> None:
        if background not in ("zero", "ground"):
            raise ArgumentError(f'the background is "zero" or "ground", not {background!r}')
        self._ground = background == "ground"
        if self._ground and size is None:
            raise ArgumentError("a ground background needs a size")
        check_rows(features, len(coords))
        self._grid = Grid.create(coords.to(features.device), samples, size)
        features = to_sites(features, self._grid.rows)
        self._features = functional.pad(features, (0, 0, 0, 1)) if self._ground else features

    @classmethod
    def _on(cls, grid: Grid, features: Tensor, ground: bool) -> SparseTensor:
        made = cls.__new__(cls)
        made._features, made._grid, made._ground = features, grid, ground
        return made

    @functools.cached_property
    def _grid(self) -> Grid:
        """Within `torch.compile` a tensor has a grid's handle, or the means to make one."""
        held = vars(self)
        if "_given" in held:
            return Grid.by_handle[held.pop("_given")]
        return Grid.create(held.pop("_coords"), held.pop("_samples"), held.pop("_size"))

    def _layout(self) -> tuple[Any, ...]:
        return self._grid, self._ground

    def _holding(self, *tensors: Tensor | None) -> SparseTensor:
        made = super()._holding(*tensors)
        if isinstance(made._features, Tensor) and not made._features.is_meta:
            made._grid = self._grid.to(made._features.device)
        return made

    def _batch_norm(self, function: Callable[[Any], Any]) -> Any:
        return function(self)

    _on_sites = _batch_norm

    @property
    def features(self) -> Tensor:
        """A row for each site, and then one for a ground background."""
        return self._features

    @property
    def coords(self) -> Tensor:
        """A new [sites, 1 + dims] tensor, in rising order."""
        coords = self._grid.coords()
        if watching.trace:
            watching.trace.know_coords(coords, self._grid)
        return coords

    @property
    def samples(self) -> int:
        return self._grid.samples

    @property
    def size(self) -> tuple[int, ...] | None:
        return self._grid.size

    @property
    def background(self) -> Literal["zero", "ground"]:
        return "ground" if self._ground else "zero"

    def replace(self, features: Tensor) -> SparseTensor:
        """Other features on the same sites."""
        check_rows(features, self._grid.count + self._ground)
        return self._on(self._grid, features, self._ground)

    def rows(self) -> Tensor:
        """A row for each row that these sites were made from, in the order given then."""
        return to_rows(self._features, self._grid.rows, self._ground)

    def dense(self) -> Tensor:
        """The whole field, [samples, channels, *size]."""
        return dense(self._features, self._grid, self._ground)

    def to(self, *arguments: Any, **options: Any) -> SparseTensor:
        """As `Tensor.to`. On another device the maps are built afresh."""
        features = self._features.to(*arguments, **options)
        return self._on(self._grid.to(features.device), features, self._ground)

    def dim(self) -> int:
        """That of the features, which `nn.BatchNorm1d` asks for."""
        return 2

    def __add__(self, other: SparseTensor | Tensor | float) -> SparseTensor:
        x, y = self._on_all_sites(other)
        return x.replace(x._features + x._unwrap(y))

    def __sub__(self, other: SparseTensor | Tensor | float) -> SparseTensor:
        x, y = self._on_all_sites(other)
        return x.replace(x._features - x._unwrap(y))

    def __mul__(self, other: SparseTensor | Tensor | float) -> SparseTensor:
        return self.replace(self._features * self._unwrap(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        return (
            f"SparseTensor(sites={self._grid.count}, channels={self._features.shape[1]}, "
            f"samples={self.samples}, size={self.size}, background={self.background!r})"
        )

    def _on_all_sites(self, other: Any) -> tuple[SparseTensor, Any]:
        """The two terms of a sum, each on the sites of both."""
        if not isinstance(other, SparseTensor) or other._grid is self._grid:
            return self, other
        made = Made()
        if other._ground != self._ground or (
            not made.is_traced and self._grid.has_sites_of(other._grid)
        ):
            return self, other
        terms = onto_union(
            [self._features, other._features], [self._grid, other._grid], made, self._ground
        )
        first, second = (self._on(made.grid, features, self._ground) for features in terms)
        return first, second

    def _unwrap(self, value: Any) -> Any:
        """Puts their features in the place of sparse tensors, which must be on these sites."""
        if value is self:
            return self._features
        if isinstance(value, (list, tuple)):
            return [self._unwrap(each) for each in value]
        if not isinstance(value, SparseTensor):
            return value
        if value._ground != self._ground or not self._grid.has_sites_of(value._grid):
            raise ArgumentError(f"{self} and {value} are not on the same sites")
        return value._features

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Tensor],
        _types: Any,
        arguments: tuple[Any, ...] = (),
        options: dict[str, Any] | None = None,
    ) -> SparseTensor:
        options, name = options or {}, function.__name__
        x = arguments[0] if arguments else None
        if isinstance(x, SparseTensor):
            if function in NORMS:
                y = NORMS[function](x._grid, x._ground, x._features, *arguments[1:], **options)
                return x._on(x._grid, y, x._ground)
            if name in ("add", "sub") and len(arguments) == 2:
                x, _ = arguments = x._on_all_sites(arguments[1])
        else:
            listed = x if isinstance(x, (list, tuple)) else ()
            x = next((a for a in (*listed, *arguments) if isinstance(a, SparseTensor)), None)
        if x is None or name not in _PER_SITE:
            raise TypeError(
                f"{name} does not take a SparseTensor in this way. If it treats each row by "
                "itself, give it x.features, and put the result back with x.replace"
            )
        features, *others = x._unwrap(arguments)
        if name == "dropout" and x._ground:
            result = dropout_at_sites(features, *others, **options)
        else:
            result = function(features, *others, **options)
        return x.replace(result)
