"""Loads the C library, and turns its statuses into exceptions."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import os
from pathlib import Path
from typing import Any, Callable

from lacenet._errors import BY_STATUS, Error

path = Path(os.environ.get("LACENET_LIBRARY") or Path(__file__).parent / "_native/liblacenet.so")


def _share_torch_threads() -> None:
    """Has lacenet use PyTorch's OpenMP runtime, whichever is imported first.

    With two runtimes, each one's idle threads spin on the cores that the other needs.
    """
    with contextlib.suppress(ImportError, ValueError, OSError):
        spec = importlib.util.find_spec("torch")
        for folder in (spec and spec.submodule_search_locations) or ():
            for runtime in Path(folder).glob("lib/libgomp*.so*"):
                ctypes.CDLL(str(runtime), ctypes.RTLD_GLOBAL)


def _load() -> ctypes.CDLL:
    _share_torch_threads()
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(
            f"lacenet cannot load its C library: {error}. Install the package with pip, "
            "or set LACENET_LIBRARY to the liblacenet.so of a build."
        ) from error


library = _load()


def declare(name: str, restype: Any, *argtypes: Any) -> Callable[..., Any]:
    """Gives the C function of this name, with its signature. A `lace_status` is a `c_int`."""
    function = library[name]
    function.restype = restype
    function.argtypes = argtypes
    return function


_last_error = declare("lace_last_error", ctypes.c_char_p)


def check(status: int) -> None:
    """Raises the exception for a status, with the library's message, unless it is LACE_OK."""
    if status != 0:
        raise BY_STATUS.get(status, Error)(_last_error().decode(errors="replace"))


version: str = declare("lace_version", ctypes.c_char_p)().decode()
