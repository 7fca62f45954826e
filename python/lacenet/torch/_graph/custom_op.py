"""A compiled module as `torch.compile` sees it: one custom operator, from tensors to tensors.

Dynamo traces `call`. It takes the arguments apart into tensors, the numbers that change from batch
to batch, and a constant layout; and it puts the result together in the same way.
"""

from __future__ import annotations

import contextlib
import copy
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lacenet._errors import UnsupportedError
from lacenet.torch._graph.capture import leaving_no_mark
from lacenet.torch._grid import Grid
from lacenet.torch._tensor import SparseTensor

# By name, since an operator takes no objects.
PROGRAMS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_CHANGING = ("spatial_shape", "out_spatial_shape", "batch_size", "_samples", "_size", "_given")
_CONSTANTS = (type(None), bool, int, float, str, torch.dtype, torch.device)
_AUTOGRAD = ("AutogradFunctionality", "AutogradOther", "ADInplaceOrView")


class _classes:
    pass


class _Parts:
    """`seen` has each tensor, container and object once. A layout refers to it by position."""

    def __init__(self, is_inside: bool) -> None:
        self.seen: list[Any] = []
        self.tensors: list[Tensor] = []
        self.numbers: list[int] = []
        self.is_inside = is_inside

    def take(self, value: Any, changes: bool = False) -> Any:
        if changes and isinstance(value, int):
            self.numbers.append(value)
            return ("number",)
        if isinstance(value, _CONSTANTS):
            return ("constant", value)
        if isinstance(value, tuple) or (changes and isinstance(value, list)):
            return (
                "items",
                self._class_of(value),
                tuple([self.take(each, changes) for each in value]),
            )
        for position, other in enumerate(self.seen):
            # Dynamo can tell whether two tensors are the same, but not always two containers.
            is_known = self.is_inside or (isinstance(other, Tensor) and isinstance(value, Tensor))
            if is_known and other is value:
                return ("seen", position)
        self.seen.append(value)
        if isinstance(value, Tensor):
            self.tensors.append(value)
            return ("tensor",)
        if isinstance(value, list):
            return ("list", self._class_of(value), tuple([self.take(each) for each in value]))
        if isinstance(value, dict):
            return ("dict", self._class_of(value), self.take_entries(value))
        # Nor can it always list an object's attributes, so our classes name theirs.
        names = value._MEMBERS if hasattr(value, "_MEMBERS") and not self.is_inside else vars(value)
        members = {name: getattr(value, name) for name in names if name in value.__dict__}
        if isinstance(value, SparseTensor) and "_grid" in members:
            members.update(self._sites(members.pop("_grid")))
        pairs = [(name, self.take(each, name in _CHANGING)) for name, each in members.items()]
        return ("object", self._class_of(value), tuple(pairs))

    def _class_of(self, value: Any) -> Any:
        """What Dynamo takes as a constant cannot hold a class, so it gets a name to look up."""
        if not self.is_inside:
            return type(value)
        name = f"class_{id(type(value))}"
        setattr(_classes, name, type(value))
        return name

    def _sites(self, grid: Grid) -> dict[str, Any]:
        if not self.is_inside:
            return {"_given": grid.handle}
        return {"_coords": grid.row_coords(), "_samples": grid.samples, "_size": grid.size}

    def take_entries(self, entries: dict[Any, Any]) -> Any:
        return tuple([(key, self.take(each)) for key, each in entries.items()])

    def build(self, layout: Any) -> Any:
        """Uses up `tensors` and `numbers`."""
        kind = layout[0]
        if kind == "number":
            return self.numbers.pop(0)
        if kind == "constant":
            return layout[1]
        if kind == "seen":
            return self.seen[layout[1]]
        if kind == "tensor":
            self.seen.append(self.tensors.pop(0))
            return self.seen[-1]
        made_type = layout[1] if self.is_inside else getattr(_classes, layout[1])
        if kind == "items":
            items = [self.build(each) for each in layout[2]]
            return made_type(items) if made_type in (tuple, list) else made_type(*items)
        made: Any = object.__new__(made_type) if kind == "object" else made_type()
        self.seen.append(made)
        if kind == "list":
            made.extend([self.build(each) for each in layout[2]])
        elif kind == "dict":
            self.build_entries(made, layout[2])
        else:
            for name, each in layout[2]:
                setattr(made, name, self.build(each))
        return made

    def build_entries(self, entries: dict[Any, Any], layout: Any) -> None:
        for key, each in layout:
            entries[key] = self.build(each)


