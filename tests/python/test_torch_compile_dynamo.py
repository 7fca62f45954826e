"""A compiled module within `torch.compile(fullgraph=True)`."""

import copy

import pytest
from spconv_networks import unet
from test_torch_compile import Detector, assert_step, pair, scan
from torch_support import Function, random_sites, seeded, torch

import lacenet.spconv as spconv
import lacenet.torch as lace

__all__ = ["seeded"]
nn = torch.nn


def whole(module, graphs, then="eager"):
    if torch.__version__ < "2.11":
        pytest.skip("the operator needs PyTorch 2.11")

    def backend(graph, example):
        graphs.append([str(node.target) for node in graph.graph.nodes])
        return torch._dynamo.lookup_backend(then)(graph, example)

    torch.compiler.reset()
    return torch.compile(module, fullgraph=True, backend=backend)


def test_it_is_one_operator_for_any_sites_and_size(device):
    eager = Function(
        lambda self, given: self.head(self.body(spconv.SparseConvTensor(*given, 2)).features).sin(),
        body=unet(spconv, (4, 6)),
        head=nn.Linear(5, 2),
    ).to(device)
    inner, graphs = copy.deepcopy(eager), []
    inner.body = lace.compile(inner.body)
    compiled = whole(inner, graphs, "aot_eager")

    def check(x):
        assert_step(compiled, eager, x.features, lambda f: (f, x.indices, x.spatial_shape))

    for seed in range(3):
        check(scan(device, seed, (9 + seed, 8, 10)))
    assert len(graphs) == 2
    assert [sum("lacenet" in name for name in graph) for graph in graphs] == [1, 1]
    compiled.eval(), eager.eval()
    with torch.no_grad():
        check(scan(device))


def test_without_fullgraph_it_runs_between_two_graphs(device):
    compiled, eager = pair(Detector(), device)
    torch.compiler.reset()
    x = scan(device)
    outer = torch.compile(compiled, backend="eager")
    assert_step(outer, eager, x.features, lambda f: {"points": f, "indices": x.indices})


def test_dicts_and_sparse_tensors_come_out(device):
    compiled, eager = pair(Detector(), device)
    x = scan(device)
    found = assert_step(
        whole(compiled, []), eager, x.features, lambda f: {"points": f, "indices": x.indices}
    )
    assert found["levels"]["coarse"].spatial_shape == [8, 6, 6]


def test_our_own_sparse_tensors_go_from_one_operator_to_the_next(device):
    eager = nn.Sequential(lace.Conv(2, 3, 4, 2, 2), lace.Conv(2, 4, 2, 3, submanifold=True))
    compiled = whole(nn.Sequential(*map(lace.compile, copy.deepcopy(eager.to(device)))), [])
    for seed in range(3):
        coords = random_sites(2, (9, 9), 0.3, seed).to(device)
        features = torch.randn(len(coords), 3, device=device)
        assert_step(compiled, eager, features, lambda f, c=coords: lace.SparseTensor(f, c, size=9))
