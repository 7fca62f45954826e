"""Exported models against the modules that they came from, on inputs other than the example."""

import os
import runpy
import subprocess
from pathlib import Path

import pytest
from spconv_networks import second, unet
from torch_support import assert_near, random_sites, seeded, torch

import lacenet
import lacenet.spconv as spconv
import lacenet.torch as lace

__all__ = ["seeded"]
nn, F = torch.nn, torch.nn.functional
ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = runpy.run_path(str(ROOT / "examples" / "pytorch_unet.py"))


class Function(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x):
        return self.function(self, x)


def draw(device, size, channels, seed):
    coords = random_sites(2, size, 0.1, seed)
    return torch.randn(len(coords), channels, device=device), coords.to(device)


def assert_exports(module, make, size, channels, device, tmp_path):
    """Gives the exported network."""
    module.to(device)(make(*draw(device, size, channels, 0)))  # Moves the running figures.
    lace.export(module, make(*draw(device, size, channels, 1))).save(tmp_path / "model")
    assert all(part.training for part in module.modules())
    model = lacenet.Model.load(tmp_path / "model")
    features, coords = draw(device, size, channels, 2)
    batch = lacenet.Batch(features.cpu().numpy(), coords.cpu().numpy())
    session, expected = (
        lacenet.Session(model, device=device, threads=1),
        module.eval()(make(features, coords)),
    )
    if isinstance(expected, torch.Tensor):
        assert_near(torch.from_numpy(session.predict(batch)), expected)
    else:
        expected = expected.to_lacenet() if hasattr(expected, "to_lacenet") else expected
        found = session.features(batch, model.network["layers"][-1]["name"])
        assert found.coords.tolist() == expected.coords.tolist()
        assert_near(torch.from_numpy(found.features), expected.features[: len(found.coords)])
    return model.network


@pytest.mark.parametrize("options", [{}, {"size": (9, 10, 11), "background": "ground"}])
def test_a_unet_with_its_skip(device, tmp_path, options):
    module = Function(lambda self, x: self.unet(x).rows(), unet=EXAMPLE["UNet"]())
    network = assert_exports(
        module,
        lambda *given: lace.SparseTensor(*given, **options),
        (9, 10, 11),
        1,
        device,
        tmp_path,
    )
    layers = {layer["name"]: layer for layer in network["layers"]}
    assert layers["unet.concat"]["inputs"] == ["unet.up", "unet.fine.2"]


@pytest.mark.parametrize("ending", [lace.Flatten(), lace.GlobalPool("max")])
def test_a_classifier_on_a_simplex_lattice(device, tmp_path, ending):
    module = nn.Sequential(
        *(
            lace.Conv(2, 2, 6, 3, simplex=True),
            nn.LeakyReLU(0.333),
            lace.MaxPool(2, 3, 2, simplex=True),
        ),
        *(lace.Conv(2, 6, 4, 2, groups=2, simplex=True), nn.PReLU(), nn.Dropout(), nn.Softsign()),
        *(
            ending,
            nn.LazyLinear(5),
            nn.BatchNorm1d(5, affine=False),
            nn.LeakyReLU(0.2),
            nn.Softmax(dim=1),
        ),
    )
    options = {"size": 13, "background": "ground"}
    assert_exports(
        module, lambda *given: lace.SparseTensor(*given, **options), (13, 13), 2, device, tmp_path
    )


def test_shared_layers_work_in_place_and_side_branches(device, tmp_path):
    def forward(self, x):
        x.features.sin().mean()
        features = self.conv(torch.tanh(self.conv(x))).features
        features += x.features
        return self.up(lace.AvgPool(2, 2)(x.replace(features.relu_()) + x))

    module = Function(
        forward,
        conv=lace.Conv(2, 3, 3, 3, dilation=2, submanifold=True),
        up=lace.ConvTranspose(2, 3, 2, 2, 2),
    )
    assert_exports(module, lace.SparseTensor, (8, 8), 3, device, tmp_path)


@pytest.mark.parametrize("build", [second, unet])
def test_networks_written_for_spconv(device, tmp_path, build):
    shape = (17, 12, 13)
    assert_exports(
        build(spconv),
        lambda *given: spconv.SparseConvTensor(*given, shape, 2),
        shape,
        4,
        device,
        tmp_path,
    )


def test_what_cannot_be_exported_is_named():
    def through_a_view(_, x):
        y = torch.tanh(x)
        y.features[:, 0].zero_()
        return y

    x = lace.SparseTensor(*draw("cpu", (8, 8), 2, 0))
    for words, module in {
        'gelu, used in "1"': nn.Sequential(nn.ReLU(), nn.GELU(), nn.ReLU()),
        "add of a constant": Function(lambda _, x: x + 1),
        "add with these arguments": Function(lambda _, x: torch.add(x, x, alpha=2)),
        "softmax along dimension 0": nn.Softmax(dim=0),
        "without running figures": nn.BatchNorm1d(2, track_running_stats=False),
        "square and simplex": nn.Sequential(lace.MaxPool(2, 2), lace.MaxPool(2, 2, simplex=True)),
        "and the module differ": Function(through_a_view),
        "it gave a tuple": Function(lambda _, x: (x, x)),
    }.items():
        with pytest.raises(lacenet.Error, match=words):
            lace.export(module, x)


def test_from_pytorch_to_a_short_c_program(device, tmp_path):
    EXAMPLE["main"](str(tmp_path / "model.safetensors"), device)
    program = Path(os.environ.get("LACENET_BUILD", ROOT / "build")) / "examples_label_sites"
    labels = subprocess.check_output([program, tmp_path / "model.safetensors"], text=True)
    assert labels.split() == ["wall"] * 40 + ["pole"] * 8
    assert len((ROOT / "examples" / "label_sites.c").read_text().splitlines()) <= 30
