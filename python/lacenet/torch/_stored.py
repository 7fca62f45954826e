"""Loads state_dicts whose convolutions' weights are [taps, in / groups, out].

The shape tells them from today's, except where both are the same: in one dimension or on a simplex,
with as many taps as channels. Such a layer saves a mark. A module's `_version` would not do, since
safetensors and any renaming of keys drop it.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook

MARK = "weight_layout"

# The lengths and directions of `weight_norm`, as a hook and as a parametrisation.
_NORMED = (
    ("weight_g", "weight_v"),
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
)


def _lengths(weight: Tensor, shape: torch.Size) -> Tensor:
    """The norm over the axes that `shape` does not keep."""
    axes = [axis for axis in range(weight.ndim) if not shape or shape[axis] == 1]
    lengths: Tensor = torch.linalg.vector_norm(weight, dim=axes, keepdim=True)
    return lengths.reshape(shape)


@functools.cache
def _awaiting_a_step() -> weakref.WeakSet[Any]:
    """The layers whose optimiser may have been stored by tap too, and be loaded before or after."""
    layers: weakref.WeakSet[Any] = weakref.WeakSet()

    def upgrade_moments(optimiser: Optimizer, *_: Any) -> None:
        for layer in list(layers):
            weight = layer._parameters.get("weight")
            if not any(weight is p for group in optimiser.param_groups for p in group["params"]):
                continue
            layers.discard(layer)
            state = optimiser.state.get(weight, {})
            for name, value in state.items():
                if getattr(value, "shape", None) == layer._by_tap_shape():
                    state[name] = layer._from_by_tap(value)

    register_optimizer_step_pre_hook(upgrade_moments)
    return layers


def upgrade_weights(layer: Any, state: dict[str, Any], prefix: str) -> None:
    """Changes `state`, which is `load_state_dict`'s own copy."""
    if prefix + MARK in state:
        return
    shape = layer._by_tap_shape()

    def is_by_tap(name: str) -> bool:
        return bool(getattr(state.get(prefix + name), "shape", None) == shape)

    pruned = ("weight_orig", "weight_mask") if is_by_tap("weight_mask") else ()
    found = [name for name in ("weight", *pruned) if is_by_tap(name)]
    for name in found:
        state[prefix + name] = layer._from_by_tap(state[prefix + name])
    for lengths, directions in _NORMED:
        own = dict(layer.named_parameters()).get(lengths)
        if own is not None and is_by_tap(directions) and prefix + lengths in state:
            g, v = state[prefix + lengths], state[prefix + directions]
            weight = layer._from_by_tap(v * g / _lengths(v, g.shape))
            state[prefix + lengths], state[prefix + directions] = (
                _lengths(weight, own.shape),
                weight,
            )
            found.append(directions)
    if "weight" in found:
        _awaiting_a_step().add(layer)
    if found and hasattr(layer, MARK):
        state[prefix + MARK] = torch.tensor(2)
