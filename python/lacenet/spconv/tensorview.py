"""As much of `cumm.tensorview` as spconv's voxelisers and layers need."""

from __future__ import annotations

import enum
from types import SimpleNamespace
from typing import Any

from numpy.typing import NDArray


class Activation(enum.Enum):
    None_ = 0
    ReLU = 1
    Sigmoid = 2
    LeakyReLU = 3


gemm = SimpleNamespace(Activation=Activation)


class Tensor:
    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    def numpy(self) -> NDArray[Any]:
        return self._array.copy()

    def numpy_view(self) -> NDArray[Any]:
        return self._array

    def cpu(self) -> Tensor:
        return self


def from_numpy(array: NDArray[Any]) -> Tensor:
    return Tensor(array)
