"""Rows go by their sites, whatever a program did to them, and never by their positions."""

import copy
import pickle

import pytest
from torch_support import assert_near, at_sites, gpu, random_sites, seeded, torch

import lacenet
import lacenet.spconv as spconv
import lacenet.torch as lace
from lacenet.spconv import _sites
from lacenet.spconv.functional import sparse_add

__all__ = ["gpu", "seeded"]
F = torch.nn.functional
SHAPE = [9, 11]


def draw(device, seed=0, shape=SHAPE, channels=3):
    indices = random_sites(2, shape, 0.3, seed).to(device)
    features = torch.randn(len(indices), channels, device=device, requires_grad=True)
    return spconv.SparseConvTensor(features, indices, shape, 2)


def shuffled(x):
    return x.select_by_index(torch.randperm(len(x.features)))


def repeated(x):
    """The same field, with some sites in two rows."""
    y = x.shadow_copy()
    y.indices = torch.cat([x.indices, x.indices[:4]])
    y._features = torch.cat([x.features[:4] + 1, x.features[4:], x.features[:4] - 1])
    return y


def flipped_in_place(x):
    x.indices.copy_(x.indices.flip(0))
    return x.replace_feature(x.features.flip(0))


def detached(x):
    return x.replace_feature(x.features.detach())


CHANGES = {
    "none": lambda x: x,
    "shuffled": shuffled,
    "flipped in place": flipped_in_place,
    "pruned": lambda x: x.select_by_index(x.features[:, 0] > 0),
    "emptied": lambda x: x.select_by_index(torch.arange(0)),
    "repeated": repeated,
    "grown": lambda x: sparse_add(draw(x.features.device, 5, x.spatial_shape, 4), x),
    "pickled": lambda x: pickle.loads(pickle.dumps(detached(x))),
    "copied": lambda x: copy.deepcopy(detached(x)),
}


def dense_weight(layer):
    return layer.weight.cpu().double().movedim(-1, 1)


@pytest.mark.parametrize("change", CHANGES)
def test_an_inverse_layer_is_the_dense_transpose_on_the_earlier_rows(device, change):
    x = repeated(draw(device))
    down = spconv.SparseConv2d(3, 4, 3, 2, 1, indice_key="down").to(device)
    up = spconv.SparseInverseConv2d(4, 2, 3, "down", bias=False).to(device)
    coarse = CHANGES[change](down(x))
    coarse.features = coarse.features.detach().requires_grad_()
    y, field = up(coarse), coarse.dense().cpu().double()
    expected = F.conv_transpose2d(field, dense_weight(up).transpose(0, 1), stride=2, padding=1)
    expected = at_sites(expected, x.indices)
    assert torch.equal(y.indices, x.indices) and y.spatial_shape == SHAPE
    assert_near(y.features, expected)
    if change != "emptied":
        leaves = [coarse.features, up.weight]
        found, wanted = (torch.autograd.grad(z.sin().sum(), leaves) for z in (y.features, expected))
        for a, b in zip(found, wanted):
            assert_near(a, b)


@pytest.mark.parametrize("change", ["none", "shuffled", "pruned", "pickled"])
@pytest.mark.parametrize(("dilation", "extra"), [(1, 0), (3, 0), (1, 1)])
def test_the_inverse_of_a_transposed_layer(device, change, dilation, extra):
    x, window = draw(device), {"stride": 2, "padding": 1, "dilation": dilation}
    up = spconv.SparseConvTranspose2d(3, 4, 3, **window, output_padding=extra, indice_key="up")
    back = spconv.SparseInverseConv2d(4, 2, 3, "up", bias=False).to(device)
    fine = CHANGES[change](up.to(device)(x))
    field = F.pad(fine.dense().cpu().double(), (0, 8, 0, 8))
    assert_near(
        back(fine).features, at_sites(F.conv2d(field, dense_weight(back), **window), x.indices)
    )


@pytest.mark.parametrize("background", ["zero", "ground"])
def test_a_transposed_layer_returns_from_any_sites(device, background):
    def native(x):
        return lace.SparseTensor(x.features, x.indices, size=x.spatial_shape, background=background)

    skip, coarse = native(draw(device)), native(draw(device, 1, [4, 5])) + 0.5
    up = lace.ConvTranspose(2, 3, 2, 3, 2, bias=False).to(device)
    expected = F.conv_transpose2d(coarse.dense().cpu(), up.weight.cpu(), stride=2)
    assert_near(up(coarse, to=skip).features[: len(skip.coords)], at_sites(expected, skip.coords))

    other = native(draw(device, 2)) + 2
    assert_near((skip + other).dense(), skip.dense() + other.dense())
    assert_near((skip - other).dense(), skip.dense() - other.dense())
    assert_near(torch.add(skip, other, alpha=3).dense(), skip.dense() + 3 * other.dense())


