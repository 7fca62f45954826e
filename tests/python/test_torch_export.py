"""Exported models against the modules that they came from, on inputs other than the example."""

import os
import runpy
import subprocess
from pathlib import Path

import pytest
from spconv_networks import second, unet
from torch_support import Function, assert_near, random_sites, seeded, torch

import lacenet
import lacenet.spconv as spconv
import lacenet.torch as lace

__all__ = ["seeded"]
nn, F = torch.nn, torch.nn.functional
ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = runpy.run_path(str(ROOT / "examples" / "pytorch_unet.py"))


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


def test_dicts_go_in_and_out(device):
    def batch(x):
        return {"points": x.features, "indices": x.indices}

    def forward(self, batch):
        x = spconv.SparseConvTensor(batch["points"], batch["indices"], (8, 8), 2)
        fine = self.same(x)
        return {"scores": fine.features.sigmoid(), "deep": [self.down(fine)]}

    same, down = spconv.SubMConv2d(2, 3, 3), spconv.SparseConv2d(3, 4, 2, 2)
    module = Function(forward, same=same, down=down).to(device)
    example, x = (spconv.SparseConvTensor(*draw(device, (8, 8), 2, i), (8, 8), 2) for i in (0, 1))
    session = lacenet.Session(lace.export(module, batch(example)), device="cpu", threads=1)
    found = session.run(lacenet.Batch(x.features.cpu().numpy(), x.indices.cpu().numpy()))
    expected = module(batch(x))
    assert_near(torch.from_numpy(found["scores"]), expected["scores"])
    assert_near(torch.from_numpy(found["deep.0"]), expected["deep"][0].features)
    assert found["deep.0.coords"].tolist() == expected["deep"][0].indices.tolist()

    def preparing(self, batch):
        return forward(self, {**batch, "points": batch["points"].sin()})

    with pytest.raises(lacenet.UnsupportedError, match="before the sparse tensor"):
        lace.export(Function(preparing, same=same, down=down), batch(example))


def test_what_cannot_be_exported_is_named():
    def writing(write):
        def forward(_, x):
            y = torch.tanh(x)
            write(y.features)
            return torch.abs(y)

        return Function(forward)

    def branching(_, x):
        return torch.tanh(x) if torch.equal(x.features, example) else torch.sigmoid(x)

    def moving(_, x):
        return lace.SparseTensor(x.features.tanh(), x.coords + torch.tensor([0, 1, 0]))

    broken = nn.Linear(2, 2)
    nn.init.constant_(broken.bias, torch.nan)
    x = lace.SparseTensor(*draw("cpu", (8, 8), 2, 0))
    example = x.features
    for words, module in {
        'mish, used in "1"': nn.Sequential(nn.ReLU(), nn.Mish(), nn.ReLU()),
        "approximate gelu": nn.GELU("tanh"),
        "a power other than 2": Function(lambda _, x: x.replace(x.features**3)),
        "other than by a range": Function(lambda _, x: x.replace(x.features[:, ::2])),
        "add with these arguments": Function(lambda _, x: torch.add(x, x, alpha=2)),
        "softmax along dimension 0": nn.Softmax(dim=0),
        "without running statistics": nn.BatchNorm1d(2, track_running_stats=False),
        "square and simplex": nn.Sequential(lace.MaxPool(2, 2), lace.MaxPool(2, 2, simplex=True)),
        "write through a view": writing(lambda features: features[:, 0].mul_(1.0001)),
        "a write through": writing(lambda features: features[:, 0].clamp_(max=5)),
        "through a view": writing(lambda features: features.data.mul_(1.0001)),
        "equal, which lets Python depend on the data": Function(branching),
        "changed coordinates": Function(moving),
        "not finite": broken,
        "nothing that is computed": Function(lambda _, x: (x, x)),
    }.items():
        with pytest.raises(lacenet.Error, match=words):
            lace.export(module, x)


def test_the_check_sees_past_nan_and_random_layers(device):
    class Lying(nn.Linear):
        """Computes with other weights than it is left with."""

        def forward(self, x):
            y = super().forward(x)
            self.weight.data *= 1.01
            return y

    features, coords = draw(device, (12, 12), 2, 0)
    features[0] = torch.nan
    x, pool = lace.SparseTensor(features, coords, size=12), lace.FractionalMaxPool(1.5)
    honest = nn.Sequential(nn.Linear(2, 2), pool, nn.Linear(2, 2), pool, lace.GlobalPool())
    assert len(lace.export(honest.to(device), x).network["layers"]) == 5
    for layers in ([Lying(2, 2), lace.GlobalPool()], [Lying(2, 2), pool], [pool, Lying(2, 2)]):
        with pytest.raises(lacenet.UnsupportedError, match="differ"):
            lace.export(nn.Sequential(*layers).to(device), x)


def test_a_model_has_a_size_only_if_the_result_depends_on_it(device):
    def block(*shape):
        return spconv.SparseConvTensor.from_dense(torch.randn(1, *shape, 4, device=device))

    def size(module, example, **keys):
        return lace.export(module.to(device), example, **keys).network.get("size")

    module = unet(spconv, (4, 5, 6)).to(device).eval()
    example = block(4, 4, 4)
    example.spatial_shape = [9, 9, 9]
    model, scan = lace.export(module, example), block(20, 2, 6)
    scan.spatial_shape = [64, 64, 64]
    batch = lacenet.Batch(scan.features.cpu().numpy(), scan.indices.cpu().numpy())
    found = lacenet.Session(model, device="cpu", threads=1).predict(batch)
    assert_near(torch.from_numpy(found), module(scan).features)
    assert size(module, example, size=[32] * 3) == [32] * 3

    halving, growing = spconv.SparseConv2d(4, 1, 2, 2), spconv.SparseConv2d(4, 1, 3, padding=1)
    assert (size(halving, block(4, 4)), size(halving, block(4, 5))) == (None, [4, 5])
    inner = block(1, 1)
    inner.indices, inner.spatial_shape = inner.indices + inner.indices.new_tensor([0, 4, 4]), [9, 9]
    assert size(growing, inner) == [9, 9]
    cloud, growing = {"encoder": "cloud"}, spconv.SparseConv3d(4, 1, 3, padding=1)
    assert size(growing, example, input={**cloud, "voxel": 1}) is None
    assert size(growing, example, input=cloud) == [9, 9, 9]


def test_from_pytorch_to_a_short_c_program(device, tmp_path):
    EXAMPLE["main"](str(tmp_path / "model.safetensors"), device)
    program = Path(os.environ.get("LACENET_BUILD", ROOT / "build")) / "examples_label_sites"
    labels = subprocess.check_output([program, tmp_path / "model.safetensors"], text=True)
    assert labels.split() == ["wall"] * 40 + ["pole"] * 8
    assert len((ROOT / "examples" / "label_sites.c").read_text().splitlines()) <= 30
