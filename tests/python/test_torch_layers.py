"""The layers of lacenet.torch against PyTorch's dense ones in float64, gradients included."""

import itertools

import pytest
from torch_support import (
    assert_near,
    assert_same_with_gradients,
    at_sites,
    random_sites,
    seeded,
    torch,
)

import lacenet.torch as lace

__all__ = ["seeded"]
nn, F = torch.nn, torch.nn.functional
both_backgrounds = pytest.mark.parametrize("background", ["zero", "ground"])


class Scene:
    """A sparse tensor, and the dense one that it stands for. A ground background is not zero."""

    def __init__(self, device, background, size, channels, share=0.15):
        self.ground = background == "ground"
        coords = random_sites(3, size, share)
        coords = coords[coords[:, 0] != 1]
        features = torch.randn(len(coords), channels, device=device, requires_grad=True)
        self.x = lace.SparseTensor(features, coords, size=size, background=background)
        self.leaves = [features]
        field = torch.zeros(3, *size, channels, dtype=torch.float64)
        field = field.index_put(coords.long().unbind(1), features.cpu().double())
        if self.ground:
            shift = torch.randn(channels, device=device, requires_grad=True)
            self.x, field = self.x + shift, field + shift.cpu()
            self.leaves.append(shift)
        self.dense = field.movedim(-1, 1)
        self.mask = torch.zeros(3, 1, *size)
        self.mask[:, 0][coords.long().unbind(1)] = 1


def dense_filter(layer):
    return layer.weight.cpu().double(), layer.bias.cpu().double()


def assert_sites(y, mask):
    assert y.size == mask.shape[2:]
    assert y.coords.tolist() == mask[:, 0].nonzero().tolist()


@both_backgrounds
@pytest.mark.parametrize(
    ("size", "channels", "kernel", "options"),
    [
        ((41,), (1, 3), (3,), {"stride": 2, "padding": 1}),
        ((13, 11), (5, 33), (2, 3), {"stride": (2, 1), "dilation": (1, 2)}),
        ((9, 10), (6, 4), (3, 3), {"groups": 2, "padding": 2}),
        ((7, 8, 9), (32, 64), (3, 3, 3), {"stride": 2, "padding": (0, 1, 1)}),
    ],
)
def test_convolution(device, background, size, channels, kernel, options):
    scene = Scene(device, background, size, channels[0])
    layer = lace.Conv(len(size), *channels, kernel, **options).to(device)
    conv = getattr(F, f"conv{len(size)}d")
    y, expected = layer(scene.x), conv(scene.dense, *dense_filter(layer), **options)
    if not scene.ground:
        mask = conv(scene.mask, torch.ones(1, 1, *kernel), **{**options, "groups": 1}) > 0
        assert_sites(y, mask)
        expected = expected * mask
    assert_same_with_gradients(y.dense(), expected, [*scene.leaves, *layer.parameters()])


def test_submanifold_convolution_in_four_dimensions(device):
    scene = Scene(device, "zero", (4, 5, 5, 6), 3)
    layer = lace.Conv(4, 3, 7, 3, submanifold=True).to(device)
    padded, expected = F.pad(scene.dense, (1,) * 8), layer.bias.cpu().double()
    for offset in itertools.product(range(3), repeat=4):
        read = at_sites(padded, scene.x.coords.cpu() + torch.tensor((0, *offset)))
        expected = expected + read @ layer.weight[(..., *offset)].T.cpu().double()
    assert_same_with_gradients(layer(scene.x).features, expected, [*scene.leaves, layer.weight])


def test_simplex_windows_and_min_active(device):
    scene = Scene(device, "zero", (9, 9), 2, share=0.4)
    layer = lace.Conv(2, 2, 3, 2, simplex=True, min_active=2).to(device)
    corner = torch.tensor([[[[1.0, 1], [1, 0]]]])
    weight = F.pad(layer.weight.cpu().double(), (0, 1)).unflatten(2, (2, 2))
    y = layer(scene.x)
    assert_sites(y, F.conv2d(scene.mask, corner) >= 2)
    assert_near(
        y.features, at_sites(F.conv2d(scene.dense, weight, layer.bias.cpu().double()), y.coords)
    )


@both_backgrounds
@pytest.mark.parametrize(("back_to_first", "groups"), [(False, 1), (True, 1), (True, 3)])
def test_transposed_convolution(device, background, back_to_first, groups):
    scene = Scene(device, background, (9, 11), 4, share=0.05)
    down = lace.Conv(2, 4, 6, 3, 2).to(device)
    up = lace.ConvTranspose(2, 6, 9, 3, 2, groups=groups).to(device)
    coarse = down(scene.x)
    y = up(coarse, to=scene.x if back_to_first else None)
    window = torch.ones(1, 1, 3, 3)
    reached = F.conv_transpose2d(F.conv2d(scene.mask, window, stride=2), window, stride=2)
    assert_sites(y, scene.mask if back_to_first else reached)
    weight, bias = dense_filter(up)
    expected = F.conv_transpose2d(coarse.dense().cpu().double(), weight, bias, 2, 0, 0, groups)
    # The two share the first layer's part of the graph.
    found, expected = y.features[: len(y.coords)], at_sites(expected, y.coords)
    assert_same_with_gradients(found, expected, [coarse.features, *up.parameters()])


