"""Numbers of rows as a traced module sees them, so that no use of one goes unnoticed."""

from __future__ import annotations

import operator
import sys
from typing import Any, Callable, NamedTuple

from lacenet.torch._graph.nodes import Place


class Condition(NamedTuple):
    """What a comparison of a number of rows gave."""

    place: Place
    by_row: bool
    compare: Callable[[Any, Any], Any]
    other: float
    outcome: bool

    def holds(self, rows: int) -> bool:
        return bool(self.compare(rows, self.other) == self.outcome)


class Count:
    """The length of an axis that differs from batch to batch. `place` is None if it is unknown."""

    def __init__(self, trace: Any, number: int, place: Place | None, by_row: bool) -> None:
        self._trace, self.number, self.place, self.by_row = trace, number, place, by_row

    def _compared(self, compare: Callable[[Any, Any], Any], other: Any) -> Any:
        alike = isinstance(other, Count) and (other.place, other.by_row) == (
            self.place,
            self.by_row,
        )
        if self.place and alike:
            return compare(0, 0)
        if not self.place or not isinstance(other, (int, float)):
            return compare(int(self), other)
        outcome = compare(self.number, other)
        self._trace.conditions.append(Condition(self.place, self.by_row, compare, other, outcome))
        return outcome

    def __index__(self) -> int:
        self._trace.use_count(self.place, sys._getframe(1))
        return self.number

    def __float__(self) -> float:
        return float(int(self))

    def __bool__(self) -> bool:
        return bool(self._compared(operator.ne, 0))

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(self.number)


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Count, Any], Any]:
    return lambda self, other: self._compared(compare, other)


def _arithmetic(name: str, reflected: bool) -> Callable[[Count, Any], Any]:
    function = getattr(operator, name)
    return lambda self, other: function(*(int(self), other)[:: -1 if reflected else 1])


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Count, f"__{_name}__", _comparison(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Count, f"__{_name}__", _arithmetic(_name, False))
    setattr(Count, f"__r{_name}__", _arithmetic(_name, True))
