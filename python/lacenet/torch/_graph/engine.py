"""Runs a `lace_graph` on PyTorch's memory, as one node of autograd."""

from __future__ import annotations

import ctypes
import itertools
import weakref
from array import array
from collections.abc import Sequence
from ctypes import POINTER, addressof, byref, c_bool, c_char_p, c_int, c_int32, c_uint64, c_void_p
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor

import lacenet
from lacenet import _c
from lacenet._errors import UnsupportedError
from lacenet._library import declare
from lacenet.torch._graph.weights import ARRAY_TYPES
from lacenet.torch._kernel import MAX_DIMS, CAxes
from lacenet.torch._queue import check_call, gpu_access, note_failure
from lacenet.torch._traceable import direct_apply

# Gets what a pass has made, and may raise.
Confirm = Callable[[list[Tensor]], None]
_MakeRoom = ctypes.CFUNCTYPE(c_bool, c_void_p, c_void_p, c_int32)


class _ForwardOptions(_c.Sized):
    _fields_ = _c.members(
        weights=c_void_p,
        weights_version=c_uint64,
        training=c_bool,
        draw=c_uint64,
        input_gradients=c_bool,
        layouts=c_void_p,
        sizes=c_void_p,
        distinct_rows=c_bool,
        background_rows=c_bool,
        returns_memory=c_bool,
        make_room=_MakeRoom,
        context=c_void_p,
    )


class _BackwardOptions(_c.Sized):
    _fields_ = _c.members(
        output_gradients=POINTER(_c.View),
        output_count=c_int32,
        weight_gradients=c_void_p,
        input_gradients=POINTER(_c.View),
        input_count=c_int32,
    )


_create = _c.status_function("lace_graph_create", c_void_p, c_void_p, c_void_p, c_void_p)
_forward = declare("lace_graph_forward", c_int, *[c_void_p] * 4, c_int32, c_void_p)
_backward = declare("lace_graph_backward", c_int, c_void_p, c_void_p)
_size = declare("lace_graph_size", c_int, c_void_p, c_char_p, c_void_p)
_free_pending = declare("lace_pending_free", None, c_void_p)
_free = declare("lace_graph_free", None, c_void_p)


class Plan(NamedTuple):
    """What stays the same from call to call."""

    network: dict[str, Any]
    precision: str
    inputs: list[bytes]  # the names of the views, coordinates among them
    outputs: list[tuple[bytes, torch.dtype]]
    layouts: Any
    training: bool
    distinct_rows: bool


def _point(view: Any, tensor: Tensor) -> None:
    view.data, view.type = tensor.data_ptr(), ARRAY_TYPES[tensor.dtype]
    view.rows, view.columns = tensor.shape


class _Pending:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.handle, self._free = engine, c_void_p(), _free_pending
        self._graph = weakref.ref(engine._handle)

    def release(self) -> None:
        # In a cycle the collector may have freed the graph first, and the pass with it.
        if self._graph():
            self._free(self.handle)
        self.handle = c_void_p()

    __del__ = release


