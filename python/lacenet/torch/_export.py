"""Turns a PyTorch module into a lacenet model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import lacenet
from lacenet._errors import ArgumentError, UnsupportedError
from lacenet.torch._agreement import Comparison, as_array, remake
from lacenet.torch._step import CONV_TRANSPOSE
from lacenet.torch._tensor import SparseTensor
from lacenet.torch._trace import Node, Trace


@contextlib.contextmanager
def _evaluating(root: nn.Module, device: torch.device) -> Iterator[None]:
    modes = {module: module.training for module in root.modules()}
    try:
        root.eval()
        # Inference mode counts no writes.
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def _needed_for(last: Node, nodes: list[Node]) -> list[Node]:
    needed = {last}
    for node in reversed(nodes):
        if node in needed:
            needed.update(node.inputs, [node.to] if node.to else [])
    chain = [node for node in nodes if node in needed]
    for node in chain:
        if node.fault:
            place = f'"{node.name}"' if node.name else "the module"
            raise UnsupportedError(f"a network file has no layer for {node.fault}, used in {place}")
    return chain


def _write_out(chain: list[Node]) -> tuple[list[dict[str, Any]], dict[str, NDArray[np.float32]]]:
    layers, tensors = [], {}
    for before, node in zip(chain, chain[1:]):
        assert node.layer
        entry = {"name": node.name, **node.layer.keys}
        if node.inputs != (before,):
            entry["inputs"] = [source.name for source in node.inputs]
        if node.to:
            entry["to"] = node.to.name
        layers.append(entry)
        for name, tensor in node.layer.tensors.items():
            if tensor is not None:
                tensors[f"{node.name}.{name}"] = as_array(tensor)
    return layers, tensors


def _lattice(chain: list[Node]) -> str:
    kernels = [node.layer.step.kernel for node in chain if node.layer and node.layer.step]
    kinds = {"simplex" if k.simplex else "square" for k in kernels if max(k.kernel) > 1}
    if len(kinds) > 1:
        raise UnsupportedError("a network file cannot have both square and simplex windows")
    return kinds.pop() if kinds else "square"


def _starts_outside(node: Node) -> bool:
    """Whether a layer would make sites before the field's start, were there none."""
    step = node.layer.step if node.layer else None
    if step is None or node.to or step.kernel.submanifold:
        return False
    if step.kind == CONV_TRANSPOSE:
        return any(step.kernel.padding)
    return any(d * (k - 1) - padding >= stride for k, stride, padding, d in zip(*step.kernel[:4]))


def _may_lack_size(network: dict[str, Any]) -> bool:
    """Some layers need a size, and encoders draw into it, but a cloud with a voxel has its own."""
    encoding = network.get("input")
    return (
        network["background"] == "zero"
        and not {"flatten", "fractional_max_pool"} & {layer["type"] for layer in network["layers"]}
        and (not encoding or (encoding.get("encoder", "cloud") == "cloud" and "voxel" in encoding))
    )


def _trace(module: nn.Module, example: Any) -> tuple[Trace, list[Node]]:
    trace = Trace(example.features)
    with trace.naming_after(module), trace:
        result = module(example)
    output: Any = getattr(result, "features", result)
    trace.notice_writes(output)
    last = trace.node_of(output)
    if last is None or last is trace.nodes[0]:
        raise ArgumentError(
            "the module must give one tensor, sparse or not, that is computed from the example's "
            f"features; it gave a {type(result).__name__}"
        )
    return trace, _needed_for(last, trace.nodes)


def export(module: nn.Module, example: Any, **keys: Any) -> lacenet.Model:
    """Makes a model of what `module(example)` computes in evaluation, and checks it on the example.

    The example is a `SparseTensor`, or a `SparseConvTensor` of `lacenet.spconv`. `keys` go into the
    network file, as `classes=[...]`, `input={...}` or `size=[...]`. Without `size`, the model has
    the example's only if the result depends on it.
    """
    x = example.to_lacenet() if hasattr(example, "to_lacenet") else example
    if not isinstance(x, SparseTensor):
        raise ArgumentError(f"the example must be a sparse tensor, not a {type(example).__name__}")
    with _evaluating(module, x.features.device):
        # A NaN would spread, and hide any difference.
        features = x.features[: x._grid.count].nan_to_num(0, 0, 0)
        trace, chain = _trace(module, remake(example, x, features))
        layers, tensors = _write_out(chain)
        network: dict[str, Any] = {"format": 1, "dims": x._grid.dims, "channels": features.shape[1]}
        network.update(size=x.size, background=x.background, lattice=_lattice(chain), layers=layers)

        def build(**keys: Any) -> lacenet.Model:
            kept = {key: value for key, value in {**network, **keys}.items() if value is not None}
            return lacenet.Model(kept, tensors=tensors)

        comparison = Comparison(module, example, x, trace, chain)
        if not comparison.agrees(build(), features):
            raise UnsupportedError(
                "on the example's sites, the exported network and the module differ. The module "
                "does something that a trace cannot follow, such as changing coordinates or "
                "branching on the features"
            )
        # An encoder would centre a cloud in the field, away from the edges that the module had.
        if (x.size and "size" not in keys and _may_lack_size({**network, **keys})) and (
            keys.get("input")
            or (
                not any(map(_starts_outside, chain))
                and comparison.agrees(build(size=None), features)
            )
        ):
            network["size"] = None
    return build(**keys)
