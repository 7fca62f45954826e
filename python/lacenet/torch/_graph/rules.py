"""The layer of a network file that each traced function stands for."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from lacenet.torch._graph.counts import Count
from lacenet.torch._graph.nodes import Layer, Node, Untranslatable, translates
from lacenet.torch._graph.trace import Trace
from lacenet.torch._grid import Grid
from lacenet.torch._layers import POOL_MODES
from lacenet.torch._queue import PRECISIONS
from lacenet.torch._step import CONV, Step
from lacenet.torch._tree_linear import TreeLinear


def windowed(kind: str, x: Any, step: Step, **keys: Any) -> Layer:
    window = step.kernel
    keys = {"type": kind, **keys, "kernel": window.kernel, "stride": window.stride}
    if any(window.padding):
        keys["padding"] = window.padding
    if max(window.dilation) > 1:
        keys["dilation"] = window.dilation
    if window.min_active > 1:
        keys["min_active"] = window.min_active
    if window.submanifold:
        keys["submanifold"] = True
    if window.listed:
        keys["taps"] = window.listed
    simplex = window.simplex if max(window.kernel) > 1 else None
    return Layer(keys, [x], source=step.source, target=step.target, simplex=simplex)


def _require_own_sites(step: Step) -> None:
    derived = step.source if step.kernel.submanifold else step.source.derived(step.kernel, False)
    if step.target is not derived:
        raise Untranslatable("{} onto given sites")


@translates("convolve")
def convolve(_: Trace, x: Tensor, step: Step, weight: Tensor, bias: Tensor | None) -> Layer:
    assert step.filter
    keys = {"channels": step.filter.out_channels, "bias": bias is not None}
    if step.filter.groups > 1:
        keys["groups"] = step.filter.groups
    layer = windowed("conv" if step.kind == CONV else "conv_transpose", x, step, **keys)
    layer.tensors = {"weight": step.filter.by_tap(weight), "bias": bias}
    if step.kind == CONV:
        _require_own_sites(step)
    elif step.target is not step.source.derived(step.kernel._replace(ground=False), True):
        layer.to = step.target
    return layer


@translates("pool")
def pool(trace: Trace, x: Tensor, step: Step) -> Layer:
    if step.kind not in POOL_MODES.values():
        raise Untranslatable("a transposed pool")
    mode = next(name for name, kind in POOL_MODES.items() if kind == step.kind)
    if step.target:
        _require_own_sites(step)
        if step.kernel.submanifold:
            raise Untranslatable("a submanifold pool")
        return windowed(f"{mode}_pool", x, step)
    keys = {"type": "global_pool", "mode": mode}
    return Layer(keys, [x], source=step.source, target=trace.samples)


@translates("flatten_field")
def _flatten_field(trace: Trace, x: Tensor, grid: Grid, _ground: bool) -> Layer:
    return Layer({"type": "flatten"}, [x], source=grid, target=trace.samples, needs_size=True)


@translates("fractional_pool")
def _fractional_pool(_: Trace, x: Tensor, plan: Any) -> Layer:
    keys = {"type": "fractional_max_pool", **plan.keys}
    return Layer(keys, [x], target=plan.grid, needs_size=True)


@translates("onto")
def _onto(_: Trace, x: Tensor, source: Grid, target: Grid, _ground: bool = False) -> Tensor:
    if source is not target:
        raise Untranslatable("a sum or a join of tensors on different sites")
    return x


def move(trace: Trace, x: Any, kind: str, by_row: bool) -> Node:
    node = trace.add(x)
    if not (node.place and node.place.given) or node.by_row == by_row:
        return node
    trace.nodes.append(
        Node(
            f"{node.name}.{kind}",
            node.place,
            Layer({"type": kind}, []),
            (node,),
            None,
            by_row,
            True,
        )
    )
    return trace.nodes[-1]


@translates("to_sites")
def _to_sites(trace: Trace, x: Tensor, *_: Any) -> Node:
    return move(trace, x, "reduce", False)


@translates("to_rows")
def _to_rows(trace: Trace, x: Tensor, _rows: Any, ground: bool = False) -> Node:
    node = move(trace, x, "gather", True)
    if ground and not node.by_row and node.place:
        raise Untranslatable("rows() of new sites with a ground background")
    return node


def require_channels(x: Tensor, dim: int | None) -> None:
    if dim is None or dim % x.ndim != 1:
        raise Untranslatable(f"{{}} along dimension {dim}")


@translates("linear")
def linear(_: Trace, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Layer:
    require_channels(input, -1)
    if weight.ndim != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        raise TypeError
    keys = {"type": "linear", "channels": len(weight), "bias": bias is not None}
    return Layer(keys, [input], {"weight": weight.T, "bias": bias})


@translates("matmul", "mm")
def _matmul(trace: Trace, input: Tensor, other: Tensor) -> Layer:
    if other.ndim != 2:
        raise TypeError
    return linear(trace, input, other.T)


@translates("tree_linear")
def _tree_linear(_: Trace, x: Tensor, layer: TreeLinear) -> Layer:
    keys = {"type": "tree_linear", "parents": layer.parents, "bias": layer.bias is not None}
    weight: Tensor = layer.weight
    if weight.requires_grad and torch.is_grad_enabled():  # The same values, for another gradient.
        weight = weight.detach() + (weight - weight.detach()) / layer.leaf_counts
    return Layer(keys, [x], {"weight": weight, "bias": layer.bias})


def _has_background(trace: Trace, x: Tensor) -> bool:
    node = trace.add(x)
    return bool(node.place and node.place.ground and not node.by_row)


def _norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Layer:
    keys = {"type": "batch_norm", "eps": eps}
    if training:
        keys["momentum"] = 0 if running_mean is None else momentum
    given = {
        "weight": weight,
        "bias": bias,
        "running_mean": running_mean,
        "running_var": running_var,
    }
    pairs = zip(given.items(), (1.0, 0.0, 0.0, 1.0))
    tensors = {name: usual if tensor is None else tensor for (name, tensor), usual in pairs}
    return Layer(keys, [x], {**tensors}, training=training)


@translates("batch_norm")
def _batch_norm(trace: Trace, *arguments: Any, **options: Any) -> Layer:
    if isinstance(arguments[0], Grid):
        return _norm(*arguments[2:], **options)
    layer = _norm(*arguments, **options)
    if layer.training and _has_background(trace, arguments[0]):
        raise Untranslatable("a batch norm that counts the background as a site")
    return layer


def activation(name: str, x: Any, **tensors: Tensor | float) -> Layer:
    return Layer({"type": "activation", "activation": name}, [x], {**tensors})


for _name in ("relu", "sigmoid", "tanh", "abs", "softsign"):
    translates(_name)(lambda _, input, inplace=False, *, name=_name: activation(name, input))


@translates("prelu")
def _prelu(_: Trace, input: Tensor, weight: Tensor) -> Layer:
    return activation("prelu", input, slope=weight.expand(input.shape[1]))


@translates("leaky_relu")
def _leaky_relu(_: Trace, x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Layer:
    name = {0: "relu", 0.01: "leaky_relu", 0.333: "very_leaky_relu"}.get(negative_slope)
    return activation(name, x) if name else activation("prelu", x, slope=float(negative_slope))


@translates("softmax")
def _softmax(_: Trace, x: Tensor, dim: int | None = None, *_rest: Any, **_options: Any) -> Layer:
    require_channels(x, dim)
    return activation("softmax", x)


@translates("cat", "concat", "concatenate")
def _cat(_: Trace, tensors: list[Tensor], dim: int = 0, *, axis: int | None = None) -> Any:
    require_channels(tensors[0], dim if axis is None else axis)
    return Layer({"type": "concat"}, list(tensors)) if len(tensors) > 1 else tensors[0]


@translates("dropout_at_sites")
def _dropout_at_sites(
    _: Trace, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Any:
    return Layer({"type": "dropout", "rate": p}, [x], training=True) if training and p else x


@translates("dropout")
def _dropout(trace: Trace, x: Tensor, *arguments: Any, **options: Any) -> Any:
    made = _dropout_at_sites(trace, x, *arguments, **options)
    if made is not x and _has_background(trace, x):
        raise Untranslatable("dropout of the background")
    return made


@translates("clone", "contiguous", "float", "half", "bfloat16", "to", "type", "type_as")
def _unchanged(trace: Trace, x: Tensor, *_arguments: Any, **_options: Any) -> Tensor:
    """The graph computes in one type, and gives each output its own."""
    if trace.result.dtype not in PRECISIONS or trace.result.device != x.device:
        raise Untranslatable(f"{{}} {trace.result.dtype} on {trace.result.device}")
    return x


@translates("view", "reshape")
def _view(trace: Trace, x: Tensor, *shape: Any) -> Tensor:
    rows = shape[0][0] if isinstance(shape[0], (tuple, list)) else shape[0]
    is_own = rows.place is trace.add(x).place if isinstance(rows, Count) else rows == -1
    if not is_own or trace.result.shape != x.shape:
        raise Untranslatable("{} to another shape")
    return x


@translates("flatten")
def _flatten(trace: Trace, x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    require_channels(x, start_dim)
    return x


@translates("detach", "data")
def _detach(_: Trace, x: Tensor) -> Tensor:
    if x.requires_grad:
        raise Untranslatable("{} of features that have a gradient")
    return x
