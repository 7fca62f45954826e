"""Watches a module run, and notes which layers lead to each tensor."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lacenet.torch._grid import Grid
from lacenet.torch._step import CONV_TRANSPOSE
from lacenet.torch._tensor import SparseTensor
from lacenet.torch._traceable import watching
from lacenet.torch._translate import TRANSLATIONS, Layer, Untranslatable


@dataclass(eq=False)
class Node:
    """A layer, the input, or a `fault`: something that matters only if the output needs it."""

    name: str
    layer: Layer | None = None
    inputs: tuple[Node, ...] = ()
    to: Node | None = None
    fault: str = ""


class _Seen(NamedTuple):
    """Keeping the tensor keeps its id from being used again."""

    tensor: Tensor
    node: Node
    version: int
    values: Tensor

    @classmethod
    def of(cls, tensor: Tensor, node: Node) -> _Seen:
        return cls(tensor, node, tensor._version, tensor.clone())

    def has_changed(self) -> bool:
        """The version tells of a write that left this example as it was; the values, of `.data`."""
        now = self.tensor
        return now._version != self.version or not (
            torch.equal(now, self.values) or now.isnan().any()
        )


def _features(value: Any) -> Any:
    if isinstance(value, (list, tuple)) and not hasattr(value, "_fields"):
        return [_features(each) for each in value]
    return value.features if isinstance(value, SparseTensor) else value


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, list):
        for each in value:
            yield from _tensors_in(each)
    elif isinstance(value, Tensor):
        yield value


class Trace(TorchFunctionMode):
    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.nodes = [Node("input")]
        self._by_id = {id(features): _Seen.of(features, self.nodes[0])}
        self.types = {features.dtype}
        self._first_on: dict[Grid, Node] = {}
        self._running: list[tuple[str, nn.Module]] = []

    def node_of(self, value: Any) -> Node | None:
        seen = self._by_id.get(id(value))
        return seen.node if seen else None

    def notice_writes(self, tensor: Tensor) -> None:
        """Marks a tensor that was changed through another, which shares its memory."""
        seen = self._by_id.get(id(tensor))
        if seen and seen.has_changed():
            place = self._running[-1][0] if self._running else ""
            self.nodes.append(Node(place, fault="a write through a view of the features"))
            self._by_id[id(tensor)] = _Seen.of(tensor, self.nodes[-1])

    @contextlib.contextmanager
    def naming_after(self, root: nn.Module) -> Iterator[None]:
        paths = {module: path for path, module in root.named_modules()}

        def enter(module: nn.Module, _arguments: Any) -> None:
            self._running.append((paths[module], module))

        def leave(*_: Any) -> None:
            self._running.pop()

        with contextlib.ExitStack() as hooks:
            watching.trace = self
            hooks.callback(setattr, watching, "trace", None)
            for module in paths:
                hooks.callback(module.register_forward_pre_hook(enter).remove)
                hooks.callback(module.register_forward_hook(leave).remove)
            yield

    def __torch_function__(
        self,
        function: Callable[..., Any],
        _types: Any,
        arguments: tuple[Any, ...] = (),
        options: dict[str, Any] | None = None,
    ) -> Any:
        options = options or {}
        given = _features(arguments)
        traced = [t for t in _tensors_in(given + _features([*options.values()])) if self.node_of(t)]
        name = function.__name__.strip("_")
        if name in TRANSLATIONS:
            for tensor in traced:
                self.notice_writes(tensor)
        result = function(*arguments, **options)
        written = list(_tensors_in(given[:1] if name == "setitem" else _features(result)))
        if traced and written:
            try:
                node = self._translate(name, given, options, traced)
            except Untranslatable as fault:
                node = Node(self._running[-1][0], inputs=self._nodes_of(traced), fault=str(fault))
                self.nodes.append(node)
            self._by_id.update({id(tensor): _Seen.of(tensor, node) for tensor in written})
            if not node.fault:
                self.types.update(tensor.dtype for tensor in written)
        return result

    def _nodes_of(self, values: list[Any]) -> tuple[Node, ...]:
        return tuple(filter(None, map(self.node_of, values)))

    def _translate(
        self, name: str, arguments: list[Any], options: dict[str, Any], traced: list[Tensor]
    ) -> Node:
        if name not in TRANSLATIONS:
            raise Untranslatable(name)
        try:
            layer = TRANSLATIONS[name](*arguments, **options)
        except TypeError:
            raise Untranslatable(f"{name} with these arguments") from None
        if layer is None:
            return self._nodes_of(traced)[0]
        if list(map(id, layer.inputs)) != list(map(id, traced)):
            raise Untranslatable(f"{name} of a constant, or with weights that depend on the input")
        node = Node(self._name_for(layer), layer, self._nodes_of(traced))
        if layer.step and layer.step.target:
            source, target = layer.step.source, layer.step.target
            self._first_on.setdefault(source, node.inputs[0])
            spread = source.derived(layer.step.kernel._replace(ground=False), transposed=True)
            if layer.step.kind == CONV_TRANSPOSE and target is not spread:
                node.to = self._first_on.get(target)
            self._first_on.setdefault(target, node)
        self.nodes.append(node)
        return node

    def _name_for(self, layer: Layer) -> str:
        path, module = self._running[-1]
        kind = layer.keys.get("activation", layer.keys["type"])
        stem = path if path and not any(True for _ in module.children()) else f"{path}.{kind}"
        name = stem = stem.lstrip(".")
        taken = {node.name for node in self.nodes if not node.fault}
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}_{number}"
        return name
