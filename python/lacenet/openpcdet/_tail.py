"""The layers that follow a traced backbone, written from their modules' weights.

They keep the backbone's three axes, with a height of 1. A head's many narrow branches become a wide
convolution and then a grouped one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import lacenet
from lacenet._errors import UnsupportedError
from lacenet.spconv._convert import by_tap
from lacenet.spconv.conv import SparseConvolution


class Conv(NamedTuple):
    """With the norm after it folded in. The weight is [taps, in, out]."""

    keys: dict[str, Any]
    weight: Tensor
    bias: Tensor


def _exact(tensor: Tensor | None, like: Tensor, usual: float) -> Tensor:
    return torch.full_like(like, usual) if tensor is None else tensor.detach().cpu().double()


def _conv_of(module: nn.Conv2d | SparseConvolution) -> Conv:
    given = {"kernel": module.kernel_size, "stride": module.stride, "padding": module.padding}
    keys: dict[str, Any] = {key: [int(key != "padding"), *axes] for key, axes in given.items()}
    weight = module.weight.detach().cpu().double()
    if isinstance(module, nn.Conv2d):
        weight = weight.flatten(2).permute(2, 1, 0)
    else:
        weight = by_tap("weight", weight, module, "spconv2")
        if module.subm:
            keys = {"kernel": keys["kernel"], "submanifold": True}
    return Conv(keys, weight, _exact(module.bias, weight[0, 0], 0))


def convs_of(sequence: nn.Module) -> list[Conv]:
    """Of convolutions, batch norms and ReLUs that run in the order they are listed."""
    convs: list[Conv] = []
    for module in sequence.modules():
        if isinstance(module, (nn.Conv2d, SparseConvolution)):
            convs.append(_conv_of(module))
        elif isinstance(module, nn.modules.batchnorm._BatchNorm):
            keys, weight, bias = convs[-1]
            spread = (_exact(module.running_var, bias, 1) + module.eps).sqrt()
            factor = _exact(module.weight, bias, 1) / spread
            shifted = (bias - _exact(module.running_mean, bias, 0)) * factor
            convs[-1] = Conv(keys, weight * factor, shifted + _exact(module.bias, bias, 0))
        elif isinstance(module, nn.ReLU):
            convs[-1].keys["activation"] = "relu"
        elif next(module.children(), None) is None:
            raise UnsupportedError(f"cannot export a head with {type(module).__name__}")
    return convs


def _side_by_side(branches: list[list[Conv]]) -> Iterator[tuple[Conv, list[int]]]:
    """Each depth's convolution, and the channel where each branch's results begin."""
    for depth, convs in enumerate(zip(*branches)):
        widest = max(len(conv.bias) for conv in convs)
        widths = [widest if depth else len(conv.bias) for conv in convs]
        padding = [(0, width - len(conv.bias)) for conv, width in zip(convs, widths)]
        weights = [nn.functional.pad(conv.weight, pad) for conv, pad in zip(convs, padding)]
        biases = [nn.functional.pad(conv.bias, pad) for conv, pad in zip(convs, padding)]
        keys = {**convs[0].keys, "groups": len(convs) if depth else 1}
        starts = [sum(widths[:branch]) for branch in range(len(convs))]
        yield Conv(keys, torch.cat(weights, 2), torch.cat(biases)), starts


class Tail:
    """A network and its tensors, to append layers to."""

    def __init__(self, backbone: lacenet.Model) -> None:
        self.network = backbone.network
        self.tensors: dict[str, Any] = dict(backbone.tensors)
        ports = self.network.pop("outputs", None) or [{"layer": self.last}]
        self.levels: list[str] = [port["layer"] for port in ports]

    @property
    def last(self) -> str:
        return str(self.network["layers"][-1]["name"])

    def add(self, name: str, kind: str, inputs: list[str], **keys: Any) -> str:
        self.network["layers"].append({"name": name, "type": kind, "inputs": inputs, **keys})
        return name

    def add_convs(self, name: str, convs: list[Conv], x: str) -> str:
        for depth, (keys, weight, bias) in enumerate(convs):
            x = self.add(f"{name}.{depth}", "conv", [x], channels=len(bias), **keys)
            self.tensors |= {f"{x}.weight": weight.numpy(), f"{x}.bias": bias.numpy()}
        return x

    def add_branches(self, branches: Mapping[Any, nn.Module], x: str) -> dict[Any, int]:
        """Ends in the layer "maps", and gives the channel where each branch's results begin."""
        alike: dict[str, dict[Any, list[Conv]]] = {}
        for key, branch in branches.items():
            convs = convs_of(branch)
            shape = repr([(conv.keys, conv.weight.shape[1]) for conv in convs])
            alike.setdefault(shape, {})[key] = convs
        channels: dict[Any, int] = {}
        ends, first = [], 0
        for number, group in enumerate(alike.values()):
            merged, starts = zip(*_side_by_side([*group.values()]))
            ends.append(self.add_convs(f"branches{number}", [*merged], x))
            channels |= {key: first + start for key, start in zip(group, starts[-1])}
            first += len(merged[-1].bias)
        self.add("maps", "concat" if len(ends) > 1 else "activation", ends)
        return channels

    def merge_levels(self, sizes: list[list[int]]) -> str:
        """VoxelNeXt's: each level is summed over its height, and then onto the first one's grid."""
        flat = []
        for level, (name, (height, *size)) in enumerate(zip(self.levels, sizes)):
            flat.append(self.add(f"level{level}.flat", "sum_pool", [name], kernel=[height, 1, 1]))
            if level:
                step = 2**level
                more = [wide - 1 - (own - 1) * step for wide, own in zip(sizes[0][1:], size)]
                keys = {"kernel": 1, "stride": [1, step, step], "output_padding": [0, *more]}
                flat[-1] = self.add(f"level{level}.spread", "pool_transpose", flat[-1:], **keys)
        return self.add("levels", "add", flat, sites="union")
