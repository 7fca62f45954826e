"""How our operations look to the tracers: to an export, `torch.fx` and `torch.compile`."""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.fx import Proxy
from torch.overrides import handle_torch_function, has_torch_function_unary

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Watching(threading.local):
    # While a module is traced. Layers then fuse nothing, and skip no step that changes nothing.
    trace: Any = None


watching = _Watching()


def traceable(function: _Function) -> _Function:
    """An export sees the call as a whole. Features come first, and no argument is named."""

    @functools.wraps(function)
    def dispatch(features: Tensor, *arguments: Any) -> Any:
        if has_torch_function_unary(features):
            return handle_torch_function(dispatch, (features,), features, *arguments)
        return function(features, *arguments)

    return cast(_Function, dispatch)


def direct_apply(function: Any) -> Callable[..., Tensor]:
    """An autograd function's `apply`, without the microseconds that it spends on `torch.func`."""
    return cast(Callable[..., Tensor], super(torch.autograd.Function, function).apply)


def uncompiled(function: _Function) -> _Function:
    """As `torch.compiler.disable`, without the seconds that it takes to import the compiler."""

    @functools.wraps(function)
    def dispatch(*arguments: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(function)(*arguments, **options)
        return function(*arguments, **options)

    return cast(_Function, dispatch)


class Leaf(nn.Module):
    """A layer that `torch.fx` records as one call, as it does PyTorch's own."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        x = arguments[0] if arguments else next(iter(options.values()), None)
        if isinstance(x, list) and x:
            x = x[0]
        if isinstance(x, Proxy):
            tracer: Any = x.tracer
            return tracer.create_proxy(
                "call_module", tracer.path_of_module(self), arguments, options
            )
        return nn.Module.__call__(self, *arguments, **options)
