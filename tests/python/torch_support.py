"""For the tests of lacenet.torch and lacenet.spconv. Importing it skips them without PyTorch."""

import pytest

torch = pytest.importorskip("torch")
torch.set_num_threads(1)


class Function(torch.nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, *arguments, **options):
        return self.function(self, *arguments, **options)


def random_sites(samples, size, share, seed=0):
    """Distinct int32 coordinates, in no order."""
    generator = torch.Generator().manual_seed(seed)
    coords = (torch.rand(samples, *size, generator=generator) < share).nonzero().int()
    return coords[torch.randperm(len(coords), generator=generator)]


def at_sites(dense, coords):
    return dense.movedim(1, -1)[coords.cpu().long().unbind(1)]


def relative_error(found, expected):
    """As a share of the largest value expected."""
    found, expected = found.detach().cpu().double(), expected.detach().cpu().double()
    assert found.shape == expected.shape
    return float((found - expected).abs().max() / expected.abs().max().clamp(min=1e-30))


def assert_near(found, expected, tolerance=1e-5, name=""):
    assert relative_error(found, expected) <= tolerance, name


def assert_same_with_gradients(found, expected, leaves, tolerance=1e-5):
    assert_near(found, expected, tolerance)
    direction = torch.randn(expected.shape)
    ours, theirs = (torch.autograd.grad(y, leaves, direction.to(y)) for y in (found, expected))
    for index, (a, b) in enumerate(zip(ours, theirs)):
        assert_near(a, b, tolerance, f"the gradient of leaf {index}")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def gpu(device):
    if device != "cuda":
        pytest.skip("needs LACENET_DEVICE=cuda")
    return device
