"""float64, higher and forward derivatives, and counting the arithmetic."""

import copy

import pytest
from torch_support import assert_near, random_sites, seeded, torch

import lacenet.spconv as spconv
import lacenet.torch as lace

__all__ = ["seeded"]
nn, F, forward_ad = torch.nn, torch.nn.functional, torch.autograd.forward_ad
SIZE = (7, 8)


class Return(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = lace.Conv(2, 4, 6, 3, 2), lace.ConvTranspose(2, 6, 4, 3, 2, groups=2)

    def forward(self, x):
        return self.up(torch.tanh(self.down(x)), to=x)


def shared():
    layer = lace.Conv(2, 4, 4, 3, dilation=(1, 2), submanifold=True)
    return nn.Sequential(layer, nn.Tanh(), layer)


LAYERS = {
    "padded": lambda: lace.Conv(2, 4, 6, (2, 3), (2, 1), 1, groups=2),
    "simplex": lambda: lace.Conv(2, 4, 3, 3, simplex=True, min_active=2),
    "even submanifold": lambda: lace.Conv(2, 4, 3, 2, submanifold=True),
    "shared": shared,
    "spreading": lambda: lace.ConvTranspose(2, 4, 3, 3, 2, 1),
    "returning": Return,
    "max": lambda: lace.MaxPool(2, 3, 2),
    "avg": lambda: lace.AvgPool(2, 3, 2),
    **{f"global {mode}": lambda m=mode: lace.GlobalPool(m) for mode in ("avg", "max", "sum")},
    "norm": lambda: nn.BatchNorm1d(4),
    "frozen norm": lambda: nn.BatchNorm1d(4).eval(),
}


def draw(device):
    """Sample 1 is empty, and some rows repeat."""
    coords = random_sites(3, SIZE, 0.3)
    coords = coords[coords[:, 0] != 1]
    coords = torch.cat([coords, coords[:3]]).to(device)
    return torch.randn(len(coords), 4, device=device), coords


def output(layer, features, coords, background="zero"):
    y = layer(lace.SparseTensor(features, coords, size=SIZE, background=background) + 0.25)
    return getattr(y, "features", y)


@pytest.mark.parametrize("background", ["zero", "ground"])
@pytest.mark.parametrize("name", LAYERS)
def test_the_kernels_and_float64_agree_up_to_a_gradient_penalty(device, name, background):
    """The first derivatives of the one come from the library, and of the other from PyTorch."""
    (features, coords), single = draw(device), LAYERS[name]().to(device)
    results = []
    for layer, dtype in ((copy.deepcopy(single).double(), torch.float64), (single, torch.float32)):
        leaves = [features.to(dtype).requires_grad_(), *layer.parameters()]
        y = output(layer, leaves[0], coords, background)
        assert y.dtype == dtype
        score = (y * torch.arange(y.numel(), device=device).view_as(y).sin()).sin().sum()
        first = torch.autograd.grad(score, leaves, retain_graph=True)
        slopes = torch.autograd.grad(score, leaves, create_graph=True)
        second = torch.autograd.grad(sum(slope.square().sum() for slope in slopes), leaves)
        results.append([y, *first, *slopes, *second, *layer.buffers()])
    for expected, found in zip(*results):
        assert_near(found, expected, 1e-4)


def test_a_gradient_penalty_is_the_dense_networks(device):
    coords = torch.ones(1, 4, 5).nonzero().int().to(device)
    layer = spconv.SubMConv2d(2, 3, 3).to(device)
    features = torch.randn(20, 2, device=device, requires_grad=True)
    weight, field = layer.weight.cpu().double().movedim(3, 1), features.T.reshape(1, 2, 4, 5)
    results = []
    for y in (
        layer(spconv.SparseConvTensor(features, coords, (4, 5), 1)).dense(),
        F.conv2d(field.cpu().double(), weight, layer.bias.cpu().double(), padding=1),
    ):
        (slope,) = torch.autograd.grad(y.tanh().sum(), features, create_graph=True)
        results.append(torch.autograd.grad(slope.square().sum(), [features, *layer.parameters()]))
    for found, expected in zip(*results):
        assert_near(found, expected, 1e-4)


def test_gradient_checks_pass_in_float64(device):
    network = spconv.SparseSequential(
        spconv.SparseConv1d(1, 2, 3, 2, 1, indice_key="down"),
        spconv.SparseBatchNorm(2),
        spconv.SparseInverseConv1d(2, 2, 3, "down"),
        spconv.SparseAvgPool1d(2),
    ).to(device, torch.float64)
    coords = torch.tensor([[0, 5], [0, 0], [0, 1], [0, 5]], dtype=torch.int32, device=device)
    features = torch.randn(4, 1, dtype=torch.float64, device=device, requires_grad=True)

    def function(features):
        return network(spconv.SparseConvTensor(features, coords, [8], 1)).features

    assert torch.autograd.gradcheck(function, features, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, features, fast_mode=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_forward_derivative_passes_through_frozen_layers(device):
    (features, coords), layer = draw(device), lace.Conv(2, 4, 3, 3, bias=False).to(device)
    tangent = torch.randn_like(features)
    with forward_ad.dual_level():
        x = lace.SparseTensor(forward_ad.make_dual(features, tangent), coords)
        found = forward_ad.unpack_dual(layer.requires_grad_(False)(x).features).tangent
    assert_near(found, layer(lace.SparseTensor(tangent, coords)).features)


@pytest.mark.parametrize("groups", [1, 2])
def test_the_flop_counter_counts_each_pair(device, groups):
    from torch.utils.flop_counter import FlopCounterMode

    features, coords = draw(device)
    x = lace.SparseTensor(features.requires_grad_(), coords, size=SIZE)
    mask = x.replace(torch.ones_like(x.features[:, :1])).dense().cpu()
    pairs = int(F.conv2d(mask, torch.ones(1, 1, 3, 3), stride=2, padding=1).sum())
    layer = lace.Conv(2, 4, 6, 3, 2, 1, groups=groups).to(device)
    with FlopCounterMode(display=False) as counter:
        y = layer(x).features
        forward = counter.get_total_flops()
        y.sum().backward()
    assert (forward, counter.get_total_flops()) == (2 * pairs * 4 * 6 // groups, 3 * forward)
    assert_near(y, layer(x).features)
