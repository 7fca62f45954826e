"""DistributedDataParallel on two gloo ranks, against one process with both their samples."""

import os
import subprocess
import sys
from datetime import timedelta

from torch_support import assert_near, random_sites, torch

import lacenet.torch as lace

nn = torch.nn


def train(device, ranks, wrap=lambda network: network):
    """Rank 1 has no sites in the second step, and must still take part in the exchange."""
    torch.manual_seed(0)
    layers = [lace.Conv(2, 2, 8, 3, submanifold=True), nn.Tanh(), lace.Conv(2, 8, 8, 2, 2)]
    if device == "cuda":  # PyTorch shares statistics only between GPUs.
        layers.insert(2, nn.SyncBatchNorm(8))
    network = nn.Sequential(*layers, lace.GlobalPool(), nn.Linear(8, 3)).to(device)
    wrapped = wrap(network)
    for step in range(10):
        coords = random_sites(2, (12, 12), 0.3, step)
        features, targets = torch.randn(len(coords), 2), torch.randn(2, 3)[ranks].to(device)
        mine = torch.isin(coords[:, 0], torch.tensor(ranks)) & ((coords[:, 0] == 0) | (step != 1))
        coords[:, 0] -= ranks[0]
        x = lace.SparseTensor(features[mine].to(device), coords[mine], samples=len(ranks))
        network.zero_grad()
        nn.functional.mse_loss(wrapped(x), targets).backward()
        for parameter in network.parameters():
            parameter.data -= 0.3 * parameter.grad
    return network.state_dict()


def run_rank(rank, folder, device):
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/store", timedelta(seconds=120), world_size=2, rank=rank
    )
    weights = train(device, [rank], nn.parallel.DistributedDataParallel)
    torch.save(weights, f"{folder}/{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_ranks_learn_as_one_process_does(device, tmp_path):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [sys.executable, __file__, tmp_path, device], env=environment, check=True, timeout=300
    )
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    for name, expected in train(device, [0, 1]).items():
        assert torch.equal(first[name], second[name])
        assert_near(first[name], expected, name=name)


if __name__ == "__main__":
    # Forking saves importing PyTorch twice more.
    torch.multiprocessing.start_processes(run_rank, tuple(sys.argv[1:]), 2, start_method="fork")
