"""For type checkers. `make names` writes this file from src/commands/flags.c."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Callable, TypedDict

from lacenet._c import PathLike
from lacenet._progress import Progress


class Options(TypedDict, total=False):
    """The keywords of the functions on files. They are named as the program's flags."""

    progress: bool | Callable[[Progress], object]
    classes: str
    bounds: str
    freeze: str
    balance: bool
    view: str
    section: str
    batch_size: int
    set: Mapping[str, Any]
    format: str
    encoding: str
    columns: str | int | Sequence[str | int]
    header: bool | str
    decimal: str
    dtype: str
    units: str
    sample_column: str | int | Sequence[str | int]
    label: str | int
    weight: str | int
    target: str | int | Sequence[str | int]
    hierarchy: PathLike
    keep_first_parent: bool
    device: str
    gpu: int
    precision: str | None
    threads: int
    seed: int
