"""Weights are shaped as PyTorch's, layers follow their attributes, and stored weights load."""

import copy
import pickle

import numpy as np
import pytest
from torch_support import assert_near, random_sites, seeded, torch

import lacenet
import lacenet.spconv as spconv
import lacenet.torch as lace

__all__ = ["seeded"]
nn = torch.nn


def scene(device, dims, channels=4):
    coords = random_sites(2, (7,) * dims, 0.4)
    return lace.SparseTensor(torch.randn(len(coords), channels, device=device), coords, size=7)


def test_weights_have_the_shapes_of_pytorchs():
    for ours, theirs in (
        (lace.Conv(3, 4, 6, (1, 2, 3), groups=2), nn.Conv3d(4, 6, (1, 2, 3), groups=2)),
        (lace.ConvTranspose(2, 4, 6, 3, groups=2), nn.ConvTranspose2d(4, 6, 3, groups=2)),
        (lace.Conv(2, 4, 5, 3, simplex=True), nn.Conv1d(4, 5, 6)),
    ):
        assert ours.weight.shape == theirs.weight.shape and ours.weight.is_contiguous()
        assert list(ours.state_dict()) == ["weight", "bias"]


@pytest.mark.parametrize("transposed", [False, True])
def test_a_batch_norm_folds_into_the_weights(device, transposed):
    layer = (lace.ConvTranspose if transposed else lace.Conv)(2, 4, 9, 3, bias=False)
    network, x = nn.Sequential(layer, nn.BatchNorm1d(9, momentum=1)).to(device), scene(device, 2)
    network(x)
    fused = nn.utils.fuse_conv_bn_eval(*network.eval(), transpose=transposed)
    assert_near(fused(x).features, network(x).features)


def test_weight_norm_gives_each_output_channel_its_length(device):
    layer = nn.utils.parametrizations.weight_norm(lace.Conv(2, 4, 3, 2, bias=False)).to(device)
    layer.parametrizations.weight.original0.data.copy_(torch.tensor([1, 2, 3]).view(3, 1, 1, 1))
    impulses = torch.tensor([[sample, 1, 1] for sample in range(4)])
    y = layer(lace.SparseTensor(torch.eye(4, device=device), impulses))
    assert y.features.norm(dim=0).tolist() == pytest.approx([1, 2, 3], rel=1e-5)


def test_attributes_that_are_set_later_are_followed(device):
    x = scene(device, 2)
    given = spconv.SparseConvTensor(x.features, x.coords, x.size, 2)
    for build, tensor in (
        (lambda **window: lace.Conv(2, 4, 3, 3, **window), x),
        (lambda **window: lace.ConvTranspose(2, 4, 3, 3, **window), x),
        (lambda **window: lace.MaxPool(2, 3, **window), x),
        (lambda **window: spconv.SparseConv2d(4, 3, 3, **window), given),
        (lambda **window: spconv.SubMConv2d(4, 3, 3, **window), given),
        (lambda **window: spconv.SparseAvgPool2d(3, **window), given),
    ):
        changed, built = build(stride=2), build(stride=1, padding=1, dilation=(1, 2))
        changed.load_state_dict(built.state_dict())
        changed.to(device)(tensor)
        changed.stride, changed.padding, changed.dilation = 1, (1, 1), [1, 1]
        changed(tensor)
        changed.dilation[1] = 2
        assert torch.equal(changed(tensor).dense(), built.to(device)(tensor).dense())
        changed.padding = np.array([1, 1])
        assert torch.equal(changed(tensor).dense(), built(tensor).dense())


def test_a_weight_of_the_wrong_shape_is_refused(device):
    x = scene(device, 2)
    given = spconv.SparseConvTensor(x.features, x.coords, x.size, 2)
    for layer, tensor, shape in (
        (lace.Conv(2, 4, 6, 3), x, (9, 4, 6)),
        (lace.ConvTranspose(2, 4, 6, 3), x, (6, 4, 3, 3)),
        (spconv.SubMConv2d(4, 6, 3), given, (3, 3, 4, 6)),
        (spconv.SubMConv2d(4, 6, 1), given, (4, 6)),
    ):
        layer.weight = nn.Parameter(torch.ones(shape))
        with pytest.raises(lacenet.ArgumentError, match=rf"the weight is \[{shape[0]}, "):
            layer.to(device)(tensor)


