"""The library's table of flags, as structs and keywords."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Mapping
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from lacenet import _c
from lacenet._errors import ArgumentError
from lacenet._library import declare

# By lace_flag_type.
SWITCH, TEXT, LIST, CHOICE, INT32, INT64, SEED, POSITIVE, ADDRESS, OVERRIDE = range(10)
_C_TYPES = (
    c_bool,
    c_char_p,
    POINTER(c_char_p),
    c_int,
    c_int32,
    c_int64,
    ctypes.c_uint64,
    c_double,
    c_void_p,
)

COMPUTE, RUN = b"lace_compute", b"lace_run_options"


class Flag(ctypes.Structure):
    _fields_ = _c.members(
        structure=c_char_p,
        member=c_char_p,
        offset=c_size_t,
        type=c_int,
        name=c_char_p,
        value=c_char_p,
        commands=c_char_p,
        help=c_char_p,
        low=c_int,
        required=c_int,
    )

    @property
    def keyword(self) -> str:
        return str(self.name.decode().removeprefix("--").replace("-", "_"))

    def converted(self, given: Any) -> Any:
        """A keyword's value, as its member takes it."""
        if self.type == CHOICE:
            choices = self.value.decode().split("|")
            if given not in choices:
                listed = ", ".join(choices)
                raise ArgumentError(f"{self.keyword} must be one of {listed}, not {given!r}")
            return self.low + choices.index(given)
        if self.type == SWITCH and given not in (True, False):
            raise TypeError(f"{self.keyword} must be True or False, not {given!r}")
        if self.type == LIST and isinstance(given, Mapping):
            return [f"{key}={_c.json_text(value)}" for key, value in given.items()]
        if self.type == LIST:
            return [given] if isinstance(given, str) else list(given)
        if self.type != TEXT or isinstance(given, (str, bytes, os.PathLike)):
            return given
        if isinstance(given, bool):
            return "yes" if given else "no"
        return ",".join(map(str, given)) if np.iterable(given) else str(given)


_first = declare("lace_flags", POINTER(Flag))()
TABLE: list[Flag] = list(itertools.takewhile(lambda flag: flag.structure, _first))


def _lay_out(structure: bytes) -> type[_c.Sized]:
    rows = (row for row in TABLE if row.structure == structure and row.type != OVERRIDE)
    fields = {r.member.decode(): _C_TYPES[r.type] for r in sorted(rows, key=lambda r: r.offset)}
    name = structure.decode().removeprefix("lace_").title().replace("_", "")
    return type(name, (_c.Sized,), {"_fields_": _c.members(**fields), "__module__": __name__})


STRUCTS = {name: _lay_out(name) for name in {row.structure for row in TABLE} - {COMPUTE}}


def members_of(options: Mapping[str, Any], own: bytes) -> dict[bytes, dict[str, Any]]:
    """Sorts keywords into the members of the structs that all runs share, and of `own`."""
    members: dict[bytes, dict[str, Any]] = {COMPUTE: {}, RUN: {}, own: {}}
    flags = {f.keyword: f for name in members for f in TABLE if f.name and f.structure == name}
    overrides = []
    for keyword, given in options.items():
        flag = flags.get(keyword)
        if flag is None and keyword != "progress":
            known = ", ".join([*flags, "progress"])
            raise TypeError(f"unexpected keyword {keyword!r}; there are {known}")
        if flag is None or given is None:
            continue
        if flag.type == OVERRIDE:
            overrides.append(f"{flag.member.decode()}={_c.json_text(given)}")
        else:
            members[flag.structure][flag.member.decode()] = flag.converted(given)
    members[RUN].setdefault("overrides", []).extend(overrides)
    return members
