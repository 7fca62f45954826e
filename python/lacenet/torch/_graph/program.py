"""One trace, ready to run: its guards, its graph, and how to make its result."""

from __future__ import annotations

import threading
from typing import Any, Callable

import torch
from torch import Tensor

import lacenet
from lacenet import _c
from lacenet._errors import UnsupportedError
from lacenet._model import _tensors
from lacenet.torch._autograd import check_rows
from lacenet.torch._graph.capture import Capture, Setting
from lacenet.torch._graph.counts import Condition
from lacenet.torch._graph.engine import Call, Confirm, Engine, Plan, sizes_of, with_gradients
from lacenet.torch._graph.kinds import Sites
from lacenet.torch._graph.network import Feed, Network
from lacenet.torch._graph.nodes import Node, Place, needed_for
from lacenet.torch._graph.side import Replay, Use, sources_of
from lacenet.torch._graph.state import Guard, Reach
from lacenet.torch._graph.structure import Arguments, Port, Results
from lacenet.torch._graph.weights import FILTERS, Weights
from lacenet.torch._kernel import INT32_MAX
from lacenet.torch._queue import PRECISIONS
from lacenet.torch._rows import to_rows, to_sites

MISSED: Any = object()


class _NotItsTrace(Exception):
    """Ends a pass that has run, before autograd saves anything of it."""


def _all_hold(checks: list[Callable[[], bool]]) -> bool:
    return all(check() for check in checks)


def _precision(capture: Capture, network: Network) -> str:
    """The module's, or float32 if its products and sums are not all of one type."""
    types = capture.trace.types
    summing = [n for n in network.layers if n.kind in FILTERS or n.kind.endswith("pool")]
    found = {types[node] for node in summing or network.chain if node in types}
    if any(dtype not in PRECISIONS for dtype in found):
        raise UnsupportedError("a compiled module computes in float32, float16 or bfloat16")
    dtype = found.pop() if len(found) == 1 else torch.float32
    return "tf32" if dtype is torch.float32 and capture.setting.tf32 else PRECISIONS[dtype]


def _freeze(network: Network) -> dict[str, Any]:
    """The network, in which layers that learn nothing say so."""
    for node, layer in network.layers.items():
        learns = any(isinstance(use, Use) and use.learns for use in node.weights.values())
        if node.weights and not (learns or (node.layer and node.layer.training)):
            layer["frozen"] = True
    return network.json(train={"init": "zero"})


def _keep_unread_norms(capture: Capture) -> None:
    """A norm moves its running statistics even if no output depends on it."""
    trace, ports = capture.trace, capture.outputs.ports
    for node in reversed(trace.nodes):
        moves = node.layer and node.layer.training and node.layer.keys.get("momentum")
        if moves and node not in needed_for([port.node for port in ports], trace.nodes):
            ports.append(Port(f"unread {len(ports)}", node, torch.empty(0)))


def _features_by_site(features: Tensor, sites: Sites) -> Tensor:
    grid = sites.grid()
    if grid.count < len(features):
        raise UnsupportedError("only the first sparse argument may have several rows on one site")
    return to_sites(features, grid.rows)


