"""Times what one eager layer costs the host, on four sites, where the arithmetic is nothing.

Usage: python bench/host_cost.py [--device cuda]
It prints the least CPU time of a forward call in microseconds, beside PyTorch's own layers.
"""

from __future__ import annotations

import argparse
import json
import time
from typing import Any

import torch
from torch import nn

import lacenet.spconv as spconv
import lacenet.torch as lace

CALLS, ROUNDS = 50, 100


def microseconds(layer: nn.Module, x: Any) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.thread_time()
        for _ in range(CALLS):
            layer(x)
        times.append(time.thread_time() - start)
    return round(1e6 * min(times) / CALLS, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", type=torch.device)
    device = parser.parse_args().device
    torch.set_num_threads(1)
    coords = torch.tensor([[0, 0, 0, z] for z in range(4)], dtype=torch.int32, device=device)
    features = torch.randn(4, 4, device=device)
    x = lace.SparseTensor(features, coords)
    in_order, unsorted = (
        spconv.SparseConvTensor(features, indices, [8, 8, 8], 1)
        for indices in (coords, coords.flip(0))
    )
    submanifold = spconv.SubMConv3d(4, 4, 3, bias=False)
    report = {}
    for name, layer, given in (
        ("dense linear", nn.Linear(4, 4), features),
        ("dense batch norm", nn.BatchNorm1d(4), features),
        ("convolution", lace.Conv(3, 4, 4, 3, submanifold=True, bias=False), x),
        ("batch norm", nn.BatchNorm1d(4), x),
        ("stand-in, submanifold", submanifold, in_order),
        ("stand-in, submanifold, unsorted", submanifold, unsorted),
        ("stand-in, strided", spconv.SparseConv3d(4, 4, 2, 2, bias=False), in_order),
    ):
        training = microseconds(layer.to(device).train(), given)
        with torch.no_grad():
            report[name] = {"training": training, "inference": microseconds(layer.eval(), given)}
    print(json.dumps(report))


if __name__ == "__main__":
    main()
