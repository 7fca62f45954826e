"""Operations on parameters, buffers and ordinary arguments. Each call replays those it needs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor

from lacenet.torch._graph.nodes import found_in, replaced


@dataclass(eq=False)
class Value:
    """An ordinary tensor: the module's own, an argument, or the result of an `Operation`."""

    own: Tensor | None = None
    leaf: int | None = None
    maker: Operation | None = None
    varies: bool = False  # with the arguments
    is_random: bool = False


class Use(NamedTuple):
    """A value as a layer's tensor."""

    value: Value
    example: Tensor
    learns: bool


@dataclass(eq=False)
class Operation:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    with_gradients: bool
    results: list[Value]
    writes: bool = False
    answer: Any = None  # what it gave, if that was no tensor

    @property
    def operands(self) -> list[Value]:
        return [*found_in((self.arguments, self.options), Value)]

    def run(self, values: Values) -> Any:
        arguments, options = replaced((self.arguments, self.options), Value, values.__getitem__)
        with torch.set_grad_enabled(self.with_gradients):
            result = self.function(*arguments, **options)
        values.update(zip(self.results, found_in(result, Tensor)))
        return result

    @property
    def counter(self) -> Tensor | None:
        """The tensor, if all that this does is add 1 to one of the module's."""
        if self.function.__name__ != "add_" or self.options or self.arguments[1:] != (1,):
            return None
        own: Tensor | None = self.arguments[0].own
        return None if own is None or own.requires_grad else own


class Values(dict[Value, Tensor]):
    """Those of one call."""

    def __init__(self, leaves: list[Any]) -> None:
        self.leaves = leaves

    def __missing__(self, value: Value) -> Any:
        return value.own if value.leaf is None else self.leaves[value.leaf]


def leading_to(
    values: Iterable[Value], last: Iterable[Operation], operations: list[Operation]
) -> list[Operation]:
    needed = {*last, *(value.maker for value in values)}
    for operation in reversed(operations):
        if operation in needed:
            needed.update(value.maker for value in operation.operands)
    return [operation for operation in operations if operation in needed]


def sources_of(values: list[Value], operations: list[Operation]) -> list[Tensor]:
    """The module's own tensors that these are, or are computed from."""
    operands = (value for each in leading_to(values, [], operations) for value in each.operands)
    return [value.own for value in (*values, *operands) if value.own is not None]


class Replay:
    def __init__(self, operations: list[Operation], wanted: list[Value]) -> None:
        questions = [each for each in operations if not each.results and not each.writes]
        self._checks = leading_to([], questions, operations)
        steps = leading_to(wanted, [each for each in operations if each.writes], operations)
        steps = [each for each in steps if each not in self._checks]
        read = [value.own for each in steps for value in each.operands]
        # Each batch norm counts its calls, which would be a launch for each.
        counting = [
            each
            for each in steps
            if each.counter is not None
            and sum(own is each.counter for own in read) == 1
            and each.arguments[0] not in wanted
        ]
        self._counters = [each.arguments[0].own for each in counting]
        self._steps = [each for each in steps if each not in counting]
        self.writes, self.is_idle = any(each.writes for each in self._steps), not self._steps

    def holds(self, values: Values) -> bool:
        """Whether the module's Python would get the same answers from its tensors."""
        for each in self._checks:
            result = each.run(values)
            if not each.results and result != each.answer:
                return False
        return True

    def run(self, values: Values) -> None:
        for each in self._steps:
            each.run(values)

    def count(self) -> None:
        if self._counters:
            torch._foreach_add_(self._counters, 1)
