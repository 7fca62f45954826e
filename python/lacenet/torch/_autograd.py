"""Runs one `lace_op` on PyTorch's memory, forward and backward.

Every layer of every step comes through here, and each call into PyTorch costs the host up to a
microsecond, so the common path makes as few as it can.
"""

from __future__ import annotations

import ctypes
import struct
from ctypes import c_bool, c_char_p, c_float, c_int, c_int32, c_size_t, c_void_p
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from lacenet._errors import ArgumentError
from lacenet._library import declare
from lacenet.torch import _reference
from lacenet.torch._kernel import c_kernel
from lacenet.torch._step import MAX_POOL, Step
from lacenet.torch._traceable import direct_apply

_TYPES = frozenset((torch.float32, torch.float16, torch.bfloat16))
_ALIGNMENT = 16


class _Op(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("kind", c_int),
        *((name, c_void_p) for name in ("kernel", "from", "to")),
        *((name, c_int32) for name in ("in_channels", "out_channels", "groups")),
        ("training", c_bool),
        *((name, c_void_p) for name in ("x", "y", "weight", "bias", "kept", "dy", "dx")),
        *((name, c_void_p) for name in ("weight_gradient", "bias_gradient")),
        *((name, c_void_p) for name in ("running_mean", "running_var")),
        *((name, c_float) for name in ("eps", "momentum")),
    ]


# Packing bytes is several times as fast as filling in a Structure.
_PACKED = struct.Struct("".join(vars(field[1])["_type_"] for field in _Op._fields_))
_forward = declare("lace_op_forward", c_int, c_void_p, c_char_p)
_backward = declare("lace_op_backward", c_int, c_void_p, c_char_p)


def _call(
    function: Any,
    step: Step,
    precision: torch.dtype,
    channels: int,
    training: bool,
    tensors: tuple[Tensor | None, ...],
) -> None:
    """`tensors` are the members from `x` to `bias_gradient`."""
    kind, kernel, source, target, filter, statistics = step
    mean = variance = 0
    eps = momentum = 0.0
    if statistics:
        mean, variance = statistics[0].data_ptr(), statistics[1].data_ptr()
        training, eps, momentum = statistics[2:]
    x, y, weight, bias, kept, dy, dx, weight_gradient, bias_gradient = tensors
    op = _PACKED.pack(
        _PACKED.size,
        kind,
        c_kernel(kernel),
        source.handle,
        0 if target is None else target.handle,
        channels,
        filter.out_channels if filter else channels,
        filter.groups if filter else 1,
        training,
        0 if x is None else x.data_ptr(),
        0 if y is None else y.data_ptr(),
        0 if weight is None else weight.data_ptr(),
        0 if bias is None else bias.data_ptr(),
        0 if kept is None else kept.data_ptr(),
        0 if dy is None else dy.data_ptr(),
        0 if dx is None else dx.data_ptr(),
        0 if weight_gradient is None else weight_gradient.data_ptr(),
        0 if bias_gradient is None else bias_gradient.data_ptr(),
        mean,
        variance,
        eps,
        momentum,
    )
    source.queue(precision).call(function, op)