class _Outline(NamedTuple):
    """What an operator's result is like. Tensors have a type, a device and a row's shape."""

    layout: Any
    tensors: list[Any]
    numbers: int


class _Site(NamedTuple):
    """One place where a module is called."""

    programs: str
    layout: Any
    setting: Any
    needs: tuple[bool, ...]
    outline: _Outline | None = None


_sites: list[_Site] = []


@contextlib.contextmanager
def _above_autograd(with_gradients: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for key in _AUTOGRAD:
            stack.enter_context(
                torch._C._SetExcludeDispatchKeyGuard(getattr(torch._C.DispatchKey, key), False)
            )
        stack.enter_context(torch.set_grad_enabled(with_gradients))
        yield


def _run(site: _Site, tensors: list[Tensor], numbers: Tensor) -> tuple[_Outline, _Parts, Any]:
    programs, (with_gradients, autocast, _) = PROGRAMS[site.programs], site.setting
    with contextlib.ExitStack() as stack:
        # Dynamo runs the graph so far whenever it needs a real value.
        if torch._guards.TracingContext.try_get():
            stack.enter_context(leaving_no_mark([*programs.module.buffers()], tensors[0].device))
        stack.enter_context(_above_autograd(with_gradients))
        for device, dtype in autocast:
            stack.enter_context(torch.autocast(device, dtype))
        given = [each.detach().requires_grad_(need) for each, need in zip(tensors, site.needs)]
        parts = _Parts(is_inside=True)
        parts.tensors, parts.numbers = [*given], numbers.tolist()[:-1]
        arguments, options = parts.build(site.layout)
        dicts = [
            (i, each, copy.copy(each))
            for i, each in enumerate(parts.seen)
            if isinstance(each, dict)
        ]
        result = programs(arguments, options)
        layout = [parts.take(result)]
        for position, now, before in dicts:
            changed = {key: v for key, v in now.items() if before.get(key, parts) is not v}
            layout.append((position, parts.take_entries(changed)))
    kinds = [(y.dtype, y.device, y.shape[1:], y.requires_grad) for y in parts.tensors]
    learnt = [each for each in (*given, *programs.module.parameters()) if each.requires_grad]
    return _Outline(tuple(layout), kinds, len(parts.numbers)), parts, learnt


@torch.library.custom_op(
    "lacenet::graph",
    mutates_args=(),
    schema="(SymInt site, Tensor[] tensors, Tensor numbers, Tensor[] learnt) -> Tensor[]",
)
def _graph(site: int, tensors: list[Tensor], numbers: Tensor, learnt: list[Tensor]) -> list[Tensor]:
    """The last result holds the numbers. Through its memory, it keeps the pass for backward."""
    outline, parts, learnt = _run(_sites[site], tensors, numbers)
    if outline != _sites[site].outline:
        raise UnsupportedError(
            "the module's result has another structure than when torch.compile saw it; "
            "call torch.compiler.reset() after changing the module"
        )
    token = torch.tensor([*parts.numbers, 0], device="cpu")
    token.untyped_storage().kept = parts.tensors, learnt  # type: ignore[attr-defined]
    return [*(each.detach().contiguous() for each in parts.tensors), token]


@_graph.register_fake
def _(site: int, tensors: list[Tensor], numbers: Tensor, learnt: list[Tensor]) -> list[Tensor]:
    outline, rows = _sites[site].outline, torch.library.get_ctx().new_dynamic_size
    assert outline
    made = [torch.empty(rows(), *rest, dtype=t, device=d) for t, d, rest, _ in outline.tensors]
    return [*made, numbers.new_empty(outline.numbers + 1)]


@torch.library.custom_op(
    "lacenet::graph_backward",
    mutates_args=(),
    schema="(Tensor token, Tensor[] gradients, Tensor[] like) -> Tensor[]",
)
def _backward(token: Tensor, gradients: list[Tensor], like: list[Tensor]) -> list[Tensor]:
    outputs, learnt = token.untyped_storage().kept  # type: ignore[attr-defined]
    outputs = [each for each in outputs if each.requires_grad]
    with _above_autograd(False):
        found = torch.autograd.grad(
            outputs, learnt, gradients, retain_graph=True, allow_unused=True
        )
    return [
        x.new_zeros(x.shape) if each is None else each.contiguous() for each, x in zip(found, like)
    ]


@_backward.register_fake
def _(token: Tensor, gradients: list[Tensor], like: list[Tensor]) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in like]


