"""How our operations look to the tracers: to an export, and to `torch.compile`."""

from __future__ import annotations

import functools
from typing import Any, Callable, TypeVar, cast

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

_Function = TypeVar("_Function", bound=Callable[..., Any])


def traceable(function: _Function) -> _Function:
    """An export sees the call as a whole. Features come first, and no argument is named."""

    @functools.wraps(function)
    def dispatch(features: Tensor, *arguments: Any) -> Any:
        if has_torch_function_unary(features):
            return handle_torch_function(dispatch, (features,), features, *arguments)
        return function(features, *arguments)

    return cast(_Function, dispatch)


def uncompiled(function: _Function) -> _Function:
    """As `torch.compiler.disable`, without the seconds that it takes to import the compiler."""
    if not hasattr(getattr(torch, "compiler", None), "is_compiling"):  # Before PyTorch 2.3.
        return function

    @functools.wraps(function)
    def dispatch(*arguments: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(function)(*arguments, **options)
        return function(*arguments, **options)

    return cast(_Function, dispatch)
