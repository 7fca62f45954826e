"""Writes layers from their modules' weights."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from lacenet._errors import UnsupportedError
from lacenet.spconv._convert import by_tap
from lacenet.spconv.conv import SparseConvolution
from lacenet.torch._graph.agreement import as_array

_ACTIVATIONS = {nn.ReLU: "relu", nn.GELU: "gelu", nn.SiLU: "silu"}
_IDLE = ("Identity", "Dropout", "DropPath")


class Writer:
    """Each method takes and gives the names of layers. They are named after their modules."""

    def __init__(self, root: nn.Module) -> None:
        self.layers: list[dict[str, Any]] = []
        self.tensors: dict[str, Any] = {}
        self._paths = {module: path for path, module in root.named_modules()}

    def add(self, owner: nn.Module, kind: str, inputs: list[str], **keys: Any) -> str:
        name: str = self._paths[owner]
        if [*owner.children()] or not [*owner.parameters()]:
            name = f"{name}.{kind}{len(self.layers)}".lstrip(".")
        self.layers.append({"name": name, "type": kind, "inputs": inputs, **keys})
        return name

    def holding(self, name: str, **tensors: Tensor | None) -> str:
        self.tensors |= {f"{name}.{k}": as_array(t) for k, t in tensors.items() if t is not None}
        return name

    def refuse(self, module: nn.Module, what: str) -> UnsupportedError:
        return UnsupportedError(f'cannot export {what}, used in "{self._paths[module]}"')

    def conv(self, module: Any, x: str, to: str = "", then: nn.Linear | None = None) -> str:
        """An inverse one goes `to` a layer's sites. A linear layer after it is folded in."""
        weight = by_tap("weight", module.weight.double(), module, "spconv2")
        bias = module.bias
        if then is not None:
            matrix = then.weight.double().T
            weight = weight @ matrix
            bias = weight.new_zeros(len(matrix)) if bias is None else bias.double()
            bias = bias @ matrix + (0 if then.bias is None else then.bias)
        keys: dict[str, Any] = {"channels": weight.shape[-1], "bias": bias is not None}
        keys |= {"kernel": [*module.kernel_size], "dilation": [*module.dilation]}
        if module.subm:
            keys["submanifold"] = True
        elif module.inverse:
            keys |= {"stride": keys["kernel"], "to": to}
        else:
            keys |= {"stride": [*module.stride], "padding": [*module.padding]}
        name = self.add(module, "conv_transpose" if module.inverse else "conv", [x], **keys)
        return self.holding(name, weight=weight, bias=bias)

    def apply(self, module: Any, x: str, to: str = "") -> str:
        """For a plain layer, or a sequence of them."""
        kind = type(module).__name__
        if kind.endswith("Sequential"):
            for child in module.children():
                x = self.apply(child, x, to)
            return x
        if kind in _IDLE:
            return x
        if type(module) in _ACTIVATIONS:
            return self.add(module, "activation", [x], activation=_ACTIVATIONS[type(module)])
        if isinstance(module, SparseConvolution):
            return self.conv(module, x, to)
        if isinstance(module, nn.Linear):
            keys = {"channels": module.out_features, "bias": module.bias is not None}
            name = self.add(module, "linear", [x], **keys)
            return self.holding(name, weight=module.weight.T, bias=module.bias)
        if isinstance(module, nn.LayerNorm):
            name = self.add(module, "layer_norm", [x], eps=module.eps)
        elif isinstance(module, (nn.BatchNorm1d, nn.SyncBatchNorm)):
            name = self.add(module, "batch_norm", [x], eps=module.eps)
            self.holding(name, running_mean=module.running_mean, running_var=module.running_var)
        else:
            raise self.refuse(module, kind)
        return self.holding(name, weight=module.weight, bias=module.bias)