def test_sums_and_joins_are_those_of_the_fields(device):
    x = draw(device)
    adders = [spconv.AddTable(), spconv.tables.AddTableMisaligned(), lambda both: both[0] + both[1]]
    same = x.replace_feature(x.features.sin())
    for other in (shuffled(same), repeated(same), draw(device, 1), x.select_by_index([3])):
        for add in adders:
            total = add([x, other])
            assert_near(total.dense(), x.dense() + other.dense())
            (gradient,) = torch.autograd.grad(add([x, detached(other)]).dense().sum(), x.features)
            assert_near(gradient, torch.ones_like(gradient))
    assert torch.equal((x + shuffled(same)).indices, x.indices)
    assert len(sparse_add(repeated(x), same).indices) == len(x.indices)
    joined = spconv.JoinTable()([x, shuffled(same)])
    assert torch.equal(joined.features, torch.cat([x.features, same.features], dim=1))
    with pytest.raises(lacenet.ArgumentError, match="same sites"):
        spconv.JoinTable()([x, x.select_by_index(slice(1, None))])
    with pytest.raises(lacenet.ArgumentError, match="same spatial_shape"):
        x + draw(device, 1, [9, 12])


def test_dense_averages_repeated_rows(device):
    x = draw(device)
    assert_near(repeated(x).dense(), x.dense())


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ([0, -1, 2], "row 1 "),
        ([2, 0, 0], "row 1 "),
        ([0, 9, 0], "row 1 "),
        ([0, 0.5, 1], "integers"),
    ],
)
def test_bad_indices_are_refused_wherever_they_are_used(device, row, words):
    indices = torch.tensor([[0, 0, 0], row], device=device)
    indices = indices if indices.is_floating_point() else indices.int()
    x = spconv.SparseConvTensor(torch.ones(2, 3, device=device), indices, SHAPE, 2)
    for use in (
        spconv.ToDense(),
        spconv.SubMConv2d(3, 3, 3).to(device),
        spconv.SparseConvTranspose2d(3, 3, 2, 2, output_padding=1).to(device),
        spconv.SparseGlobalMaxPool(),
        lambda x: draw(device) + x,
    ):
        with pytest.raises(lacenet.Error, match=words):
            use(x)


@pytest.fixture(params=["as on this device", "as on a GPU"])
def watched(request, monkeypatch):
    if request.param == "as on a GPU":
        monkeypatch.setattr(_sites, "_is_sealed", lambda _: True)


def through_data(x):
    x.indices.data[:, 1:] *= 2


def through_dlpack(x):
    torch.from_dlpack(x.indices)[:, 1:] *= 2


def by_other_memory(x):
    x.indices.data = 2 * x.indices


def unseen_by_a_view(x):
    """Another view of the same memory is checked first."""
    view = spconv.SparseConvTensor(x.features[:2], x.indices[:2], [9], 1)
    through_data(x)
    view.dense()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("write", [through_data, through_dlpack, by_other_memory, unseen_by_a_view])
def test_writes_that_pytorch_does_not_count_are_noticed(device, watched, mode, write):
    layer = spconv.SubMConv1d(1, 1, 3, bias=False).to(device)
    torch.nn.init.ones_(layer.weight)
    with mode():
        indices = torch.tensor([[0, 2], [0, 0], [0, 1]], dtype=torch.int32, device=device)
        x = spconv.SparseConvTensor(torch.ones(3, 1, device=device), indices, [9], 1)
        assert layer(x).features.flatten().tolist() == [2, 2, 3]
        write(x)
        assert layer(x).features.flatten().tolist() == [1, 1, 1]


def test_a_seal_moves_nothing_and_outlasts_reading(device):
    indices = draw(device).indices
    address, seal = indices.data_ptr(), _sites.Seal(indices)
    indices[:, 0].max(), indices.long(), indices.tolist()
    assert seal.holds(indices)
    assert indices.data_ptr() == address and not seal.holds(indices)


def test_layers_on_known_sites_do_not_wait_for_the_gpu(gpu):
    x, layer = draw(gpu), spconv.SubMConv2d(3, 3, 3, indice_key="same").to(gpu)
    layer(x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        y = layer(layer(x) + x) + x
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert y.indices is x.indices


def test_sites_first_met_in_inference_mode_serve_training(device, watched):
    x, layer = repeated(draw(device)), spconv.SubMConv2d(3, 3, 3).to(device)
    fresh = x.select_by_index(torch.arange(len(x.features)))
    with torch.inference_mode():
        layer(x)
    found, expected = (
        torch.autograd.grad(layer(y).features.square().sum(), x.features)[0] for y in (x, fresh)
    )
    assert torch.equal(found, expected)


def test_grids_go_with_their_indices(device, watched):
    before = set(_sites._known)
    y = spconv.SparseMaxPool2d(2, indice_key="pool")(draw(device))
    assert len(set(_sites._known) - before) == 2
    del y
    assert set(_sites._known) <= before


def test_a_tensor_that_is_kept_gains_no_sites_from_its_sums(device):
    def tensor(*places):
        indices = torch.tensor([[0, place] for place in places], dtype=torch.int32, device=device)
        return spconv.SparseConvTensor(torch.ones(len(places), 1, device=device), indices, [9], 1)

    kept = tensor(1, 5)
    lineage = kept.to_lacenet()._grid.lineage
    assert (kept + tensor(2)).to_lacenet()._grid.lineage is not lineage
    left, right = (spconv.SparseConv1d(1, 1, 3, 1, 2, 2), spconv.SparseConv1d(1, 1, 3, 1, 1))
    first, second = (left.to(device)(kept) + right.to(device)(kept) for _ in range(2))
    assert first.indices[:, 1].tolist() == list(range(8))
    assert first.to_lacenet()._grid is second.to_lacenet()._grid
