"""Initial weights."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: Any = "fan_in", nonlinearity: Any = "leaky_relu"
) -> Tensor:
    """For a kernel of [offsets, in, out] or [in, out]: PyTorch's axes, reversed."""
    nn.init.kaiming_normal_(tensor.transpose(0, -1), a, mode, nonlinearity)
    return tensor
