"""Rules for layers whose sites are given, united or chosen."""

from __future__ import annotations

import weakref
from typing import Any

from torch import Tensor

from lacenet.torch._graph import (
    rowwise,  # noqa: F401 (its rules come before these)
    rules,
)
from lacenet.torch._graph.nodes import RULES, Layer, Node, Untranslatable, translates
from lacenet.torch._graph.trace import Trace
from lacenet.torch._grid import Grid
from lacenet.torch._layers import POOL_MODES
from lacenet.torch._operations import Made
from lacenet.torch._step import CONV, POOL_TRANSPOSE, Step


def _makes_own_sites(step: Step) -> bool:
    return step.kernel.submanifold or step.target is step.source.derived(step.kernel, False)


def _onto_other_sites(layer: Layer, step: Step) -> Layer:
    """On its cells, or else on earlier sites."""
    _, window, source, layer.target, _ = step
    cells = source if max(window.stride) == 1 else source.derived(window.cell(), False)
    if step.target is (cells if source.size is None else source._cells.get(window)):
        layer.keys["sites"] = "cells"
    else:
        layer.to = step.target
    return layer


@translates("convolve")
def _convolve(trace: Trace, x: Tensor, step: Step, weight: Tensor, bias: Tensor | None) -> Any:
    if step.kind != CONV or _makes_own_sites(step):
        return NotImplemented
    usual = step._replace(target=step.source.derived(step.kernel, False))
    return _onto_other_sites(rules.convolve(trace, x, usual, weight, bias), step)


@translates("pool")
def _pool(_: Trace, x: Tensor, step: Step) -> Any:
    if step.broadcasts:
        return Layer({"type": "gather"}, [x], target=step.source, to=step.source)
    if step.kind == POOL_TRANSPOSE:
        layer = rules.windowed("pool_transpose", x, step)
        layer.to = None if step.target is step.source.derived(step.kernel, True) else step.target
        return layer
    if not step.target or _makes_own_sites(step):
        return NotImplemented
    mode = next(name for name, kind in POOL_MODES.items() if kind == step.kind)
    return _onto_other_sites(rules.windowed(f"{mode}_pool", x, step), step)


@translates("onto_union")
def _onto_union(trace: Trace, terms: list[Tensor], _: Any, made: Made, ground: bool) -> list[Layer]:
    if ground:
        raise Untranslatable("a sum of tensors on different sites, with a ground background")
    trace.add(
        Layer({"type": "concat", "sites": "union"}, terms, target=made.grid, joins_places=True)
    )
    move = {"type": "sum_pool", "kernel": (1,) * made.grid.dims}
    return [Layer(dict(move), [x], target=made.grid, to=made.grid) for x in terms]


# A mask is no value of the graph, and is a fault unless it only chooses sites.
_masks: weakref.WeakKeyDictionary[Node, tuple[Node, float | None]] = weakref.WeakKeyDictionary()


@translates("gt", "greater")
def _greater(trace: Trace, x: Tensor, other: Any) -> Any:
    if not isinstance(other, (int, float)) or x.shape[1:] not in ((), (1,)):
        raise Untranslatable("{}, other than of one channel with a number")
    node = trace.add(x)
    scores, threshold = _masks.get(node, (node, None))
    if threshold is not None:
        raise Untranslatable("{} of a mask")
    mask = trace.fault("a mask, other than to choose sites", [scores])
    _masks[mask] = scores, float(other)
    return mask


def _flattened(trace: Trace, x: Tensor) -> Any:
    """One channel without its axis is of use only to choose sites."""
    node = trace.node_of(x)
    if not (node and x.shape[1:] == (1,)):
        return NotImplemented
    if node in _masks:
        return node
    flat = trace.fault("a channel without its axis, other than to choose sites", [node])
    _masks[flat] = node, None
    return flat


def _refuse(*_arguments: Any, **_options: Any) -> None:
    raise Untranslatable("{}")


RULES.setdefault("squeeze", _refuse)


@translates("squeeze")
def _squeeze(trace: Trace, x: Tensor, dim: Any = 1) -> Any:
    return _flattened(trace, x) if dim in (1, -1) else NotImplemented


@translates("flatten", "view", "reshape")
def _flatten(trace: Trace, x: Tensor, *arguments: Any, **options: Any) -> Any:
    is_whole = x.ndim == 2 and not options and arguments in ((), (-1,))
    return _flattened(trace, x) if is_whole else NotImplemented


@translates("getitem")
def _only_channel(trace: Trace, x: Tensor, index: Any) -> Any:
    is_column = isinstance(index, tuple) and index[:1] == (slice(None),) and len(index) == 2
    return _flattened(trace, x) if is_column and isinstance(index[1], int) else NotImplemented


@translates("selected")
def _selected(
    trace: Trace, x: Tensor, grid: Grid, scores: Tensor, rule: Any, made: Made, by_row: bool
) -> Layer:
    threshold, most = rule
    if by_row and grid.rows:
        raise Untranslatable("pruning that keeps the given order of the rows")
    node = trace.add(scores)
    node, compared = _masks.get(node, (node, None))
    if compared is not None and (threshold != 0 or most):
        raise Untranslatable("a threshold or a limit on a mask")
    keys: dict[str, Any] = {"type": "select", **({"most": most} if most else {})}
    if threshold > -1e30:
        keys["threshold"] = threshold if compared is None else compared
    elif not most:
        raise Untranslatable("a selection of every site")
    return Layer(keys, [x, node], source=grid, target=made.grid)
