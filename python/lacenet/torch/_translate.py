"""The layer of a network file that each traced function stands for."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable

import torch
from torch import Tensor

from lacenet.torch._layers import POOL_MODES
from lacenet.torch._step import CONV, MAX_POOL, Step
from lacenet.torch._tree_linear import TreeLinear


class Untranslatable(Exception):
    """Says what a network file cannot do."""


@dataclass
class Layer:
    """An entry of "layers", without its name, and with features in the place of its inputs."""

    keys: dict[str, Any]
    inputs: list[Any]
    tensors: dict[str, Tensor | None] = field(default_factory=dict)
    step: Step | None = None


def _window_keys(step: Step) -> dict[str, Any]:
    window = step.kernel
    keys: dict[str, Any] = {"kernel": window.kernel, "stride": window.stride}
    if any(window.padding):
        keys["padding"] = window.padding
    if max(window.dilation) > 1:
        keys["dilation"] = window.dilation
    if window.min_active > 1:
        keys["min_active"] = window.min_active
    if window.submanifold:
        keys["submanifold"] = True
    return keys


def _convolve(x: Any, step: Step, weight: Tensor, bias: Tensor | None) -> Layer:
    assert step.filter
    weight = step.filter.by_tap(weight)
    kind = "conv" if step.kind == CONV else "conv_transpose"
    keys = {"type": kind, "channels": weight.shape[2], "bias": bias is not None}
    if step.filter.groups > 1:
        keys["groups"] = step.filter.groups
    return Layer({**keys, **_window_keys(step)}, [x], {"weight": weight, "bias": bias}, step)


def _pool(x: Any, step: Step) -> Layer:
    if step.target:
        kind = "max_pool" if step.kind == MAX_POOL else "avg_pool"
        return Layer({"type": kind, **_window_keys(step)}, [x], step=step)
    mode = next(name for name, kind in POOL_MODES.items() if kind == step.kind)
    return Layer({"type": "global_pool", "mode": mode}, [x])


def _linear(input: Any, weight: Tensor, bias: Tensor | None = None) -> Layer:
    keys = {"type": "linear", "channels": len(weight), "bias": bias is not None}
    return Layer(keys, [input], {"weight": weight.T, "bias": bias})


def _tree_linear(x: Any, layer: TreeLinear) -> Layer:
    keys = {"type": "tree_linear", "parents": layer.parents, "bias": layer.bias is not None}
    return Layer(keys, [x], {"weight": layer.weight, "bias": layer.bias})


def _batch_norm(x: Any, mean: Tensor | None, variance: Tensor | None, **options: Any) -> Layer:
    if options["training"]:
        raise Untranslatable("a batch norm without running figures")
    tensors = {"weight": options["weight"], "bias": options["bias"]}
    tensors.update(running_mean=mean, running_var=variance)
    return Layer({"type": "batch_norm", "eps": options["eps"]}, [x], tensors)


def _activation(name: str, x: Any, **tensors: Tensor | None) -> Layer:
    return Layer({"type": "activation", "activation": name}, [x], tensors)


def _plain_activation(name: str) -> Callable[..., Layer]:
    return lambda x, inplace=False: _activation(name, x)


def _prelu(input: Tensor, weight: Tensor) -> Layer:
    return _activation("prelu", input, slope=weight.expand(input.shape[1]))


def _leaky_relu(x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Layer:
    name = {0.01: "leaky_relu", 0.333: "very_leaky_relu"}.get(negative_slope)
    return _activation(name, x) if name else _prelu(x, torch.tensor([negative_slope]))


def _across_channels(name: str, dim: int | None) -> None:
    if dim not in (1, -1):
        raise Untranslatable(f"{name} along dimension {dim}")


def _softmax(x: Any, dim: int | None = None, **_options: Any) -> Layer:
    _across_channels("softmax", dim)
    return _activation("softmax", x)


def _cat(tensors: list[Any], dim: int = 0) -> Layer | None:
    _across_channels("cat", dim)
    return Layer({"type": "concat"}, list(tensors)) if len(tensors) > 1 else None


def _add(x: Any, other: Any) -> Layer | None:
    # Python's `sum` begins with 0.
    return None if isinstance(other, int) and other == 0 else Layer({"type": "add"}, [x, other])


def _dropout(_x: Any, training: bool, **_options: Any) -> None:
    if training:
        raise Untranslatable("dropout that stays on in evaluation")


def _unchanged(*_arguments: Any, **_options: Any) -> None:
    """As far as a network file can tell, the result is the first argument."""


# By the function's name, without the underscore of those that work in place.
TRANSLATIONS: dict[str, Callable[..., Layer | None]] = {
    "convolve": _convolve,
    "pool": _pool,
    "flatten_field": lambda x, *_: Layer({"type": "flatten"}, [x]),
    "fractional_pool": lambda x, plan: Layer({"type": "fractional_max_pool", **plan.keys}, [x]),
    "linear": _linear,
    "tree_linear": _tree_linear,
    "batch_norm": _batch_norm,
    **{name: _plain_activation(name) for name in ("relu", "sigmoid", "tanh", "abs", "softsign")},
    "prelu": _prelu,
    "leaky_relu": _leaky_relu,
    "softmax": _softmax,
    **dict.fromkeys(("cat", "concat"), _cat),
    **dict.fromkeys(("add", "radd", "iadd"), _add),
    "dropout": _dropout,
    **dict.fromkeys(("to_rows", "clone", "contiguous", "detach", "float"), _unchanged),
}