def _laid_out(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The tensor itself if the library can read it where it is, or else a copy."""
    if tensor.dtype is dtype and tensor.is_contiguous() and not tensor.data_ptr() % _ALIGNMENT:
        return tensor
    return tensor.to(dtype, copy=True, memory_format=torch.contiguous_format)


def _launch(
    step: Step, precision: torch.dtype, x: Tensor, weight: Any, bias: Any, training: bool
) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor | None]:
    """Gives y, the weight and bias as the library read them, and what it keeps for backward."""
    kind, kernel, source, target, filter, statistics = step
    rows, channels = x.shape
    if bias is not None:
        bias = _laid_out(bias, torch.float32)
    if not statistics:
        rows = (target.count if target else source.samples) + kernel.ground
    y, kept = x.new_empty(rows, filter.out_channels if filter else channels), None
    if filter and weight.dtype is torch.float32:
        weight = torch.permute_copy(weight, filter.order)
    elif filter:
        weight = _laid_out(weight.permute(filter.order), torch.float32)
    elif statistics:
        weight = _laid_out(weight, torch.float32)
        if training or statistics.from_batch:
            kept = weight.new_empty(4 * (channels + 1))
    elif training and kind == MAX_POOL:
        kept = torch.empty_like(y, dtype=torch.int32)
    tensors = (x, y, weight, bias, kept, None, None, None, None)
    _call(_forward, step, precision, channels, training, tensors)
    return y, weight, bias, kept


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        step: Step,
        precision: torch.dtype,
    ) -> Tensor:
        y, *read = _launch(step, precision, x, weight, bias, True)
        ctx.setting = step, precision, x.shape
        linear = weight is None and step.kind != MAX_POOL
        ctx.save_for_backward(None if linear else x, weight, bias, *read)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        step, precision, shape = ctx.setting
        x, *given, weight, bias, kept = ctx.saved_tensors
        if torch.is_grad_enabled():
            x = dy.new_zeros(shape).requires_grad_() if x is None else x
            return *_differentiably(step, dy, [x, *given], ctx.needs_input_grad), None, None
        dy = _laid_out(dy, dy.dtype)
        dx = dy.new_empty(*shape) if ctx.needs_input_grad[0] else None
        weight_gradient = None if weight is None else torch.empty_like(weight)
        bias_gradient = None if bias is None else torch.empty_like(bias)
        tensors = (x, None, weight, bias, kept, dy, dx, weight_gradient, bias_gradient)
        _call(_backward, step, precision, shape[1], True, tensors)
        if step.filter and weight_gradient is not None:
            order = step.filter.order
            weight_gradient = torch.permute_copy(
                weight_gradient, [*map(order.index, sorted(order))]
            )
        return dx, weight_gradient, bias_gradient, None, None


_apply = direct_apply(_Operation)


def _differentiably(
    step: Step, dy: Tensor, operands: list[Any], needed: tuple[bool, ...]
) -> list[Tensor | None]:
    """The gradients as part of the graph, for `create_graph=True`."""
    if step.statistics:
        step = step._replace(statistics=step.statistics._replace(momentum=0))
    # Views, or the gradient of a shared weight would take in the paths through x.
    operands = [None if each is None else each.view_as(each) for each in operands]
    y = _reference.compute(step, *operands)
    wanted = [each for each, need in zip(operands, needed) if need]
    found = iter(torch.autograd.grad(y, wanted, dy.to(y.dtype), create_graph=True))
    return [next(found) if need else None for need in needed[:3]]


def _counting() -> bool:
    modes = _get_current_dispatch_mode_stack()
    return any(type(mode).__module__ == "torch.utils.flop_counter" for mode in modes)


def run(step: Step, x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    """The caller has checked the shapes of the weights. Autocast applies to convolutions.

    It must not be compiled: only its locals keep the memory whose addresses the library gets.
    """
    _, kernel, grid, _, filter, _ = step
    dtype, device, device_type = x.dtype, grid.device, grid.device_type
    if x.device != device:
        raise ArgumentError(f"the features are on {x.device}, but their sites on {device}")
    check_rows(x, grid.count + kernel.ground)
    training = x.requires_grad
    for operand in (weight, bias):
        if operand is not None:
            if operand.device != device:
                raise ArgumentError(
                    f"the features are on {device}, but the weights on {operand.device}"
                )
            training = training or operand.requires_grad
    if dtype not in _TYPES:
        if dtype is not torch.float64:
            raise ArgumentError(
                f"features must be float64, float32, float16 or bfloat16, not {dtype}"
            )
        return _reference.compute(step, x, weight, bias)
    if filter and torch.is_autocast_enabled(device_type):
        dtype = torch.get_autocast_dtype(device_type)
    if forward_ad._current_level >= 0 or (
        torch._C._len_torch_dispatch_stack() and filter and _counting()
    ):
        return _reference.compute(step, x, weight, bias).to(dtype)
    stored = torch.float32 if device_type == "cpu" else dtype
    x = _laid_out(x, stored)
    if training and torch.is_grad_enabled():
        y = _apply(x, weight, bias, step, dtype)
    else:
        y = _launch(step, dtype, x, weight, bias, False)[0]
    return y if stored is dtype else y.to(dtype)


def check_rows(features: Tensor, rows: int) -> None:
    shape = features.shape
    if len(shape) != 2 or shape[0] != rows:
        raise ArgumentError(
            f"features must have the shape [{rows}, channels] to fit their coordinates, "
            f"not {list(shape)}"
        )
