"""PyTorch's activations and dropouts, on the features."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from lacenet.minkowski._base import Tensor
from lacenet.minkowski._windowed import MinkowskiModuleBase


class MinkowskiNonlinearityBase(MinkowskiModuleBase):
    MODULE: Any = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__()
        self.module = self.MODULE(*arguments, **options)

    def forward(self, input: Tensor) -> Tensor:
        return input._with(self.module(input._F))


class MinkowskiSinusoidal(MinkowskiModuleBase):
    """coef * sin(features @ kernel + bias)"""

    def __init__(self, in_channel: int, out_channel: int) -> None:
        super().__init__()
        self.in_channel, self.out_channel = in_channel, out_channel
        self.kernel, self.bias, self.coef = (
            nn.Parameter(torch.rand(rows, out_channel)) for rows in (in_channel, 1, 1)
        )

    def forward(self, input: Tensor) -> Tensor:
        return input._with(self.coef * torch.addmm(self.bias, input._F, self.kernel).sin())


def _wrapping(module: type[nn.Module]) -> Any:
    members = {"MODULE": module, "__module__": __name__}
    return type(f"Minkowski{module.__name__}", (MinkowskiNonlinearityBase,), members)


MinkowskiAlphaDropout = _wrapping(nn.AlphaDropout)
MinkowskiCELU = _wrapping(nn.CELU)
MinkowskiDropout = _wrapping(nn.Dropout)
MinkowskiELU = _wrapping(nn.ELU)
MinkowskiGELU = _wrapping(nn.GELU)
MinkowskiHardshrink = _wrapping(nn.Hardshrink)
MinkowskiHardsigmoid = _wrapping(nn.Hardsigmoid)
MinkowskiHardswish = _wrapping(nn.Hardswish)
MinkowskiHardtanh = _wrapping(nn.Hardtanh)
MinkowskiLeakyReLU = _wrapping(nn.LeakyReLU)
MinkowskiLogSigmoid = _wrapping(nn.LogSigmoid)
MinkowskiLogSoftmax = _wrapping(nn.LogSoftmax)
MinkowskiPReLU = _wrapping(nn.PReLU)
MinkowskiRReLU = _wrapping(nn.RReLU)
MinkowskiReLU = _wrapping(nn.ReLU)
MinkowskiReLU6 = _wrapping(nn.ReLU6)
MinkowskiSELU = _wrapping(nn.SELU)
MinkowskiSiLU = _wrapping(nn.SiLU)
MinkowskiSigmoid = _wrapping(nn.Sigmoid)
MinkowskiSoftmax = _wrapping(nn.Softmax)
MinkowskiSoftmin = _wrapping(nn.Softmin)
MinkowskiSoftplus = _wrapping(nn.Softplus)
MinkowskiSoftshrink = _wrapping(nn.Softshrink)
MinkowskiSoftsign = _wrapping(nn.Softsign)
MinkowskiTanh = _wrapping(nn.Tanh)
MinkowskiTanhshrink = _wrapping(nn.Tanhshrink)
MinkowskiThreshold = _wrapping(nn.Threshold)

__all__ = [name for name in dir() if name.startswith("Minkowski") and not name.endswith("Base")]
