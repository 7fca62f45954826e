"""Weights from the layouts of other libraries."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Literal

from torch import Tensor, nn

from lacenet._errors import ArgumentError, DataError
from lacenet.spconv.conv import SparseConvolution
from lacenet.torch._layers import _Filtered
from lacenet.torch._stored import MARK

Source = Literal["spconv1", "spconv2", "torchsparse", "minkowski"]
_WEIGHT_NAMES = {
    "spconv1": "weight",
    "spconv2": "weight",
    "torchsparse": "kernel",
    "minkowski": "kernel",
}


def _is_per_site(layer: SparseConvolution | _Filtered) -> bool:
    """Whether spconv would read this layer's weight as [in, out]."""
    window = layer._current_plan().window
    return max(window.kernel + window.stride) == layer.groups == 1


def by_tap(
    name: str, saved: Tensor, layer: SparseConvolution | _Filtered, source: Source
) -> Tensor:
    """The weight as [taps, in, out], with the last axis's taps adjacent."""
    kernel = layer._current_plan().window.kernel
    channels = (layer.in_channels // layer.groups, layer.out_channels)
    taps = math.prod(kernel)
    shapes = {"spconv1": (*kernel, *channels), "spconv2": (channels[1], *kernel, channels[0])}
    shape = shapes.get(source, (taps, *channels))
    if saved.shape != shape and (1, *saved.shape) != shape:
        raise DataError(
            f'"{name}" is {list(saved.shape)}, but from {source} it should be {list(shape)}'
        )
    if source == "spconv2" and not _is_per_site(layer):
        saved = saved.movedim(0, -1)
    elif source == "minkowski" or (source == "torchsparse" and taps % 2):
        # Here the first axis's taps are adjacent.
        axes = tuple(range(len(kernel)))
        saved = saved.reshape(*reversed(kernel), *channels).movedim(axes, axes[::-1])
    return saved.reshape(taps, *channels)


def convert_state_dict(
    state_dict: Mapping[str, Tensor], model: nn.Module, source: Source
) -> dict[str, Tensor]:
    """Gives `state_dict` with the convolutions' weights laid out and named for `model`.

    The model's layers, from `lacenet.spconv` or `lacenet.torch`, have the checkpoint's names.
    """
    if source not in _WEIGHT_NAMES:
        raise ArgumentError(f"the source must be one of {', '.join(_WEIGHT_NAMES)}, not {source!r}")
    converted = dict(state_dict)
    if source == "minkowski":
        for path, norm in model.named_modules():
            # Its batch norms wrap PyTorch's, as `bn`.
            for key in norm.state_dict() if isinstance(norm, nn.BatchNorm1d) else ():
                if f"{path}.bn.{key}" in converted:
                    converted[f"{path}.{key}"] = converted.pop(f"{path}.bn.{key}")
    for path, layer in model.named_modules():
        if not isinstance(layer, (SparseConvolution, _Filtered)):
            continue
        prefix = f"{path}." if path else ""
        name = prefix + _WEIGHT_NAMES[source]
        if name not in converted:
            continue
        weight = by_tap(name, converted.pop(name), layer, source)
        if isinstance(layer, _Filtered):
            converted[prefix + "weight"] = layer._from_by_tap(weight)
            if hasattr(layer, MARK):
                converted[prefix + MARK] = getattr(layer, MARK).clone()
        else:
            weight = weight if _is_per_site(layer) else weight.movedim(-1, 0)
            converted[prefix + "weight"] = weight.reshape(layer.weight_shape)
        if prefix + "bias" in converted:
            converted[prefix + "bias"] = converted[prefix + "bias"].flatten()
    return converted
