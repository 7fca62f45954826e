"""Checkpoints of other libraries, written out tap by tap as each library lists them."""

import itertools

import pytest
from torch_support import torch

import lacenet
import lacenet.spconv as spconv
import lacenet.torch as lace


def positions(kernel, first_axis_fastest):
    listed = list(itertools.product(*map(range, kernel)))
    return sorted(listed, key=lambda position: position[::-1]) if first_axis_fastest else listed


def checkpoint(source, truth):
    """`truth` is [*kernel, in, out]."""
    kernel = truth.shape[:3]
    if source == "spconv1":
        return {"0.weight": truth}
    if source == "spconv2":
        stored = truth.movedim(-1, 0)
        return {"0.weight": truth.reshape(stored.shape) if kernel.numel() == 1 else stored}
    x_fastest = source == "minkowski" or kernel.numel() % 2 == 1
    return {"0.kernel": torch.stack([truth[at] for at in positions(kernel, x_fastest)]).squeeze(0)}


@pytest.mark.parametrize("kernel", [(3, 1, 5), (2, 3, 2), (1, 1, 1)])
@pytest.mark.parametrize("source", ["spconv1", "spconv2", "torchsparse", "minkowski"])
def test_converted_layers_compute_the_same(source, kernel):
    truth, field = (
        torch.randint(9, (*kernel, 2, 3)).float(),
        torch.randint(1, 9, (1, *kernel, 2)).float(),
    )
    expected = torch.einsum("sxyzi,xyzio->so", field, truth)
    x = spconv.SparseConvTensor.from_dense(field)
    for layer, given in (
        (spconv.SparseConv3d(2, 3, kernel, bias=False), x),
        (lace.Conv(3, 2, 3, kernel, bias=False), x.to_lacenet()),
    ):
        model = torch.nn.Sequential(layer)
        model.load_state_dict(spconv.convert_state_dict(checkpoint(source, truth), model, source))
        assert torch.equal(model(given).features, expected)


def test_minkowskis_biases_and_batch_norms():
    model = spconv.SparseSequential(spconv.SubMConv3d(2, 3, 1), torch.nn.BatchNorm1d(3))
    saved = {f"1.bn.{key}": value + 4 for key, value in model[1].state_dict().items()}
    saved.update({"0.kernel": torch.ones(2, 3), "0.bias": torch.tensor([[1.0, 2, 3]])})
    model.load_state_dict(spconv.convert_state_dict(saved, model, "minkowski"))
    assert (model[0].bias.tolist(), model[1].running_var.tolist()) == ([1, 2, 3], [5, 5, 5])


def test_a_weight_of_another_layout_is_named():
    model = spconv.SparseSequential(spconv.SubMConv3d(2, 4, 3))
    with pytest.raises(
        lacenet.DataError, match=r'"0.weight" is \[4, 3, 3, 3, 2\].*\[3, 3, 3, 2, 4\]'
    ):
        spconv.convert_state_dict(model.state_dict(), model, "spconv1")
