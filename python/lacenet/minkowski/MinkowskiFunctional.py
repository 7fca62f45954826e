"""`torch.nn.functional`, on the features."""

from __future__ import annotations

from typing import Any, Callable

from torch.nn import functional

from lacenet.minkowski._base import Tensor


def _wrap_tensor(input: Tensor, F: Any) -> Tensor:
    return input._with(F)


def _on_features(name: str, by_row: bool = True) -> Callable[..., Any]:
    def function(input: Tensor, *arguments: Any, **options: Any) -> Any:
        result = getattr(functional, name)(input._F, *arguments, **options)
        return input._with(result) if by_row else result

    function.__name__ = function.__qualname__ = name
    return function


alpha_dropout = _on_features("alpha_dropout")
batch_norm = _on_features("batch_norm")
celu = _on_features("celu")
dropout = _on_features("dropout")
elu = _on_features("elu")
gelu = _on_features("gelu")
glu = _on_features("glu")
gumbel_softmax = _on_features("gumbel_softmax")
hardshrink = _on_features("hardshrink")
hardsigmoid = _on_features("hardsigmoid")
hardswish = _on_features("hardswish")
hardtanh = _on_features("hardtanh")
leaky_relu = _on_features("leaky_relu")
linear = _on_features("linear")
log_softmax = _on_features("log_softmax")
logsigmoid = _on_features("logsigmoid")
normalize = _on_features("normalize")
prelu = _on_features("prelu")
relu = _on_features("relu")
relu6 = _on_features("relu6")
rrelu = _on_features("rrelu")
selu = _on_features("selu")
sigmoid = _on_features("sigmoid")
silu = _on_features("silu")
softmax = _on_features("softmax")
softmin = _on_features("softmin")
softplus = _on_features("softplus")
softshrink = _on_features("softshrink")
softsign = _on_features("softsign")
tanh = _on_features("tanh")
tanhshrink = _on_features("tanhshrink")
threshold = _on_features("threshold")

# The losses give ordinary tensors.
binary_cross_entropy = _on_features("binary_cross_entropy", False)
binary_cross_entropy_with_logits = _on_features("binary_cross_entropy_with_logits", False)
cross_entropy = _on_features("cross_entropy", False)
hinge_embedding_loss = _on_features("hinge_embedding_loss", False)
kl_div = _on_features("kl_div", False)
l1_loss = _on_features("l1_loss", False)
mse_loss = _on_features("mse_loss", False)
multi_margin_loss = _on_features("multi_margin_loss", False)
multilabel_margin_loss = _on_features("multilabel_margin_loss", False)
multilabel_soft_margin_loss = _on_features("multilabel_soft_margin_loss", False)
nll_loss = _on_features("nll_loss", False)
poisson_nll_loss = _on_features("poisson_nll_loss", False)
smooth_l1_loss = _on_features("smooth_l1_loss", False)
soft_margin_loss = _on_features("soft_margin_loss", False)
