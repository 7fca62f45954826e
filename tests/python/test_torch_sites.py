"""Listed taps, given and chosen sites, and interpolation, against dense PyTorch and the engine."""

import numpy as np
import pytest
from torch_support import (
    Function,
    assert_near,
    assert_same_with_gradients,
    at_sites,
    random_sites,
    seeded,
    torch,
)

import lacenet
import lacenet.torch as lace

__all__ = ["seeded"]
F, SIZE = torch.nn.functional, (9, 8)


def sparse(device, seed=0, size=SIZE, share=0.3, dtype=torch.float32, bounded=True):
    coords = random_sites(2, size, share, seed)
    features = torch.randn(len(coords), 3, dtype=dtype, device=device, requires_grad=True)
    return lace.SparseTensor(features, coords, samples=2, size=size if bounded else None), features


def dense(x):
    return x.dense().cpu()


@pytest.mark.parametrize("taps", ["cross", [(2, 1), (0, 0), (1, 2)]])
def test_listed_taps_are_a_kernel_with_zeros_elsewhere(device, taps):
    (x, features), conv = sparse(device), lace.Conv(2, 3, 4, 3, 2, 1, taps=taps, bias=False)
    places = [(0, 1), (1, 0), (1, 1), (1, 2), (2, 1)] if taps == "cross" else taps
    weight, holes = torch.zeros(4, 3, 3, 3), torch.zeros(1, 1, 3, 3)
    for tap, (i, j) in enumerate(places):
        weight[..., i, j], holes[..., i, j] = conv.to(device).weight[..., tap].cpu(), 1
    y = conv(x)
    reached = F.conv2d(dense(x).ne(0).any(1, keepdim=True).float(), holes, None, 2, 1)
    assert y.coords.tolist() == reached[:, 0].nonzero().tolist()
    expected = at_sites(F.conv2d(dense(x), weight, None, 2, 1), y.coords)
    direction = torch.randn(expected.shape)
    leaves = [features, conv.weight]
    theirs = torch.autograd.grad(expected, leaves, direction, retain_graph=True)
    for a, b in zip(torch.autograd.grad(y.features, leaves, direction.to(device)), theirs):
        assert_near(a, b)
    assert_near(y.features, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("sites", ["windows", "cells", "given"])
def test_sums_down_and_up(device, sites, dtype):
    (x, features), ones = sparse(device, dtype=dtype), torch.ones(3, 1, 3, 3, dtype=dtype)
    given = sparse(device, 1, (5, 4), 0.5)[0] if sites == "given" else None
    y = lace.SumPool(2, 3, 2, 1, sites="windows" if given else sites)(x, given)
    if sites == "cells":
        assert torch.equal(
            y.coords, (x.coords // torch.tensor([1, 2, 2], device=device)).unique(dim=0)
        )
    mask = y.replace(torch.ones_like(y.features)).dense().cpu()
    down = F.conv2d(dense(x), ones, None, 2, 1, groups=3) * mask
    up = F.conv_transpose2d(down, ones, None, 2, 1, (0, 1), groups=3)
    z = lace.PoolTranspose(2, 3, 2, 1)(y, to=x)
    assert_near(y.features, at_sites(down, y.coords))
    own = sparse(device)[0].coords
    found = torch.autograd.grad(z.features.square().sum(), features, retain_graph=True)[0]
    assert_near(found, torch.autograd.grad(at_sites(up, own).square().sum(), features)[0])


def test_select_and_broadcast(device):
    x, features = sparse(device)
    scores, samples = x.features[:, 0].detach(), x.coords[:, 0]
    assert torch.equal(lace.select(x, scores > 0.2).coords, x.coords[scores > 0.2])
    assert torch.equal(lace.select(x, scores, 0.2).features, x.features[scores > 0.2])
    cuts = torch.stack([scores[samples == b].topk(4).values[-1] for b in range(2)])
    assert torch.equal(lace.select(x, scores, most=4).coords, x.coords[scores >= cuts[samples]])
    rows = torch.randn(2, 5, device=device, requires_grad=True)
    assert_same_with_gradients(lace.broadcast(rows, x).features, rows[samples], [rows])
    with pytest.raises(lacenet.ArgumentError, match="a score for each of"):
        lace.select(x, features)


def points_in(size, count=40):
    places = torch.rand(count, 2) * (torch.tensor(size) + 2) - 1
    return torch.cat([torch.randint(2, (count, 1)), places], dim=1)


def sampled(field, points):
    """PyTorch's bilinear interpolation, with sites in the middles of their cells."""
    places = (2 * points[:, 1:] / torch.tensor(SIZE) - 1).flip(1).to(field.dtype)
    both = F.grid_sample(field, places.expand(2, 1, -1, 2), align_corners=False)
    return both[points[:, 0].long(), :, 0, torch.arange(len(points))]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_interpolation_is_grid_sample_and_splatting_its_adjoint(device, dtype):
    x, points = sparse(device, dtype=dtype)[0], points_in(SIZE)
    found = lace.interpolate(x, points.to(device))
    assert_near(found, sampled(dense(x), points))
    rows = torch.randn_like(found, requires_grad=True)
    onto = lace.splat(rows, points.to(device), x)
    assert_near(onto.features, torch.autograd.grad(found, x.features, rows)[0])
    assert_near(torch.autograd.grad(onto.features, rows, x.features)[0], found)
    assert_near(lace.splat(rows, points.to(device)).features.sum(0), rows.sum(0))


def test_a_network_file_interpolates_alike(device):
    layers = [{"type": "points"}, {"name": "splat", "type": "splat"}]
    layers += [{"type": "sum_pool", "kernel": 2}, {"type": "interpolate"}]
    model = lacenet.Model({"dims": 2, "channels": 3, "background": "zero", "layers": layers})
    points, rows = points_in(SIZE), torch.randn(40, 3)
    coarse = lace.SumPool(2, 2)(lace.splat(rows, points))
    expected = lace.interpolate(coarse, points / torch.tensor([1, 2, 2]))
    metres = (points.double() * torch.tensor([1, 0.25, 0.25])).numpy()
    batch = lacenet.Batch(rows.numpy(), points=metres, voxel=0.25)
    found = lacenet.Session(model, device=device, precision="fp32").predict(batch)
    assert_near(torch.from_numpy(np.asarray(found)), expected)


@pytest.mark.parametrize("bounded", [False, True])
def test_a_network_that_chooses_its_sites_is_exported(bounded):
    def forward(self, x):
        grown = self.up(self.down(x)) + x
        kept = lace.select(grown, self.score(grown), most=20)
        return self.last(x, to=kept) + lace.broadcast(self.pool(kept), kept)

    module = Function(
        forward,
        down=lace.Conv(2, 3, 3, 3, 2, 1, sites="cells", taps="cross"),
        up=lace.PoolTranspose(2, 2),
        score=torch.nn.Linear(3, 1),
        last=lace.Conv(2, 3, 3, 3, padding=1),
        pool=lace.GlobalPool(),
    )
    example, x = (sparse("cpu", seed, (8, 8), bounded=bounded)[0] for seed in range(2))
    model, expected = lace.export(module, example), module(x)
    batch = lacenet.Batch(x.features.detach().numpy(), x.coords.numpy())
    found = lacenet.Session(model).features(batch, model.network["layers"][-1]["name"])
    assert found.coords.tolist() == expected.coords.tolist() and len(found.coords) == 40
    assert_near(torch.from_numpy(found.features), expected.features, 1e-2)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"kernel": 2, "taps": "cross"}, "a cross needs an odd kernel"),
        ({"kernel": 3, "taps": [[0, 3]]}, "tap 0 is at 3 on axis 1"),
        ({"kernel": 3, "taps": [[0, 1], [0, 1]]}, "taps 0 and 1 have the same position"),
        ({"kernel": 3, "taps": [[0]]}, "each of 2 whole numbers"),
        ({"kernel": 2, "to": "input"}, r"at its stride \(2 in all\)"),
        ({"kernel": 1, "to": "input", "sites": "cells"}, "only one of"),
        ({"type": "pool_transpose", "kernel": 2, "output_padding": 2}, "below the stride"),
        ({"type": "splat"}, "it needs points"),
    ],
)
def test_a_network_file_names_its_mistakes(layer, message):
    layers = [{"type": "max_pool", **layer}]
    with pytest.raises(lacenet.DataError, match=message):
        lacenet.Model({"dims": 2, "channels": 1, "background": "zero", "layers": layers})