# The second to the fifth have the same shape in both layouts.
STORED = [
    lambda: lace.Conv(2, 4, 6, (2, 3), groups=2),
    lambda: lace.Conv(1, 4, 3, 3),
    lambda: lace.Conv(2, 4, 3, 2, simplex=True),
    lambda: lace.ConvTranspose(1, 4, 4, 4),
    lambda: lace.ConvTranspose(1, 4, 4, 4, groups=2),
    lambda: lace.ConvTranspose(3, 4, 6, 2, 2, groups=2),
]


def stored(layer):
    """Weights by tap, and what the C library, which has them so, computes with them."""
    x = scene("cpu", layer.dims)
    network = lace.export(nn.Sequential(layer), x, size=x.size).network
    taps = layer.weight[0, 0].numel()
    weight = torch.randn(taps, layer.in_channels // layer.groups, layer.out_channels)
    state = {"0.weight": weight, "0.bias": torch.randn(layer.out_channels)}
    model = lacenet.Model(network, tensors={key: value.numpy() for key, value in state.items()})
    batch = lacenet.Batch(x.features.numpy(), x.coords.numpy())
    expected = lacenet.Session(model, device="cpu", threads=1).features(batch, "0").features
    return state, x, torch.from_numpy(expected)


@pytest.mark.parametrize("build", STORED)
def test_weights_stored_by_tap_load_and_todays_stay(device, build):
    state, x, expected = stored(build())
    before, network = copy.deepcopy(state), nn.Sequential(build()).to(device)
    network.load_state_dict(state)
    assert state.keys() == before.keys() and all(map(torch.equal, state.values(), before.values()))
    again, converted = nn.Sequential(build()).to(device), nn.Sequential(build()).to(device)
    again.load_state_dict(dict(network.state_dict()))  # as safetensors gives it, without metadata
    loaded = [network, again]
    if not network[0].simplex:
        kernel = network[0].kernel
        theirs = {**state, "0.weight": state["0.weight"].unflatten(0, kernel)}
        converted.load_state_dict(spconv.convert_state_dict(theirs, converted, "spconv1"))
        loaded.append(converted)
    for each in loaded:
        assert_near(each(x.to(device)).features, expected)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("build", STORED[:2])
def test_normed_pruned_and_pickled_layers_load_too(build):
    from torch.nn.utils import prune

    state, x, expected = stored(build())
    weight = state["0.weight"]
    lengths = weight.flatten(1).norm(dim=1).view(-1, 1, 1)
    normed = "parametrizations.weight.original"
    for wrap, tensors in (
        (nn.utils.weight_norm, {"weight_g": lengths, "weight_v": 3 * weight}),
        (nn.utils.parametrizations.weight_norm, {normed + "0": lengths, normed + "1": 3 * weight}),
        (
            lambda layer: prune.identity(layer, "weight"),
            {"weight_orig": weight.abs(), "weight_mask": weight.sign()},
        ),
    ):
        layer = wrap(build())
        layer.load_state_dict({**tensors, "bias": state["0.bias"]})
        assert_near(layer(x).features, expected)

    layer = build()
    layer._window = layer._current_plan().window
    for name in ("dims", "kernel", "stride", "padding", "dilation", "_planned"):
        delattr(layer, name)
    layer._buffers.clear()
    layer.weight.data, layer.bias.data = state.values()
    assert_near(pickle.loads(pickle.dumps(layer))(x).features, expected)


@pytest.mark.parametrize("kernel", [2, 3])  # With 3, both layouts have one shape.
def test_an_optimiser_stored_by_tap_resumes(kernel):
    layers = [lace.Conv(1, 3, 3, kernel, bias=False) for _ in range(2)]
    first, resumed = (torch.optim.Adam(layer.parameters()) for layer in layers)

    def step(layer, optimiser, gradient):
        layer.weight.grad = gradient
        optimiser.step()

    def by_tap(tensor):
        return tensor.permute(2, 1, 0).clone() if tensor.ndim else tensor.clone()

    step(layers[0], first, torch.randn(3, 3, kernel))
    stored = first.state_dict()
    stored["state"] = {0: {name: by_tap(value) for name, value in stored["state"][0].items()}}
    resumed.load_state_dict(stored)
    layers[1].load_state_dict({"weight": by_tap(layers[0].weight.detach())})
    for gradient in torch.randn(2, 3, 3, kernel):
        step(layers[0], first, gradient)
        step(layers[1], resumed, gradient)
    assert torch.equal(layers[0].weight, layers[1].weight)
