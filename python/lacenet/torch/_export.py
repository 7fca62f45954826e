"""Turns a PyTorch module into a lacenet model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import lacenet
from lacenet._errors import ArgumentError, UnsupportedError
from lacenet.torch._tensor import SparseTensor
from lacenet.torch._trace import Node, Trace

# Of the largest output. It is there to catch a different network, and allows for half precision.
_TOLERANCE = 0.02


def _array(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.detach().float().cpu().numpy()


@contextlib.contextmanager
def _evaluating(root: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in root.modules()}
    try:
        root.eval()
        with torch.no_grad():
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
                tensors[f"{node.name}.{name}"] = _array(tensor)
    return layers, tensors


def _lattice(chain: list[Node]) -> str:
    kernels = [node.layer.step.kernel for node in chain if node.layer and node.layer.step]
    kinds = {"simplex" if k.simplex else "square" for k in kernels if max(k.kernel) > 1}
    if len(kinds) > 1:
        raise UnsupportedError("a network file cannot have both square and simplex windows")
    return kinds.pop() if kinds else "square"


def _check(model: lacenet.Model, batch: lacenet.Batch, output: Tensor, ground: bool) -> None:
    """A trace cannot see everything, such as a write through a view."""
    session = lacenet.Session(model, device="cpu", threads=torch.get_num_threads())
    found = session.features(batch, model.network["layers"][-1]["name"]).features
    expected = _array(output[:-1] if ground and len(output) == len(found) + 1 else output)
    allowed = _TOLERANCE * np.abs(expected).max(initial=0)
    if found.shape != expected.shape or (np.abs(found - expected) > allowed).any():
        raise UnsupportedError(
            "on the example, the exported network and the module differ. The module does "
            "something that a trace cannot follow, such as changing coordinates or part of a tensor"
        )


def export(module: nn.Module, example: Any, **keys: Any) -> lacenet.Model:
    """Makes a model of what `module(example)` computes in evaluation, and checks it on the example.

    The example is a `SparseTensor`, or a `SparseConvTensor` of `lacenet.spconv`. `keys` go into the
    network file, as `classes=[...]` or `input={...}`; `size=None` leaves the example's size out.
    """
    x = example.to_lacenet() if hasattr(example, "to_lacenet") else example
    if not isinstance(x, SparseTensor):
        raise ArgumentError(f"the example must be a sparse tensor, not a {type(example).__name__}")
    # A copy whose rows are its sites, so that the output's rows are in the library's order too.
    features, coords = x.features[: x._grid.count].detach(), x.coords
    batch = lacenet.Batch(_array(features), coords.cpu().numpy(), samples=x.samples)
    if example is x:
        example = SparseTensor(
            features.clone(), coords, samples=x.samples, size=x.size, background=x.background
        )
    else:
        example = type(example)(features.clone(), coords, x.size, x.samples)

    trace = Trace(example.features)
    with _evaluating(module), trace.naming_after(module), trace:
        result = module(example)
    output = getattr(result, "features", result)
    last = trace.node_of(output)
    if last is None or last is trace.nodes[0]:
        raise ArgumentError(
            "the module must give one tensor, sparse or not, that is computed from the example's "
            f"features; it gave a {type(result).__name__}"
        )
    chain = _needed_for(last, trace.nodes)
    layers, tensors = _write_out(chain)
    network = {"format": 1, "dims": x._grid.dims, "channels": x.features.shape[1], "size": x.size}
    network.update(background=x.background, lattice=_lattice(chain), layers=layers)
    network = {key: value for key, value in {**network, **keys}.items() if value is not None}
    model = lacenet.Model(network, tensors=tensors)
    # The library draws regions of its own.
    if not any(layer["type"] == "fractional_max_pool" for layer in layers):
        _check(model, batch, output, x._ground)
    return model
