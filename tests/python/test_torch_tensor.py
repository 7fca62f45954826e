"""The sparse tensor, faults known from other libraries, and fitting in with PyTorch."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from torch_support import assert_near, gpu, random_sites, seeded, torch

import lacenet
import lacenet.torch as lace

__all__ = ["gpu", "seeded"]
nn = torch.nn


def line(device, sites, values, **options):
    features = torch.tensor(values, dtype=torch.float32, device=device)[:, None].requires_grad_()
    return lace.SparseTensor(
        features, torch.tensor([[0, site] for site in sites]), **options
    ), features


def weighted(layer, device, *weights):
    layer.weight.data.copy_(torch.tensor(weights).view_as(layer.weight))
    return layer.to(device)


def base_layer(device):
    return weighted(lace.Conv(1, 1, 1, 3, submanifold=True, bias=False), device, 1, 10, 100)


def column(tensor):
    return tensor.flatten().tolist()


def small_network(device):
    layers = [lace.Conv(3, 8, 32, 3, submanifold=True), nn.BatchNorm1d(32), nn.Tanh()]
    return nn.Sequential(*layers, lace.Conv(3, 32, 16, 2, 2), lace.AvgPool(3, 2)).to(device)


def small_input(device, size=(16, 16, 16)):
    coords = random_sites(2, size, 0.2).to(device)
    return torch.randn(len(coords), 8, device=device), coords


def output_and_gradient(network, features, coords):
    y = network(lace.SparseTensor(features, coords)).features
    return y, torch.autograd.grad(y.float().square().sum(), network[0].weight)[0]


def test_rows_are_sorted_and_given_back_in_their_order(device):
    y = base_layer(device)(line(device, [2, 0, 1], [3, 1, 2])[0])
    assert (column(y.features), column(y.rows())) == ([210, 321, 32], [32, 210, 321])
    assert y.coords.tolist() == [[0, 0], [0, 1], [0, 2]]


def test_repeated_rows_are_averaged(device):
    x, features = line(device, [0, 1, 0], [1, 4, 2])
    layer = weighted(lace.Conv(1, 1, 1, 3, submanifold=True, bias=False), device, 1, 1, 1)
    rows = layer(x).rows()
    rows.sum().backward()
    assert (column(rows), column(features.grad)) == ([5.5] * 3, [1.5, 3, 1.5])


def test_negative_coordinates_round_down_without_a_size(device):
    layer = weighted(lace.Conv(1, 1, 1, 2, 2, bias=False), device, 1, 10)
    y = layer(line(device, [-2, -1, 0, 1], [1, 2, 3, 4])[0])
    assert (y.coords.tolist(), column(y.features)) == ([[0, -1], [0, 0]], [21, 43])


def test_a_huge_field(device):
    coords = torch.tensor([[31, 65535, 65535]])
    x = lace.SparseTensor(torch.ones(1, 1, device=device), coords, size=65536)
    assert lace.MaxPool(2, 2)(x).coords.tolist() == [[31, 32767, 32767]]


def test_no_sites_give_no_rows_and_zero_gradients(device):
    network = small_network(device)
    features = torch.zeros(0, 8, device=device, requires_grad=True)
    y = network(lace.SparseTensor(features, torch.zeros(0, 4, dtype=torch.int32), samples=2))
    pooled = lace.GlobalPool("max")(y)
    pooled.sum().backward()
    assert y.features.shape == (0, 16) and pooled.tolist() == [[0] * 16] * 2
    assert all(not parameter.grad.any() for parameter in network.parameters())


def test_batch_norm_on_one_site_keeps_to_its_running_figures(device):
    norm = nn.BatchNorm1d(1, eps=3).to(device)
    assert column(norm(line(device, [0], [5])[0]).features) == pytest.approx([2.5])
    assert (norm.running_mean.item(), norm.running_var.item()) == (0, 1)


def test_half_precision_features_with_float32_weights(device):
    x = line(device, [0, 1, 2], [1, 2, 3])[0].to(torch.float16)
    y = base_layer(device).eval()(x).features
    assert (y.dtype, column(y)) == (torch.float16, [210, 321, 32])

    coords = torch.stack([torch.zeros(100_000), 2 * torch.arange(100_000)], dim=1).int()
    layer, ones = base_layer(device), torch.ones(100_000, 1, dtype=torch.float16, device=device)
    layer(lace.SparseTensor(ones, coords)).features.backward(ones)
    assert column(layer.weight.grad) == [0, 100_000, 0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(device, dtype):
    network, given = small_network(device), small_input(device)
    exact = output_and_gradient(network, *given)
    with torch.autocast(device, dtype):
        y, gradient = output_and_gradient(network, *given)
    assert (y.dtype, gradient.dtype) == (dtype, torch.float32)
    assert_near(y, exact[0], 0.03)
    assert_near(gradient, exact[1], 0.03)


def test_sorted_features_are_not_copied(device):
    coords = torch.tensor([[0, 1], [0, 5], [1, 0]])
    features = torch.randn(3, 4, device=device, requires_grad=True)
    y = lace.Conv(1, 4, 4, 3, submanifold=True).to(device)(lace.SparseTensor(features, coords))
    assert y.features.grad_fn.saved_tensors[0].data_ptr() == features.data_ptr()


def test_strided_and_unaligned_features(device):
    x, wide = (
        line(device, [0, 1, 2], [0, 0, 0])[0],
        torch.tensor([[9.0, 1], [2, 2], [3, 3]], device=device),
    )
    for view in (wide[:, 1:], torch.arange(4.0, device=device)[1:, None]):
        assert column(base_layer(device)(x.replace(view)).features) == [210, 321, 32]


def test_results_repeat_across_threads_and_under_checkpointing(device):
    from torch.utils.checkpoint import checkpoint

    network, (features, coords) = small_network(device).eval(), small_input(device)
    features, coords = torch.cat([features, -features[:50] / 3]), torch.cat([coords, coords[:50]])
    first = output_and_gradient(network, features, coords)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(output_and_gradient, network, features, coords) for _ in range(4)]
    assert all(all(map(torch.equal, first, run.result())) for run in runs)

    x = lace.SparseTensor(features, coords)
    y = checkpoint(lambda f: network(x.replace(f)).features, x.features, use_reentrant=False)
    assert torch.equal(torch.autograd.grad(y.square().sum(), network[0].weight)[0], first[1])


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_torch_compile_steps_around_the_layers(device):
    network, given = small_network(device), small_input(device)
    compiled = torch.compile(
        lambda *both: network(lace.SparseTensor(*both)).features, backend="eager"
    )
    assert torch.equal(compiled(*given), output_and_gradient(network, *given)[0])


def test_copies_pickles_and_moves(device):
    x = line("cpu", [2, 0, 1, 0], [3, 1, 2, 1], size=4, samples=2)[0]
    x = x.replace(x.features.detach())
    for other in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        y = copy.deepcopy(base_layer(device))(other.to(device))
        assert (column(y.rows()), y.size, y.samples) == ([32, 210, 321, 210], (4,), 2)


def test_per_site_applies_any_module(device):
    x = line(device, [0, 1, 2], [1, 2, 3])[0]
    assert column(lace.PerSite(nn.Threshold(1.5, -1))(x).features) == [-1, 2, 3]
    with pytest.raises(TypeError, match="threshold does not take a SparseTensor"):
        nn.Threshold(1.5, -1)(x)


def test_mistakes_are_named(device):
    x, ones = line(device, [0, 1, 4], [1, 2, 3], size=6)[0], torch.ones(6, 1, device=device)
    coords = torch.tensor([[0, 0], [0, 1], [2, -3], [0, 3], [0, 4], [0, 2**40]])
    coarse, other = lace.MaxPool(1, 2)(x), line(device, [0, 1, 5], [1, 2, 3], size=6)[0]
    for words, mistake in {
        r"\[5, channels\].*\[6, 1\]": lambda: lace.SparseTensor(ones, coords[:5]),
        r"row 2 .*\[2, -3\].*from 0 to 8": lambda: lace.SparseTensor(ones, coords, size=9),
        "row 2 .*samples run from 0 to 1": lambda: lace.SparseTensor(ones, coords, samples=2),
        "row 5 ": lambda: lace.SparseTensor(ones, coords),
        "cannot have 4294967299 samples": lambda: lace.SparseTensor(
            ones, coords, samples=2**32 + 3
        ),
        "min_active must be from 1 to 3": lambda: lace.Conv(1, 1, 1, 3, min_active=0),
        "must be integers": lambda: lace.SparseTensor(ones, coords.float()),
        "needs a size": lambda: lace.SparseTensor(ones, coords, background="ground"),
        "not torch.int32": lambda: base_layer(device)(x.to(torch.int32)),
        "takes 2 channels, not 1": lambda: lace.Conv(1, 2, 2, 3).to(device)(x),
        "2-D layer": lambda: lace.Conv(2, 1, 1, 3).to(device)(x),
        "7 wide, but its input is only 6": lambda: lace.MaxPool(1, 7)(x),
        "batch norm of 2 channels": lambda: nn.BatchNorm1d(2).to(device)(x),
        "not on the same sites": lambda: x * other,
        "does not lead": lambda: lace.ConvTranspose(1, 1, 1, 3, 3).to(device)(coarse, to=other),
        "the stride must be": lambda: lace.Conv(2, 1, 1, 3, stride=(1, 0)),
    }.items():
        with pytest.raises(lacenet.Error, match=words):
            mistake()


def test_work_goes_on_the_current_stream(gpu):
    network, (features, coords) = small_network(gpu), small_input(gpu)
    expected = output_and_gradient(network, features, coords)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        x = lace.SparseTensor(features, coords)
        network(x)
        # The maps are built, so only the stream's order keeps the layers behind this late write.
        late = torch.zeros_like(x.features)
        torch.cuda.synchronize()
        torch.cuda._sleep(100_000_000)
        y = network(x.replace(late.copy_(x.features))).features
        gradient = torch.autograd.grad(y.square().sum(), network[0].weight)[0]
    torch.cuda.synchronize()
    assert torch.equal(y, expected[0]) and torch.equal(gradient, expected[1])
    assert torch.equal(network(x).features, expected[0])


def test_memory_is_pytorchs_and_comes_back(gpu):
    network, given = small_network(gpu), small_input(gpu, (64, 64, 64))
    for _ in range(3):
        output_and_gradient(network, *given)
    gc.collect()
    gc.disable()
    try:
        before = torch.cuda.memory_allocated()
        for _ in range(20):
            output_and_gradient(network, *given)
        assert torch.cuda.memory_allocated() == before
    finally:
        gc.enable()
    x = lace.SparseTensor(*given)
    without_maps = torch.cuda.memory_allocated()
    network(x)
    assert torch.cuda.memory_allocated() > without_maps + 4 * len(x.features)


def test_running_out_of_memory_is_pytorchs_error(gpu):
    x = lace.SparseTensor(*small_input(gpu, (128, 128, 128)))
    layer = lace.ConvTranspose(3, 8, 8, 3, 3).to(gpu)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(torch.cuda.OutOfMemoryError):
            layer(x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(layer(x).features) == 27 * len(x.features)
