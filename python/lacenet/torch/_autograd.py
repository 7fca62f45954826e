"""Runs one `lace_op` on PyTorch's memory, forward and backward."""

from __future__ import annotations

import ctypes
from ctypes import c_bool, c_float, c_int, c_int32, c_size_t, c_void_p
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lacenet._errors import ArgumentError
from lacenet._library import declare
from lacenet.torch._grid import Grid
from lacenet.torch._kernel import Kernel, c_kernel
from lacenet.torch._traceable import uncompiled

CONV, CONV_TRANSPOSE, MAX_POOL, AVG_POOL, SUM_POOL, BATCH_NORM = range(6)
_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_ALIGNMENT = 16


class _Op(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("kind", c_int),
        *((name, c_void_p) for name in ("kernel", "source", "target")),
        *((name, c_int32) for name in ("in_channels", "out_channels", "groups")),
        ("training", c_bool),
        *((name, c_void_p) for name in ("x", "y", "weight", "bias", "kept", "dy", "dx")),
        *((name, c_void_p) for name in ("weight_gradient", "bias_gradient")),
        *((name, c_void_p) for name in ("running_mean", "running_var")),
        *((name, c_float) for name in ("eps", "momentum")),
    ]


_OP_SIZE = ctypes.sizeof(_Op)
_forward = declare("lace_op_forward", c_int, c_void_p, ctypes.POINTER(_Op))
_backward = declare("lace_op_backward", c_int, c_void_p, ctypes.POINTER(_Op))


class Step(NamedTuple):
    """All of an operation but its tensors. Without a target, a pool takes whole samples."""

    kind: int
    kernel: Kernel
    source: Grid
    target: Grid | None = None
    groups: int = 1


class Statistics(NamedTuple):
    """A batch norm's float32 running figures, and what it does with them."""

    mean: Tensor
    variance: Tensor
    from_batch: bool
    eps: float
    momentum: float


def _laid_out(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The tensor itself if the library can read it where it is, or else a copy."""
    if tensor.dtype == dtype and tensor.is_contiguous() and not tensor.data_ptr() % _ALIGNMENT:
        return tensor
    return tensor.to(dtype, copy=True, memory_format=torch.contiguous_format)


def _address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor.data_ptr()


def _describe(
    step: Step, x: Tensor, channels: int, training: bool, figures: Statistics | None
) -> _Op:
    op = _Op(
        _OP_SIZE,
        step.kind,
        ctypes.addressof(c_kernel(step.kernel)),
        step.source.handle,
        step.target.handle if step.target else None,
        x.shape[1],
        channels,
        step.groups,
        training,
    )
    if figures:
        op.running_mean, op.running_var = figures.mean.data_ptr(), figures.variance.data_ptr()
        op.training, op.eps, op.momentum = figures[2:]
    return op


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        setting: tuple[Step, torch.dtype, bool, Statistics | None],
    ) -> Tensor:
        step, precision, training, figures = setting
        channels = x.shape[1] if weight is None else weight.shape[-1]
        outputs = step.target.count if step.target else step.source.samples
        y = x.new_empty(x.shape if figures else (outputs + step.kernel.ground, channels))
        kept = None
        if figures:
            kept = x.new_empty(4 * (channels + 1), dtype=torch.float32)
        elif training and step.kind == MAX_POOL:
            kept = torch.empty_like(y, dtype=torch.int32)
        op = _describe(step, x, channels, training, figures)
        op.x, op.y, op.kept = x.data_ptr(), y.data_ptr(), _address(kept)
        op.weight, op.bias = _address(weight), _address(bias)
        step.source.queue(precision).call(_forward, op)
        if training:
            ctx.op, ctx.setting, ctx.input_shape = op, setting, x.shape
            ctx.save_for_backward(None if weight is None else x, weight, bias, kept)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        op, (step, precision, _, _) = ctx.op, ctx.setting
        x, weight, bias, kept = ctx.saved_tensors
        dy = _laid_out(dy, dy.dtype)
        dx = dy.new_empty(ctx.input_shape) if ctx.needs_input_grad[0] else None
        weight_gradient = None if weight is None else torch.empty_like(weight)
        bias_gradient = None if bias is None else torch.empty_like(bias)
        # Checkpointing and offloading bring saved tensors back at other addresses.
        op.x, op.weight, op.bias, op.kept = map(_address, (x, weight, bias, kept))
        op.dy, op.dx = dy.data_ptr(), _address(dx)
        op.weight_gradient, op.bias_gradient = _address(weight_gradient), _address(bias_gradient)
        step.source.queue(precision).call(_backward, op)
        return dx, weight_gradient, bias_gradient, None


def _parameter(tensor: Tensor | None, x: Tensor) -> Tensor | None:
    if tensor is None:
        return None
    if tensor.device != x.device:
        raise ArgumentError(f"the features are on {x.device}, but the weights on {tensor.device}")
    return _laid_out(tensor, torch.float32)


def _autocast_type(device: str) -> torch.dtype | None:
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    if device == "cpu":  # Before PyTorch 2.4.
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None


@uncompiled
def run(
    step: Step,
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    figures: Statistics | None = None,
) -> Tensor:
    """The caller has checked the shapes of the weights. Autocast applies to convolutions."""
    grid, dtype = step.source, x.dtype
    if dtype not in _TYPES:
        raise ArgumentError(f"features must be float32, float16 or bfloat16, not {dtype}")
    if x.device != grid.device:
        raise ArgumentError(f"the features are on {x.device}, but their sites on {grid.device}")
    check_rows(x, grid.count + step.kernel.ground)
    if step.kind <= CONV_TRANSPOSE:
        dtype = _autocast_type(grid.device.type) or dtype
    stored = dtype if x.is_cuda else torch.float32
    operands = (_laid_out(x, stored), _parameter(weight, x), _parameter(bias, x))
    training = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in operands)
    y: Tensor = _Operation.apply(*operands, (step, dtype, training, figures))
    return y if stored == dtype else y.to(dtype)


def check_rows(features: Tensor, rows: int) -> None:
    if features.ndim != 2 or features.shape[0] != rows:
        raise ArgumentError(
            f"features must have the shape [{rows}, channels] to fit their coordinates, "
            f"not {list(features.shape)}"
        )
