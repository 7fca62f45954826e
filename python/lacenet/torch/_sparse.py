"""What every kind of sparse tensor shares, so that PyTorch finds the tensors in it.

PyTorch looks into pytrees (checkpointing, DDP's sink, module trackers) or into dataclasses (DDP's
search for unused parameters, FSDP), so a sparse tensor is both.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, ClassVar, TypeVar

from torch import Tensor, fx
from torch.fx._symbolic_trace import ProxyableClassMeta
from torch.utils import _pytree

from lacenet.torch._traceable import watching

_Self = TypeVar("_Self", bound="Sparse")


class _Shell:
    """A sparse tensor without its tensors."""

    def __init__(self, x: Sparse) -> None:
        self.hollow = x._holding(*[None] * len(x._TENSORS))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Shell) and self.hollow._layout() == other.hollow._layout()

    def __hash__(self) -> int:
        return hash(self.hollow._layout())


class _SparseType(ProxyableClassMeta):
    """Lets `torch.fx` record the making of a sparse tensor, and `dataclasses.replace` copy one."""

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        if "_shell" in options:
            hollow = options["_shell"].hollow
            return hollow._holding(*(options[name] for name in hollow._TENSORS))
        if any(isinstance(value, fx.Proxy) for value in (*arguments, *options.values())):
            return super().__call__(*arguments, **options)
        made = type.__call__(cls, *arguments, **options)
        return made if watching.entry is None else watching.entry(made)


def _flatten(x: Sparse) -> tuple[list[Any], _Shell]:
    return [getattr(x, name) for name in x._TENSORS], _Shell(x)


def _flatten_with_keys(x: Sparse) -> tuple[list[tuple[Any, Any]], _Shell]:
    return [(_pytree.GetAttrKey(name), getattr(x, name)) for name in x._TENSORS], _Shell(x)


class Sparse(metaclass=_SparseType):
    _TENSORS: ClassVar[tuple[str, ...]]  # the attributes that hold them, the features first

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        model = dataclasses.make_dataclass("Model", [*cls._TENSORS, "_shell"], repr=False, eq=False)
        for name in ("__dataclass_fields__", "__dataclass_params__"):
            setattr(cls, name, getattr(model, name))
        _pytree.register_pytree_node(
            cls,
            _flatten,
            lambda tensors, shell: shell.hollow._holding(*tensors),
            flatten_with_keys_fn=_flatten_with_keys,
        )

    def _layout(self) -> tuple[Any, ...]:
        """What two sparse tensors must share for a function to be mapped over both."""
        raise NotImplementedError

    def _batch_norm(self, function: Callable[[Any], Any]) -> Any:
        """Applies a batch norm that takes a `SparseTensor` or ordinary rows."""
        raise NotImplementedError

    def _on_sites(self, function: Callable[[Any], Any]) -> Any:
        """Applies a function of a `SparseTensor` that keeps the sites."""
        raise NotImplementedError

    def _holding(self: _Self, *tensors: Tensor | None) -> _Self:
        """A copy with these first tensors. Nothing is checked: PyTorch puts in anything."""
        made = object.__new__(type(self))
        vars(made).update(vars(self))
        vars(made).update(zip(self._TENSORS, tensors))
        return made

    @property
    def _shell(self) -> _Shell:
        return _Shell(self)

    @_shell.setter
    def _shell(self, _shell: _Shell) -> None:
        """Lightning copies a dataclass, and then assigns to each of its fields."""
