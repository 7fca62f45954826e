"""Containers, and modules that only touch the features."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from lacenet.spconv.core import SparseConvTensor


class SparseModule(nn.Module):
    """`SparseSequential` hands its subclasses the whole sparse tensor.

    mmdetection3d replaces this class's `_load_from_state_dict`, so no subclass may have its own.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name


def _on_features(function: Any, x: Any) -> Any:
    return (
        x.replace_feature(function(x.features)) if isinstance(x, SparseConvTensor) else function(x)
    )


class SparseBatchNorm(nn.BatchNorm1d):
    def forward(self, input: Any) -> Any:
        return _on_features(super().forward, input)


class SparseReLU(nn.ReLU):
    def forward(self, input: Any) -> Any:
        return _on_features(super().forward, input)


class SparseIdentity(nn.Identity):
    pass


class Identity(nn.Identity):
    pass


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


def is_spconv_module(module: nn.Module) -> bool:
    return isinstance(module, (SparseModule, SparseBatchNorm, SparseReLU))


class SparseSequential(SparseModule):
    """Gives ordinary modules the features, and leaves them out where there are no sites."""

    def __init__(self, *modules: Any, **named: nn.Module) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            listed = list(modules[0].items())
        else:
            listed = [(None, module) for module in modules]
        for name, module in (*listed, *named.items()):
            self.add(module, name)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise KeyError(f"there is already a module called {name!r}")
        self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __getitem__(self, index: int) -> Any:
        return list(self._modules.values())[index]

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            assert module is not None
            if is_spconv_module(module):
                input = module(input)
            elif not isinstance(input, SparseConvTensor) or input.indices.shape[0]:
                input = _on_features(module, input)
        return input