@both_backgrounds
def test_pools(device, background):
    for layer in (lace.MaxPool(2, 3, 2), lace.AvgPool(2, 3, 2)):
        scene = Scene(device, background, (9, 12), 5)
        counted = torch.ones_like(scene.mask) if scene.ground else scene.mask
        if isinstance(layer, lace.MaxPool):
            expected = F.max_pool2d(scene.dense.masked_fill(counted == 0, -torch.inf), 3, 2)
        else:
            share = F.avg_pool2d(counted.double(), 3, 2).clamp(min=1e-9)
            expected = F.avg_pool2d(scene.dense, 3, 2) / share
        y = layer(scene.x)
        assert_sites(y, F.max_pool2d(scene.mask, 3, 2))
        found = y.features[: len(y.coords)]
        assert_same_with_gradients(found, at_sites(expected, y.coords), scene.leaves)


@both_backgrounds
@pytest.mark.parametrize(("mode", "reduce"), [("avg", "mean"), ("max", "amax"), ("sum", "sum")])
def test_global_pools(device, background, mode, reduce):
    scene = Scene(device, background, (6, 7), 3)
    rows = [scene.dense[s][:, scene.mask[s, 0] > 0] for s in (0, 2)]
    first, last = (getattr(row, reduce)(dim=1) for row in rows)
    expected = torch.stack([first, scene.dense[1, :, 0, 0], last])
    assert_same_with_gradients(lace.GlobalPool(mode)(scene.x), expected, scene.leaves)


@both_backgrounds
@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_goes_by_the_active_sites(device, background, training):
    scene = Scene(device, background, (8, 9), 6)
    ours, theirs = nn.BatchNorm1d(6, momentum=0.3), nn.BatchNorm1d(6, momentum=0.3).double()
    for tensor in (ours.weight, ours.bias, ours.running_mean, ours.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    theirs.load_state_dict(ours.state_dict())
    ours.to(device).train(training), theirs.train(training)
    active = at_sites(scene.dense, scene.x.coords)
    variance, mean = torch.var_mean(active, 0, unbiased=False)
    if not training:
        variance, mean = theirs.running_var, theirs.running_mean
    rows = torch.cat([active, scene.dense[1:2, :, 0, 0]]) if scene.ground else active
    expected = (rows - mean) / (variance + 1e-5).sqrt() * ours.weight.cpu() + ours.bias.cpu()
    leaves = [scene.leaves[0], *ours.parameters()]
    assert_same_with_gradients(ours(scene.x).features, expected, leaves)
    theirs(active)
    assert_near(ours.running_mean, theirs.running_mean)
    assert_near(ours.running_var, theirs.running_var)


def test_batch_norm_without_weights_or_figures_and_in_half_precision(device):
    x = Scene(device, "zero", (8, 9), 6).x
    bare = nn.BatchNorm1d(6, affine=False, track_running_stats=False).eval()
    assert_near(bare(x).features, bare(x.features))
    halved = nn.BatchNorm1d(6, momentum=1).to(device, torch.bfloat16)
    assert halved(x.to(torch.bfloat16)).features.dtype == torch.bfloat16
    assert_near(halved.running_var, x.features.var(0), 1e-2)


def test_a_ground_network_is_the_dense_network(device):
    scene = Scene(device, "ground", (13, 13), 1, share=0.05)
    first, second = lace.Conv(2, 1, 8, 3), lace.Conv(2, 8, 4, 2)
    layers = [first, nn.Tanh(), lace.AvgPool(2, 3, 2), second, nn.Sigmoid(), lace.Flatten()]
    network = nn.Sequential(*layers).to(device)
    hidden = F.avg_pool2d(F.conv2d(scene.dense, *dense_filter(first)).tanh(), 3, 2)
    expected = F.conv2d(hidden, *dense_filter(second)).sigmoid().flatten(1)
    assert_same_with_gradients(network(scene.x), expected, [*scene.leaves, *network.parameters()])


def test_dropout_leaves_the_background(device):
    x = Scene(device, "ground", (8, 9), 32).x
    y = nn.Dropout(0.5)(x)
    assert torch.equal(y.features[-1], x.features[-1])
    assert 0.3 < (y.features[:-1] == 0).float().mean() < 0.7
