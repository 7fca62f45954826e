"""The arguments, members and records of spconv's that go beyond a plain network."""

import pickle

import pytest
from torch_support import assert_near, at_sites, random_sites, seeded, torch

import lacenet.spconv as spconv
from lacenet.spconv.tensorview import gemm

__all__ = ["seeded"]
nn, F = torch.nn, torch.nn.functional
SHAPE = [8, 9]


def draw(device, rows=None, **options):
    indices = random_sites(2, SHAPE, 0.3)[:rows].to(device)
    features = torch.randn(len(indices), 4, device=device)
    return spconv.SparseConvTensor(features, indices, SHAPE, 2, **options)


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize("kernel", [1, 3])
def test_groups(device, groups, kernel):
    x = draw(device)
    for build in (spconv.SubMConv2d, spconv.SparseConv2d):
        layer = build(4, 8, kernel, padding=kernel // 2, groups=groups).to(device)
        weight, y = layer.weight.cpu().movedim(-1, 1), layer(x)
        expected = F.conv2d(x.dense().cpu(), weight, layer.bias.cpu(), 1, kernel // 2, 1, groups)
        assert_near(y.features, at_sites(expected, y.indices))


@pytest.mark.parametrize(
    ("name", "activation"),
    [
        ("None_", lambda x: x),
        ("ReLU", F.relu),
        ("Sigmoid", torch.sigmoid),
        ("LeakyReLU", nn.LeakyReLU(0.3)),
    ],
)
def test_the_activation_follows_the_added_input(device, name, activation):
    x, layer = draw(device), spconv.SubMConv2d(4, 4, 3).to(device)
    expected = activation(layer(x).features + x.features)
    layer.act_type, layer.act_alpha = gemm.Activation[name], 0.3
    assert_near(layer(x, x.select_by_index(torch.randperm(len(x.features)))).features, expected)


@pytest.mark.parametrize(
    "build", [spconv.SubMConv2d, spconv.SparseConv2d, spconv.SparseConvTranspose2d]
)
def test_a_record_has_the_pairs_that_the_layer_multiplied(device, build):
    x, layer = draw(device), build(4, 3, 3, 2, 1, bias=False, indice_key="k").to(device)
    y = layer(x)
    record = y.find_indice_pair("k")
    assert (record.is_subm, record.ksize, record.dilation) == (layer.subm, [3, 3], [1, 1])
    assert record.indices is x.indices and record.out_indices is y.indices and not x.indice_dict
    total, weight = torch.zeros_like(y.features), layer.weight.flatten(1, 2)
    pairs = record.indice_pairs.long()
    for tap, count in enumerate(record.indice_pair_num.tolist()):
        reads, writes = pairs[:, tap, :count]
        total[writes] += x.features[reads] @ weight[:, tap].T
        assert (pairs[:, tap, count:] == -1).all()
    assert_near(total, y.features)


def test_members_pass_through_layers(device):
    x = draw(device, force_algo=spconv.ConvAlgo.Native)
    x._features, x.int8_scale = x.features.relu(), 3
    y = spconv.SparseSequential(spconv.SparseMaxPool2d(1), spconv.RemoveGrid())(x)
    assert torch.equal(y.dense(), x.dense()) and x.features.min() == 0
    assert (y.force_algo, y.int8_scale, y.is_quantized) == (spconv.ConvAlgo.Native, 3, False)
    assert (y.benchmark_record, y.thrust_allocator, y._timer) == ({}, None, None)


def test_layers_record_their_most_voxels(device):
    counting = spconv.SparseConv2d(4, 4, 2, 2, 0, 1, 1, True, None, None, None, True)
    counting.load_state_dict(spconv.SparseConv2d(4, 4, 2, 2).state_dict())
    for layer in (counting, spconv.SparseMaxPool2d(2, record_voxel_count=True)):
        layer = pickle.loads(pickle.dumps(layer)).to(device)
        counts = [len(layer(draw(device, rows)).indices) for rows in (3, None, 5)]
        assert layer.get_max_num_voxels().tolist() == [counts[1]] and counts[1] > 5


def test_a_submanifold_pool_keeps_its_rows(device):
    x = draw(device)
    y = spconv.pool.SparseMaxPool(2, 3, subm=True)(x)
    assert torch.equal(
        y.features.cpu(), at_sites(F.max_pool2d(x.dense().cpu().relu(), 3, 1, 1), x.indices)
    )


def test_a_batch_norm_takes_one_site_by_its_running_statistics(device):
    x = draw(device, 1)
    for norm in (
        nn.BatchNorm1d(4, eps=3),
        spconv.SparseBatchNorm(4, eps=3),
        nn.Sequential(nn.BatchNorm1d(4, eps=3, track_running_stats=False)),
    ):
        assert_near(spconv.SparseSequential(norm).to(device)(x).features, x.features / 2)
        assert norm.training and not any(v.any() for k, v in norm.named_buffers() if "mean" in k)


def test_without_sites_every_parameter_still_gets_a_gradient(device):
    """DDP waits for each."""
    network = spconv.SparseSequential(
        nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), spconv.SubMConv2d(6, 2, 3)
    ).to(device)
    network(draw(device, 0)).features.sum().backward()
    assert all(not parameter.grad.any() for parameter in network.parameters())
    assert network[1].running_var.tolist() == [1] * 6


def test_voxels_pass_their_gradient_to_the_points_that_they_kept(device):
    points = torch.tensor([[0.5, 1], [7.0, 2], [0.25, 3], [0.75, 4], [2.5, 5]], device=device)
    voxelise = spconv.utils.PointToVoxel([1], [0, 4], 2, 9, 2, device)
    voxels = voxelise(points.requires_grad_())[0]
    assert torch.equal(voxels, voxelise(points.detach())[0])
    voxels.square().sum().backward()
    assert points.grad[:, 1].tolist() == [2, 0, 6, 0, 10]
