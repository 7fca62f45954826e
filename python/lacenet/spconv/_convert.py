"""Weights from the layouts of other libraries."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Literal

from torch import Tensor, nn

from lacenet._errors import ArgumentError, DataError, UnsupportedError
from lacenet.spconv._layer import Layer
from lacenet.spconv.conv import SparseConvolution
from lacenet.torch._layers import ConvTranspose, PoolTranspose, _Filtered, _Windowed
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


def _difference(layer: Layer | _Windowed, source: Source) -> str | None:
    """Why a layer's sites or taps are not those of the like layer there, if they are not."""
    window = layer._current_plan().window
    kernel, stride, padding, dilation = window[:4]
    if getattr(layer, "inverse", False):  # It has the window of a layer that is checked itself.
        return None
    if window.simplex or window.listed or window.min_active > 1:
        return "its weights can be converted only for a whole cubic kernel, without min_active"
    if source == "torchsparse" and max(dilation) > 1:
        return "TorchSparse's versions disagree on dilation"
    if window.submanifold:
        padding = tuple(d * (k - 1) // 2 for k, d in zip(kernel, dilation))
    transposed = isinstance(layer, (ConvTranspose, PoolTranspose)) or vars(layer).get("transposed")
    tiles = kernel == stride and not any(padding) and max(dilation) == 1
    if source == "torchsparse":
        odd = all(k % 2 for k in kernel)
        if (window.submanifold and odd) or (tiles and max(kernel) <= 2):
            return None
        return "only odd submanifold kernels, and kernel 2 with stride 2, are alike in all versions"
    pools = not isinstance(layer, (SparseConvolution, _Filtered))
    if pools and tiles:
        return None
    if pools and kernel == stride:
        return "a pool as wide as its stride has no padding or dilation there"
    centred = tuple(d * (k // 2) * (k % 2) for k, d in zip(kernel, dilation))
    if padding != centred:
        return f"its kernel starts {list(padding)} before a site, and there {list(centred)}"
    if transposed or window.submanifold or tiles or getattr(layer, "sites", "") == "cells":
        return None
    return 'it makes more sites; there it is submanifold or, in lacenet.torch, has sites="cells"'


def _check_layers(model: nn.Module, source: Source) -> None:
    layers = (pair for pair in model.named_modules() if isinstance(pair[1], (Layer, _Windowed)))
    found = [
        f'\n  "{path}": {why}' for path, layer in layers if (why := _difference(layer, source))
    ]
    if found:
        found += ["\nlacenet.minkowski runs such a network as it is"] * (source == "minkowski")
        raise UnsupportedError(f"these layers would differ from {source}'s:{''.join(found)}")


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
    if source in ("minkowski", "torchsparse"):
        _check_layers(model, source)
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