def _set_up(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    site, tensors, _, learnt = inputs
    ctx.site = _sites[site]
    needed = [each for each, need in zip(tensors, ctx.site.needs) if need]
    ctx.save_for_backward(output[-1], *needed, *learnt)


def _differentiate(ctx: Any, gradients: list[Tensor]) -> Any:
    token, *like = ctx.saved_tensors
    given = [each for each, kind in zip(gradients, ctx.site.outline.tensors) if kind[-1]]
    found = iter(_backward(token, given, like))
    return None, [next(found) if need else None for need in ctx.site.needs], None, [*found]


_graph.register_autograd(_differentiate, setup_context=_set_up)


def _prepare(
    programs: str, layout: Any, setting: Any, needs: Any, numbers: Tensor, *tensors: Tensor
) -> Any:
    """Runs once while Dynamo traces, on real tensors, to see what the result is like."""
    site = _Site(programs, layout, setting, needs)
    outline = _run(site, [*tensors], numbers)[0]
    _sites.append(site._replace(outline=outline))
    return len(_sites) - 1, outline.layout, outline.numbers


_prepare._dynamo_marked_constant = True  # type: ignore[attr-defined]


def wants_one_graph() -> bool:
    """Otherwise Dynamo breaks its graph wherever the data choose a size, operator or not."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    return bool(InstructionTranslator.current_tx().one_graph)


wants_one_graph._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _evaluate_unguarded(context: Any) -> None:
    """Dynamo keeps these values for `_prepare`. Left to itself, it would fix every size in them."""
    given = context.get_local("given")._i_will_not_complain_if_bc_breaks_VariableTracker()
    with torch._guards.TracingContext.get().fake_mode.shape_env.suppress_guards():  # type: ignore[union-attr]
        for each in given.items:
            each.realize().get_real_value()


def call(module: nn.Module, programs: str, arguments: Any, options: Any) -> Any:
    from torch._dynamo.comptime import comptime  # Importing Dynamo takes seconds.

    parts = _Parts(is_inside=False)
    layout = parts.take((arguments, options))
    tensors, numbers = parts.tensors, torch.tensor([*parts.numbers, 0], device="cpu")
    cast = [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]
    autocast = tuple([(device, torch.get_autocast_dtype(device)) for device in cast])
    # Reading the modes has Dynamo guard them.
    setting = torch.is_grad_enabled(), autocast, tuple([part.training for part in module.modules()])
    needs = tuple([each.requires_grad for each in tensors])
    given = [numbers, *tensors]
    comptime(_evaluate_unguarded)
    site, made, count = _prepare(programs, layout, setting, needs, *given)
    learnt = [each for each in module.parameters() if each.requires_grad]
    *outputs, token = torch.ops.lacenet.graph(site, tensors, numbers, learnt)
    parts.tensors, parts.numbers = list(outputs), list(token.tolist() if count else ())
    result = parts.build(made[0])
    for position, entries in made[1:]:
        parts.build_entries(parts.seen[position], entries)
    return result
