"""What `SparseTensor` and `TensorField` share."""

from __future__ import annotations

import operator
from typing import Any, Callable, TypeVar

import torch

from lacenet._errors import ArgumentError
from lacenet.minkowski import _settings
from lacenet.minkowski._manager import CoordinateManager, CoordinateMapKey
from lacenet.torch._sparse import Sparse

Self = TypeVar("Self", bound="Tensor")
Operator = Callable[[Any, Any], Any]


class Tensor(Sparse):
    _TENSORS = ("_F",)
    _key: CoordinateMapKey

    def _take(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None,
        key: CoordinateMapKey | None,
        manager: CoordinateManager | None,
        device: Any,
    ) -> torch.Tensor | None:
        """Checks a constructor's arguments, and gives the coordinates on the features' device."""
        if not isinstance(features, torch.Tensor) or features.ndim != 2:
            given = list(features.shape) if torch.is_tensor(features) else type(features).__name__
            raise ArgumentError(f"features must be a tensor of [rows, channels], not {given}")
        self._F = features if device is None else features.to(device)
        if coordinates is None and key is not None and manager is not None:
            self._key, self._manager = key, manager
            return None
        if not isinstance(coordinates, torch.Tensor) or key is not None:
            raise ArgumentError("give either a tensor of coordinates, or a key and its manager")
        if coordinates.ndim != 2 or len(coordinates) != len(features):
            raise ArgumentError(
                f"coordinates must have the shape [{len(features)}, 1 + D] to fit their features, "
                f"not {list(coordinates.shape)}"
            )
        mode = _settings.sparse_tensor_operation_mode()
        shares = manager is None and mode is mode.SHARE_COORDINATE_MANAGER
        manager = _settings.global_coordinate_manager() if shares else manager
        self._manager = manager or CoordinateManager(coordinates.shape[1] - 1)
        if shares:
            _settings.set_global_coordinate_manager(self._manager)
        return coordinates.to(self._F.device)

    def _with(self: Self, features: torch.Tensor) -> Self:
        """Other features on the same rows."""
        made = object.__new__(type(self))
        made._F, made._key, made._manager = features, self._key, self._manager
        made.quantization_mode = self.quantization_mode
        return made

    quantization_mode = _settings.SparseTensorQuantizationMode.RANDOM_SUBSAMPLE

    def _layout(self) -> tuple[Any, ...]:
        return self._manager, self._key

    def _batch_norm(self, function: Callable[[Any], Any]) -> Any:
        return self._with(function(self._F))

    @property
    def coordinates(self) -> torch.Tensor:
        raise NotImplementedError

    @property
    def decomposition_permutations(self) -> list[torch.Tensor]:
        """Each sample's rows, rising."""
        raise NotImplementedError

    F = features = property(operator.attrgetter("_F"))
    C = _C = property(operator.attrgetter("coordinates"))
    D = _D = dimension = property(operator.attrgetter("_manager.D"))
    coordinate_manager = property(operator.attrgetter("_manager"))
    coordinate_key = property(operator.attrgetter("_key"))
    shape, dtype, device, requires_grad = (
        property(operator.attrgetter(f"_F.{name}"))
        for name in ("shape", "dtype", "device", "requires_grad")
    )
    _batchwise_row_indices = property(operator.attrgetter("decomposition_permutations"))

    @property
    def tensor_stride(self) -> list[int]:
        return self._key.get_tensor_stride()

    @property
    def decomposed_coordinates(self) -> list[torch.Tensor]:
        return [self.coordinates[rows, 1:] for rows in self.decomposition_permutations]

    @property
    def decomposed_features(self) -> list[torch.Tensor]:
        return [self._F.index_select(0, rows) for rows in self.decomposition_permutations]

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        return self.decomposed_coordinates, self.decomposed_features

    def coordinates_at(self, batch_index: int) -> torch.Tensor:
        return self.coordinates[self.decomposition_permutations[batch_index], 1:]

    def features_at(self, batch_index: int) -> torch.Tensor:
        return self._F.index_select(0, self.decomposition_permutations[batch_index])

    def coordinates_and_features_at(self, batch_index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.coordinates_at(batch_index), self.features_at(batch_index)

    def size(self, dim: int | None = None) -> Any:
        return self._F.size() if dim is None else self._F.size(dim)

    def get_device(self) -> int:
        return self._F.get_device()

    def __len__(self) -> int:
        return len(self._F)

    # As in MinkowskiEngine, these four change the tensor itself.

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        self._F.requires_grad_(requires_grad)
        return self

    def detach(self: Self) -> Self:
        self._F = self._F.detach()
        return self

    def float(self: Self) -> Self:
        self._F = self._F.float()
        return self

    def double(self: Self) -> Self:
        self._F = self._F.double()
        return self

    def _check_manager(self, other: Any) -> None:
        if not isinstance(other, Tensor) or hasattr(other, "splat") != hasattr(self, "splat"):
            raise TypeError(f"a {type(self).__name__} does not go with a {type(other).__name__}")
        if other._manager is not self._manager:
            raise ArgumentError(
                "the tensors must share a coordinate manager: make the second with "
                "coordinate_manager=first.coordinate_manager"
            )

    def _features_of(self, other: Any) -> torch.Tensor:
        """Those of a tensor on the same rows."""
        self._check_manager(other)
        if other._key is not self._key and other._key != self._key:
            raise ArgumentError(
                f"the tensors must have the same coordinate key, not {self._key} and {other._key}"
            )
        features: torch.Tensor = other._F
        return features

    def _operand(self, other: Any) -> Any:
        return self._features_of(other) if isinstance(other, Tensor) else other

    def _combine(self: Self, function: Operator, other: Any) -> Self:
        return self._with(function(self._F, self._operand(other)))

    def _update(self: Self, function: Operator, other: Any) -> Self:
        self._F = function(self._F, self._operand(other))
        return self

    def __add__(self: Self, other: Any) -> Self:
        return self._combine(operator.add, other)

    def __sub__(self: Self, other: Any) -> Self:
        return self._combine(operator.sub, other)

    def __mul__(self: Self, other: Any) -> Self:
        return self._combine(operator.mul, other)

    def __truediv__(self: Self, other: Any) -> Self:
        return self._combine(operator.truediv, other)

    def __iadd__(self: Self, other: Any) -> Self:
        return self._update(operator.iadd, other)

    def __isub__(self: Self, other: Any) -> Self:
        return self._update(operator.isub, other)

    def __imul__(self: Self, other: Any) -> Self:
        return self._update(operator.imul, other)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(\n  coordinates={self.coordinates}\n  features={self._F}\n"
            f"  key={self._key})"
        )
