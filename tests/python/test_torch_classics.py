"""Fractional pooling and the class tree in PyTorch."""

import itertools

import pytest
from torch_support import assert_near, random_sites, seeded, torch

import lacenet
import lacenet.torch as lace
from lacenet.torch import _fractional

__all__ = ["seeded"]
nn = torch.nn
PARENTS = [5, 5, 6, 7, 7, 6, 8, 8, -1]


def scene(device, size, background, share):
    coords = random_sites(2, size, share)
    features = torch.randn(len(coords), 3, device=device, requires_grad=True)
    x = lace.SparseTensor(features, coords, samples=2, size=size, background=background)
    return features, x


@pytest.mark.parametrize("background", ["zero", "ground"])
@pytest.mark.parametrize("order", ["pseudorandom", "random"])
@pytest.mark.parametrize(("ratio", "kernel"), [(2**0.5, 2), (1.1, 4), (2**0.5, 0), (2.6, 0)])
def test_pools_the_regions_that_it_draws(device, monkeypatch, background, order, ratio, kernel):
    """A kernel of 0 stands for disjoint regions."""
    drawn, divide = [], _fractional._divide
    monkeypatch.setattr(_fractional, "_divide", lambda *a: drawn.append(divide(*a)) or drawn[-1])
    features, x = scene(device, (11, 14), background, 0.6)
    y = lace.FractionalMaxPool(ratio, kernel or 2, overlap=kernel > 0, order=order)(x)

    regions = []
    for places, width in zip(map(torch.Tensor.tolist, drawn), x.size):
        ends = [start + kernel for start in places] if kernel else places[1:]
        gaps = [b - a for a, b in zip(places, places[1:])]
        assert places[0] == 0 and ends[-1] == width and max(gaps) - min(gaps) <= 1
        regions.append([slice(*pair) for pair in zip(places, ends)])
    active = x.replace(torch.ones_like(x.features) * (x.features != 0)).dense()[:, 0] > 0
    field = x.dense() if background == "ground" else x.dense().where(active[:, None], -torch.inf)
    expected = {
        (sample, i, j): field[sample, :, down, across].amax((1, 2))
        for sample, (i, down), (j, across) in itertools.product(range(2), *map(enumerate, regions))
        if active[sample, down, across].any()
    }
    assert y.size == tuple(map(len, regions))
    assert list(map(tuple, y.coords.tolist())) == list(expected)
    found, wanted = y.features[: len(expected)], torch.stack(list(expected.values()))
    assert torch.equal(found, wanted)
    push = torch.randn_like(wanted)
    gradients = [torch.autograd.grad(z, features, push, retain_graph=True) for z in (found, wanted)]
    assert_near(gradients[0][0], gradients[1][0])


def test_a_fractional_pool_exports_with_the_same_field(device):
    _, x = scene(device, (23, 9), "ground", 0.3)
    pool = lace.FractionalMaxPool(2**0.5, order="random")
    network = nn.Sequential(pool, lace.Flatten(), nn.Linear(3 * 16 * 6, 2)).to(device)
    assert pool(x).size == (16, 6)
    layer = lace.export(network, x).network["layers"][0]
    assert (layer["type"], layer["order"]) == ("fractional_max_pool", "random")


def test_a_fractional_pool_needs_room_and_takes_empty_input(device):
    pool, nothing = lace.FractionalMaxPool(1.5), (torch.zeros(0, 1), torch.zeros(0, 2).int())
    assert pool(lace.SparseTensor(*nothing, size=9).to(device)).features.shape == (0, 1)
    with pytest.raises(lacenet.ArgumentError, match="with a size"):
        pool(lace.SparseTensor(*nothing))
    with pytest.raises(lacenet.ArgumentError, match="2 sites wide, not 1"):
        pool(lace.SparseTensor(*nothing, size=1))


def test_a_tree_learns_as_the_library_does(device):
    features, x = scene(device, (6, 6), "zero", 0.4)
    network = nn.Sequential(lace.GlobalPool(), lace.TreeLinear(3, PARENTS)).to(device)
    nn.init.normal_(network[1].weight)
    settings = {"optimizer": "sgd", "lr": 0.5, "momentum": 0}
    model = lace.export(nn.Sequential(*network, nn.Softmax(1)), x, train=settings)
    labels = torch.tensor([1, 4])
    nn.functional.cross_entropy(network(x), labels.to(device)).backward()
    torch.optim.SGD(network.parameters(), lr=0.5).step()

    trainer = lacenet.Trainer(model, device=device, threads=1)
    rows = x.features.detach().cpu().numpy(), x.coords.cpu().numpy()
    trainer.step(lacenet.Batch(*rows, labels=labels.numpy()))
    for name, learnt in network.named_parameters():
        assert_near(torch.from_numpy(trainer.model().tensors[name].copy()), learnt)


def test_a_deep_tree_sums_its_whole_path():
    depth = 1000
    layer = lace.TreeLinear(1, [*range(1, depth), -1], bias=False)
    nn.init.ones_(layer.weight)
    assert layer(torch.ones(1, 1)).item() == depth


@pytest.mark.parametrize(
    ("parents", "fault"),
    [([-1, -1], "one root"), ([3, 2, 1, -1], "cycle"), ([-1, 0, 0], "leaves must come first")],
)
def test_refuses_what_is_no_tree(parents, fault):
    with pytest.raises(lacenet.ArgumentError, match=fault):
        lace.TreeLinear(2, parents)