class Engine:
    """For one thread, on one stream or number of threads."""

    def __init__(self, plan: Plan, device: torch.device, stream: int, threads: int) -> None:
        self._plan, self._on_gpu = plan, device.type == "cuda"
        model = lacenet.Model(plan.network)
        compute = _c.compute(device.type, plan.precision, threads, device.index or 0, 0)
        access = gpu_access(device, stream)
        resources = _c.Resources(gpu_access=addressof(access))
        # The allocator is the handle's to keep: freeing the graph calls it.
        free = lambda handle, _access=access: _free(handle)  # noqa: E731
        self._handle = _c.Handle(free, _create, model._handle, byref(compute), byref(resources))
        self._inputs = self._views(plan.inputs)
        self._outputs = self._views([name for name, _ in plan.outputs])
        self._input_views, self._output_views = [*self._inputs], [*self._outputs]
        self._batch = _c.Batch(view_count=len(plan.inputs))
        self._batch.views = self._inputs
        made: list[Tensor] = []
        wanted = [(view, dtype) for view, (_, dtype) in zip(self._outputs, plan.outputs)]

        def make_room(*_: Any) -> bool:
            try:
                for view, dtype in wanted:
                    made.append(torch.empty(view.rows, view.columns, dtype=dtype, device=device))
                    view.data = made[-1].data_ptr()
            except BaseException as failure:
                note_failure(failure)
                return False
            return True

        for view, dtype in wanted:
            view.type = ARRAY_TYPES[dtype]
        self._made = made
        self._options = _ForwardOptions(
            layouts=addressof(plan.layouts),
            training=plan.training,
            distinct_rows=plan.distinct_rows,
            background_rows=True,
            returns_memory=True,
            make_room=_MakeRoom(make_room),
        )

    def _views(self, names: Sequence[bytes]) -> Any:
        return (_c.View * len(names))(*(_c.View(name, on_gpu=self._on_gpu) for name in names))

    def forward(self, call: Call, pending: _Pending | None) -> list[Tensor]:
        for view, tensor in zip(self._input_views, call.inputs):
            _point(view, tensor)
        options = self._options
        self._batch.samples = call.samples
        options.weights, options.draw = call.weights.buffer_info()[0], call.draw
        options.sizes = call.sizes.buffer_info()[0] if call.sizes else None
        options.input_gradients = bool(call.learnt_inputs)
        try:
            check_call(
                _forward(
                    self._handle,
                    addressof(self._batch),
                    addressof(options),
                    self._outputs,
                    len(self._output_views),
                    pending and byref(pending.handle),
                )
            )
            return self._made[:]
        finally:
            self._made.clear()

    def backward(
        self,
        pending: _Pending,
        seeds: dict[int, Tensor],
        inputs: dict[int, Tensor],
        weights: array[int],
    ) -> None:
        """The gradients are by the positions of the views."""
        given = self._views([self._plan.outputs[position][0] for position in seeds])
        wanted = self._views([self._plan.inputs[position] for position in inputs])
        for view, tensor in zip((*given, *wanted), (*seeds.values(), *inputs.values())):
            _point(view, tensor)
        options = _BackwardOptions(output_count=len(seeds), input_count=len(inputs))
        options.output_gradients, options.input_gradients = given, wanted
        options.weight_gradients = weights.buffer_info()[0]
        try:
            check_call(_backward(pending.handle, addressof(options)))
        finally:
            pending.release()

    def size(self, layer: bytes, dims: int) -> tuple[int, ...]:
        """Of a layer's field, in the latest call."""
        size = CAxes()
        check_call(_size(self._handle, layer, size))
        return tuple(size[:dims])


def sizes_of(fields: Sequence[Sequence[int] | None]) -> array[int]:
    padded = ((*(size or ()), *[0] * (MAX_DIMS - len(size or ()))) for size in fields)
    return array("i", itertools.chain.from_iterable(padded))


class Call:
    """One pass. It holds all that the library has the address of, and no output."""

    engine: Engine
    inputs: list[Tensor]
    samples: int
    sizes: array[int] | None
    weights: array[int]
    draw: int
    kept: Any
    # For gradients: the positions of what has one, inputs first, and which of them each output
    # depends on, as bits.
    learnt_inputs: Sequence[int] = ()
    learnt_weights: Sequence[int]
    depends: Sequence[int]
    frozen: Sequence[Tensor]  # weights that have none, but that backward reads
    statistics: Any  # gives the running statistics that a pass moves
    coords: list[Tensor]


def _again(call: Call) -> _Pending:
    """For a second backward pass: the first has used up what forward left."""
    statistics = call.statistics()
    before = [each.clone() for each in statistics]
    pending = _Pending(call.engine)
    call.engine.forward(call, pending)
    for each, values in zip(statistics, before):
        each.data.copy_(values)
    return pending


class _Graph(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, confirm: Confirm, *learnt: Tensor) -> tuple[Tensor, ...]:
        pending = _Pending(call.engine)
        made = call.engine.forward(call, pending)
        confirm(made)
        outputs, call.coords = made[: len(call.depends)], made[len(call.depends) :]
        # As a saved tensor, the pass is freed with the graph, and checkpointing can drop it.
        token = torch.empty(1, device="cpu")
        token.untyped_storage().pending = pending  # type: ignore[attr-defined]
        ctx.call = call
        ctx.save_for_backward(token, *learnt, *call.frozen)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(y for y, bits in zip(outputs, call.depends) if not bits))
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise UnsupportedError("a compiled module has no second derivatives")
        call, (token, *learnt) = ctx.call, ctx.saved_tensors
        del learnt[len(learnt) - len(call.frozen) :]
        pending = getattr(token.untyped_storage(), "pending", None)
        if not (pending and pending.handle):
            pending = _again(call)
        seeds = {i: each.contiguous() for i, each in enumerate(gradients) if each is not None}
        reached = 0
        for position in seeds:
            reached |= call.depends[position]
        split = len(call.learnt_inputs)
        inputs = {at: torch.empty_like(x) for at, x in zip(call.learnt_inputs, learnt)}
        made = [
            *inputs.values(),
            *(torch.empty_like(weight, dtype=torch.float32) for weight in learnt[split:]),
        ]
        table = array("Q", bytes(8 * len(call.weights)))
        for position, gradient in zip(call.learnt_weights, made[split:]):
            table[position] = gradient.data_ptr()
        pending.engine.backward(pending, seeds, inputs, table)
        return None, None, *(g if reached >> bit & 1 else None for bit, g in enumerate(made))


with_gradients = direct_apply(_Graph)
