"""Trains a small U-Net to tell poles from walls, and exports it for label_sites.c.

Usage: python pytorch_unet.py MODEL_FILE [DEVICE]
"""

import sys

import torch
from torch import Tensor, nn

import lacenet.torch as lace


def block(inputs: int, outputs: int) -> nn.Module:
    conv = lace.Conv(3, inputs, outputs, 3, submanifold=True, bias=False)
    return nn.Sequential(conv, nn.BatchNorm1d(outputs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = block(1, 8)
        self.coarse = nn.Sequential(lace.Conv(3, 8, 16, 2, stride=2), block(16, 16))
        self.up = lace.ConvTranspose(3, 16, 8, 2, stride=2)
        self.head = nn.Sequential(block(16, 8), nn.Linear(8, 2))

    def forward(self, x: lace.SparseTensor) -> lace.SparseTensor:
        skip = self.fine(x)
        raised = self.up(self.coarse(skip), to=skip)
        scores: lace.SparseTensor = self.head(torch.cat([raised, skip], dim=1))
        return scores


def scenes(samples: int, device: str) -> tuple[lace.SparseTensor, Tensor]:
    """In each sample a wall (class 0) and a few poles (class 1), and a label for each row."""
    rows = []
    for sample in range(samples):
        x, y = torch.randint(-20, 20, (2,)).tolist()
        rows += [(sample, x + along, y, z, 0) for along in range(6) for z in range(8)]
        for x, y in torch.randint(-20, 20, (4, 2)).tolist():
            rows += [(sample, x, y, z, 1) for z in range(8)]
    table = torch.tensor(rows, device=device)
    return lace.SparseTensor(torch.ones(len(rows), 1, device=device), table[:, :4]), table[:, 4]


def main(path: str, device: str = "cpu") -> None:
    torch.manual_seed(0)
    network = UNet().to(device)
    optimiser = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9)
    for _ in range(60):
        x, labels = scenes(4, device)
        loss = nn.functional.cross_entropy(network(x).rows(), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    print(f"last loss {loss.item():.4f}")
    lace.export(network, x, classes=["wall", "pole"]).save(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
