"""Checkpoints of other libraries, written out tap by tap as each library lists them."""

import pytest
from torch_support import assert_near, random_sites, torch

import lacenet
import lacenet.minkowski as ME
import lacenet.spconv as spconv
import lacenet.torch as lace


def checkpoint(source, truth):
    """`truth` is [*kernel, in, out]."""
    kernel = truth.shape[:3]
    if source == "spconv1":
        return {"0.weight": truth}
    stored = truth.movedim(-1, 0)
    return {"0.weight": truth.reshape(stored.shape) if kernel.numel() == 1 else stored}


@pytest.mark.parametrize("kernel", [(3, 1, 5), (2, 3, 2), (1, 1, 1)])
@pytest.mark.parametrize("source", ["spconv1", "spconv2"])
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


@pytest.mark.parametrize(
    ("window", "layer"),
    [
        (((3, 1, 5), 1, 2), lace.Conv(3, 2, 3, (3, 1, 5), dilation=2, submanifold=True)),
        (((2, 3, 4),), lace.Conv(3, 2, 3, (2, 3, 4), padding=(0, 1, 0), sites="cells")),
        ((2, 2), lace.Conv(3, 2, 3, 2, 2)),
        ((3, 2), lace.Conv(3, 2, 3, 3, 2, 1, sites="cells")),
        ((1, 2), lace.Conv(3, 2, 3, 1, 2, sites="cells")),
    ],
)
def test_a_converted_layer_has_minkowskis_sites_and_values(window, layer):
    coords = random_sites(2, (7, 7, 7), 0.2).unique(dim=0) - torch.tensor([0, 3, 3, 3]).int()
    features, theirs = (
        torch.randn(len(coords), 2),
        ME.MinkowskiConvolution(2, 3, *window, bias=True, dimension=3),
    )
    layer.load_state_dict(spconv.convert_state_dict(theirs.state_dict(), layer, "minkowski"))
    found, expected = (
        layer(lace.SparseTensor(features, coords)),
        theirs(ME.SparseTensor(features, coords)),
    )
    expected = lace.SparseTensor(expected.F, expected.C // torch.tensor([1, *layer.stride]))
    assert torch.equal(found.coords, expected.coords)
    assert_near(found.features, expected.features)


@pytest.mark.parametrize(("size", "stride", "place"), [(3, 1, (2, 1, 0)), (2, 2, (1, 0, 0))])
def test_torchsparses_first_axis_is_fastest_only_in_an_odd_kernel(size, stride, place):
    layer = lace.Conv(3, 1, 1, size, stride, submanifold=stride == 1, bias=False)
    saved = {"kernel": torch.arange(size**3.0).view(-1, 1, 1)}
    weight = spconv.convert_state_dict(saved, layer, "torchsparse")["weight"]
    assert weight[0, 0][place] == (5 if size == 3 else 4)


@pytest.mark.parametrize(
    ("source", "layer", "why"),
    [
        ("minkowski", spconv.SparseConv3d(2, 2, 3, 2, 1), "more sites"),
        ("minkowski", lace.Conv(3, 2, 2, 3, 3), r"starts \[0, 0, 0\] .* there \[1, 1, 1\]"),
        ("minkowski", lace.Conv(3, 2, 2, 4, submanifold=True), "starts"),
        ("minkowski", lace.MaxPool(3, 3, 2, 1), "more sites"),
        ("torchsparse", lace.Conv(3, 2, 2, 3, 2, 1), "alike in all versions"),
        ("torchsparse", spconv.SubMConv3d(2, 2, 3, dilation=2), "dilation"),
    ],
)
def test_a_layer_that_would_differ_is_refused(source, layer, why):
    with pytest.raises(lacenet.UnsupportedError, match=f'"0": .*{why}'):
        spconv.convert_state_dict({}, torch.nn.Sequential(layer), source)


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
