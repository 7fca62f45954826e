"""Does the work of PyTorch's batch norm and ReLU in the library, where no program could tell."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as modules
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from lacenet.torch._batch_norm import Norm, normalise
from lacenet.torch._op import TYPES, is_transformed
from lacenet.torch._step import Epilogue
from lacenet.torch._traceable import watching

_BARE = (Tensor, nn.Parameter)
_NORM_FORWARD, _RELU_FORWARD = nn.BatchNorm1d.forward, nn.ReLU.forward


def may_fuse(features: Any) -> bool:
    """Whether these are ordinary features, and nothing watches the calls that they go through."""
    return not (
        torch.compiler.is_compiling()
        or type(features) not in _BARE
        or features.dtype not in TYPES
        or not (features.is_cuda or features.is_cpu)
        or watching.trace is not None
        or modules._global_forward_hooks
        or modules._global_forward_pre_hooks
        or modules._global_backward_hooks
        or modules._global_backward_pre_hooks
        or forward_ad._current_level >= 0
        or is_transformed()
        or torch._C._len_torch_dispatch_stack()
        or (torch._C._len_torch_function_stack() and not _only_sets_a_device())
    )


def _only_sets_a_device() -> bool:
    modes = _get_current_function_mode_stack()
    return all(type(mode) is DeviceContext for mode in modes)


def is_unwatched(module: nn.Module) -> bool:
    """Whether calling it only runs its class's `forward`."""
    state = module.__dict__
    return not (
        state["_forward_hooks"]
        or state["_forward_pre_hooks"]
        or state["_backward_hooks"]
        or state["_backward_pre_hooks"]
        or "forward" in state
        or "_compiled_call_impl" in state
    )


def is_plain_relu(module: nn.Module) -> bool:
    """The caller has checked its class."""
    return nn.ReLU.forward is _RELU_FORWARD and is_unwatched(module)


def _vectors(norm: nn.Module, channels: int, device: torch.device) -> list[Tensor] | None:
    """The running mean and variance, weight and bias of an unwatched norm that has them all."""
    if nn.BatchNorm1d.forward is not _NORM_FORWARD or not is_unwatched(norm):
        return None
    buffers, parameters = norm._buffers, norm._parameters
    vectors: list[Any] = [
        buffers.get("running_mean"),
        buffers.get("running_var"),
        parameters.get("weight"),
        parameters.get("bias"),
    ]
    shape = (channels,)
    for vector in vectors:
        if not (
            type(vector) in _BARE
            and vector.shape == shape
            and vector.dtype is vectors[0].dtype
            and vector.device == device
            and vector.is_contiguous()
        ):
            return None
    return vectors


def folded_norm(norm: Any, channels: int, device: torch.device, relu: bool) -> Epilogue | None:
    """A `BatchNorm1d` in evaluation as part of the convolution before it, or else None."""
    vectors = None if norm.training else _vectors(norm, channels, device)
    if vectors is None or vectors[0].dtype not in TYPES:
        return None
    mean, variance, weight, bias = map(Tensor.data_ptr, vectors)
    return Epilogue(relu, mean, variance, weight, bias, norm.eps, TYPES[vectors[0].dtype])


def norm_rows(norm: Any, features: Tensor, relu: bool) -> Tensor | None:
    """What a `BatchNorm1d` and perhaps a ReLU make of features that `may_fuse`, or else None."""
    shape, training, momentum = features.shape, norm.training, norm.momentum
    if len(shape) != 2 or shape[0] < 2 or not norm.track_running_stats:
        return None
    vectors = _vectors(norm, shape[1], features.device)
    if vectors is None or vectors[0].dtype is not torch.float32:
        return None
    if momentum is None or not 0 <= momentum <= 1:
        return None
    batches = norm._buffers.get("num_batches_tracked")
    if training and batches is not None:
        batches.add_(1)
    mean, variance, weight, bias = vectors
    return normalise(
        Norm(mean, variance, training, norm.eps, momentum, relu), features, weight, bias
    )