class Program:
    def __init__(self, capture: Capture) -> None:
        _keep_unread_norms(capture)
        capture.refuse_faults("compile", capture.trace.effects)
        trace, outputs, network = capture.trace, capture.outputs, Network(capture)
        self.device, self.setting = capture.device, capture.setting
        self._device_type = self.device.type
        self._signature, self._may_read = capture.arguments.signature, capture.reach.reader()
        self._guard = Guard(Reach(capture.module))
        self._result, self._effects = capture.result, capture.effects
        self._feeds, self._place, self._by_row = network.feeds, network.place, network.by_row
        self._given = list({feed.place: None for feed in self._feeds if feed.place.given})
        self._layer_on = {place: name.encode() for place, name in network.layer_on.items()}
        dense = {port.node.place for port in outputs.ports if port.node.form}
        self._new = [place for place in self._layer_on if place not in dense]
        self._moved_ports = [
            (position, port.node.place)
            for position, port in enumerate(outputs.ports)
            if port.node.by_row and port.node.place is not network.place
        ]
        self._is_random = any(n.kind in ("dropout", "fractional_max_pool") for n in network.chain)
        self._plan_engines(capture, network)
        wanted = [*outputs.values, *(value for _, value in self._weights.computed)]
        wanted += filter(None, (feed.value for feed in self._feeds))
        self._replay = Replay(trace.operations, wanted)
        self._weights.watch(sources_of([*wanted, *trace.asked], trace.operations))

        # In training, PyTorch's own operations may draw numbers, or save tensors under a hook.
        trains = self._plans[0].training or self._has_gradients
        shows = self._is_random or self._replay.writes or (trains and not self._replay.is_idle)
        # So many of the checks may wait. Statistics are written to, so their layout is seen first.
        self._checks = [self._guard.holds, self._weights.are_alike]
        can_undo = self._device_type == "cuda" and not shows
        self._can_wait = 0 if not can_undo else 1 if self._weights.statistics else 2

        example = Results(capture.arguments.leaves)
        self._samples = example.sites(self._place).samples if trace.needs_samples else None
        self._fields = self._fields_in(example) if network.needs_size else None
        self._sized: tuple[Any, Any, dict[Place, Any]] = None, None, {}
        conditions = list(dict.fromkeys(trace.conditions))
        self._after = [each for each in conditions if each.place in self._layer_on]
        self._before = [each for each in conditions if each not in self._after]
        for place in trace.places.values():  # The example's memory.
            place.grid = place.first = None

    def _plan_engines(self, capture: Capture, network: Network) -> None:
        keys, ports = _freeze(network), capture.outputs.ports
        model = lacenet.Model(keys)
        listed = _c.listed(_tensors, _c.Array, model._handle)
        shapes = {each.name.decode(): tuple(each.shape[: each.rank]) for each in listed}
        training = any(node.layer and node.layer.training for node in network.chain)
        self._has_gradients = any(port.example.requires_grad for port in ports)
        folds = not (training or self._has_gradients)
        with torch.inference_mode(False):
            self._weights = Weights(network, shapes, self.device, folds)
        inputs: list[str] = []
        self._learnt_inputs: list[int] = []
        self._indices = [feed for feed in self._feeds if feed.is_index and feed.rows == "points"]
        bits = dict.fromkeys(network.chain, 0)
        example = Results(capture.arguments.leaves)
        nodes: dict[Any, Node] = {node.value: node for node in network.chain if node.value}
        for feed in self._feeds:
            value = None if feed.is_index else feed.value
            if value and (value.maker or example.values[value].requires_grad):
                bits[nodes[feed.value]] = 1 << len(self._learnt_inputs)
                self._learnt_inputs.append(len(inputs))
            inputs.append(feed.name)
            if feed is self._feeds[0] or feed.rows == "sites":
                inputs.append(f"{feed.name}.coords" if inputs[1:] else "coords")
        for bit, (_, node, _) in enumerate(self._weights.learnt, len(self._learnt_inputs)):
            bits[node] |= 1 << bit
        for node in network.chain:
            for source in node.inputs:
                bits[node] |= bits[source]
        self._depends = [bits[port.node] * port.example.requires_grad for port in ports]
        self._learnt: list[Any] = [
            (position, source) for position, _, source in self._weights.learnt
        ]
        self._learnt_weights = [position for position, _ in self._learnt]
        self._frozen = [tensor for node, tensor in self._weights.frozen if bits[node]]
        self._weights.learnt.clear()
        self._weights.frozen.clear()

        def plan(network: Network, keys: dict[str, Any]) -> Plan:
            outputs = [(a["name"].encode(), b.example.dtype) for a, b in zip(network.ports, ports)]
            outputs += [(f"{network.layer_on[p]}.coords".encode(), torch.int32) for p in self._new]
            names, precision = [name.encode() for name in inputs], _precision(capture, network)
            layouts = self._weights.layouts
            return Plan(keys, precision, names, outputs, layouts, training, network.needs_distinct)

        self._plans = [plan(network, keys)]
        if network.needs_distinct:
            for_repeats = Network(capture, repeats=True)
            self._plans.append(plan(for_repeats, _freeze(for_repeats)))
        self._engines: dict[tuple[int, int, int, int], Engine] = {}

    def _engine(self, variant: int) -> Engine:
        if self._device_type == "cuda":
            where = torch._C._cuda_getCurrentRawStream(self.device.index), 1
        else:
            where = 0, torch.get_num_threads()
        key = variant, threading.get_ident(), *where
        if key not in self._engines:
            self._engines[key] = Engine(self._plans[variant], self.device, *where)
        return self._engines[key]

    def _fields_in(self, results: Results) -> list[Any]:
        return [results.sites(f.place).size if f.place.given else None for f in self._feeds]

    def _is_met(self, condition: Condition, results: Results) -> bool:
        place = condition.place
        if place.given:
            sites = results.sites(place)
            is_listed = condition.by_row and sites.coords is not None
            if is_listed:
                return condition.holds(len(sites.source))
            grid = sites.grid()
            rows = len(grid.row_coords()) if condition.by_row else grid.count + place.ground
            return condition.holds(rows)
        if place in results.coords:
            return condition.holds(len(results.coords[place]) + place.ground)
        return condition.holds(results.samples)

    def attempt(self, root: Any, is_likely: bool) -> Any:
        """The call's result, or MISSED if this is not its trace. Then nothing has changed."""
        # Going through all the submodules takes long enough to do it while the GPU works.
        waiting = self._can_wait if is_likely else 0
        later, first = self._checks[:waiting], self._checks[waiting:]
        if Setting.now(self._device_type) != self.setting or not _all_hold(first):
            return MISSED
        moving = self._weights.moving() if later or self._after else []
        results = before = engine = None
        try:
            results = self._match(root)
            before = torch.cat(moving) if results and moving else None
            engine = results and self._compute(results, later)
        except _NotItsTrace:
            pass
        except Exception:
            if _all_hold(later):
                raise
        if results and engine:
            return self._finish(results, engine)
        if before is not None:
            for each, values in zip(moving, before.split([len(each) for each in moving])):
                each.data.copy_(values)
        return MISSED

    def _match(self, root: Any) -> Results | None:
        arguments = Arguments(root, self._may_read)
        if arguments.signature != self._signature:
            return None
        results = Results(arguments.leaves)
        results.samples = results.sites(self._place).samples
        holds = (
            self._weights.locate()
            and self._samples in (None, results.samples)
            and (self._fields is None or self._fields == self._fields_in(results))
            and all(self._is_met(each, results) for each in self._before)
            and self._replay.holds(results.values)
        )
        return results if holds else None

    def _fits(self, index: Feed, results: Results) -> bool:
        """Whether an index still has an entry for each row, or for each site."""
        assert index.value
        sites = results.sites(index.place)
        rows = len(sites.source) if index.by_row else sites.grid().count
        return len(results.values[index.value]) == rows

    def _fed(self, feed: Feed, results: Results) -> list[Tensor]:
        """Its values, and then its coordinates if it has any."""
        features = results.values[feed.value] if feed.value else None
        if feed.is_index and features is not None:
            if feed.rows == "points" and self._by_row and not feed.by_row:
                features = to_rows(features.to(self.device), results.sites(feed.place).grid().rows)
            return [features.clamp(~INT32_MAX, INT32_MAX).to(self.device, torch.int32)[:, None]]
        if feed is not self._feeds[0] and feed.rows != "sites":
            return [features.contiguous()]  # type: ignore[union-attr]
        sites = results.sites(feed.place)
        if feed.by_row and feed is self._feeds[0]:
            assert features is not None
            check_rows(features, len(sites.source))
            return [features.contiguous(), sites.source]
        grid = sites.grid()
        if features is None:
            features = torch.zeros(grid.count + feed.place.ground, 1, device=self.device)
        elif feed.by_row:
            features = _features_by_site(features, sites)
        elif self._by_row and feed is self._feeds[0]:
            rows = to_rows(features, grid.rows, feed.place.ground)
            rows = torch.cat([rows, features[-1:]]) if feed.place.ground else rows
            return [rows.contiguous(), grid.row_coords()]
        return [features.contiguous(), grid.coords()]

    def _launch(self, call: Call, variant: int, confirm: Confirm) -> list[Tensor]:
        call.engine = self._engine(variant)
        if not self._has_gradients:
            made = call.engine.forward(call, None)
            confirm(made)
            return made
        call.learnt_inputs, call.learnt_weights = self._learnt_inputs, self._learnt_weights
        call.depends, call.statistics = self._depends, self._weights.moving
        call.frozen = self._frozen
        learnt = [call.inputs[position] for position in self._learnt_inputs]
        learnt += [call.kept.get(position, source) for position, source in self._learnt]
        return [*with_gradients(call, confirm, *learnt), *call.coords]

    def _compute(self, results: Results, later: list[Callable[[], bool]]) -> Engine:
        def confirm(made: list[Tensor]) -> None:
            """The numbers of sites, too, might have led the module elsewhere."""
            results.coords = dict(zip(self._new, made[len(self._depends) :]))
            are_met = all(self._is_met(each, results) for each in self._after)
            if not (are_met and _all_hold(later)):
                raise _NotItsTrace

        self._replay.run(results.values)
        call = Call()
        call.samples, fields = results.samples, self._fields_in(results)
        if fields != self._sized[0]:
            self._sized = fields, sizes_of(fields) if fields[0] else None, {}
        _, call.sizes, results.sizes = self._sized
        if not all(self._fits(index, results) for index in self._indices):
            raise _NotItsTrace
        call.inputs = [tensor for feed in self._feeds for tensor in self._fed(feed, results)]
        call.weights, call.kept = self._weights.table(results.values)
        call.draw = int(torch.randint(2**62, (), device="cpu")) if self._is_random else 0
        try:
            results.tensors = self._launch(call, 0, confirm)
        except UnsupportedError:
            if len(self._plans) == 1:
                raise
            results.tensors = self._launch(call, 1, confirm)
        return call.engine

    def _finish(self, results: Results, engine: Engine) -> Any:
        self._weights.copy_statistics_back()
        self._replay.count()
        size = results.sites(self._place).size
        if len(results.sizes) < len(self._layer_on):
            for place, layer in self._layer_on.items():
                results.sizes[place] = size and engine.size(layer, len(size))
        for position, given in self._moved_ports:
            assert given
            rows = results.sites(given).grid().rows
            results.tensors[position] = to_rows(results.tensors[position], rows, given.ground)
        result = self._result(results)
        for effect in self._effects:
            effect(results)
        return result
