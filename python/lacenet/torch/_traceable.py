"""Lets an export see one of our operations as a whole, as it sees PyTorch's own."""

from __future__ import annotations

import functools
from typing import Any, Callable, TypeVar, cast

from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

_Function = TypeVar("_Function", bound=Callable[..., Tensor])


def traceable(function: _Function) -> _Function:
    """For a function of features, and of further positional arguments."""

    @functools.wraps(function)
    def dispatch(features: Tensor, *arguments: Any) -> Any:
        if has_torch_function_unary(features):
            return handle_torch_function(dispatch, (features,), features, *arguments)
        return function(features, *arguments)

    return cast(_Function, dispatch)
