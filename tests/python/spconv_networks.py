"""Networks written for spconv, built from whichever module is given in its place."""

from torch_support import torch

nn = torch.nn


def normed(spconv, layer):
    return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels, eps=1e-3), nn.ReLU())


def second(spconv):
    """In the manner of SECOND's middle extractor."""

    def same(inputs, outputs, key):
        return normed(spconv, spconv.SubMConv3d(inputs, outputs, 3, bias=False, indice_key=key))

    def down(inputs, outputs, *window):
        return normed(spconv, spconv.SparseConv3d(inputs, outputs, *window, bias=False))

    return spconv.SparseSequential(
        *(same(4, 16, "a"), same(16, 16, "a")),
        *(down(16, 32, 3, 2, 1), same(32, 32, "b"), same(32, 32, "b")),
        *(down(32, 64, 3, 2, (0, 1, 1)), same(64, 64, "c")),
        down(64, 128, (3, 1, 1), (2, 1, 1)),
    )


def unet(spconv, widths=(8, 16, 24)):
    class Level(spconv.SparseModule):
        def __init__(self, width, *deeper):
            super().__init__()
            key, inner = f"down{width}", deeper[0] if deeper else None
            self.conv = normed(spconv, spconv.SubMConv3d(width, width, 3, bias=False))
            self.inner = None
            if inner:
                # Windows that tile the field, and then windows that overlap.
                kernel, padding = (2, 0) if len(deeper) > 1 else (3, 1)
                down = spconv.SparseConv3d(
                    width, inner, kernel, 2, padding, bias=False, indice_key=key
                )
                up = spconv.SparseInverseConv3d(inner, width, kernel, key, bias=False)
                self.inner = spconv.SparseSequential(
                    normed(spconv, down), Level(*deeper), normed(spconv, up)
                )
                self.merge = spconv.SubMConv3d(2 * width, width, 1, bias=False)

        def forward(self, x):
            x = x.replace_feature(self.conv(x).features + x.features)
            if self.inner is None:
                return x
            return self.merge(x.replace_feature(torch.cat([x.features, self.inner(x).features], 1)))

    stem = spconv.SubMConv3d(4, widths[0], 5, padding=1)
    return spconv.SparseSequential(stem, Level(*widths), spconv.SubMConv3d(widths[0], 5, 1))


def smoothed(network):
    """Where two sums round to either side of 0, a ReLU's gradient differs by far more than they."""
    for module in network.modules():
        if isinstance(module, nn.ReLU):
            module.forward = nn.functional.softplus
    return network


def results(spconv, network, features, indices, shape):
    """The sites, the dense output and every gradient, for a loss that no order of rows changes."""
    device = next(network.parameters(), features).device
    features = features.to(device, copy=True).requires_grad_()
    y = network(spconv.SparseConvTensor(features, indices.to(device), shape, 2))
    dense = y.dense()
    direction = torch.arange(dense.numel(), dtype=torch.float64).sin().float().view_as(dense)
    leaves = {"input": features, **dict(network.named_parameters())}
    gradients = torch.autograd.grad(dense, list(leaves.values()), direction.to(device))
    tensors = {"output": dense.detach(), **dict(zip(leaves, gradients))}
    return y.indices.tolist(), {**tensors, **dict(network.named_buffers())}
