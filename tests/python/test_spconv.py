"""The stand-in against whichever build of spconv is installed, and against worked examples."""

import copy
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from spconv_networks import results, second, smoothed, unet
from torch_support import assert_near, gpu, random_sites, seeded, torch

import lacenet
import lacenet.spconv as ours
from lacenet.spconv import tensorview

__all__ = ["gpu", "seeded"]
pytestmark = pytest.mark.filterwarnings("ignore:::spconv")
SHAPE = [17, 24, 21]


@pytest.fixture
def real(device, monkeypatch):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        spconv = pytest.importorskip("spconv.pytorch")
    if spconv.ops.CPU_ONLY_BUILD:
        # Its backward pass runs on the CPU, but first asks for a CUDA stream, which it never uses.
        monkeypatch.setattr(spconv.ops, "get_current_stream", lambda: 0)
    elif device != "cuda":
        pytest.skip("spconv's CUDA build is compared with LACENET_DEVICE=cuda")
    return spconv


def assert_agree(module, theirs, mine, keeps_order=False, only=None):
    if module is not ours and not module.ops.CPU_ONLY_BUILD:
        theirs.cuda()
    mine.load_state_dict(theirs.state_dict())
    indices = random_sites(2, SHAPE, 0.04)
    given = (torch.randn(len(indices), 4), indices, SHAPE)
    sites, found = results(ours, mine, *given)
    expected_sites, expected = results(module, theirs, *given)
    assert sites == (expected_sites if keeps_order else sorted(expected_sites))
    assert list(found) == list(expected)
    for name in only or expected:
        assert_near(found[name], expected[name], 1e-4, name)


@pytest.mark.parametrize("build", [second, unet])
def test_networks_agree_with_spconv(device, real, build):
    theirs, mine = build(real), build(ours).to(device)
    assert_agree(real, theirs, mine, keeps_order=build is unet, only=["output"])
    assert_agree(real, smoothed(theirs), smoothed(mine), keeps_order=build is unet)
    # The CPU build has no biases in evaluation, so only the norms are switched.
    for module in (*theirs.modules(), *mine.modules()):
        module.training = not isinstance(module, torch.nn.BatchNorm1d)
    assert_agree(real, theirs, mine, keeps_order=build is unet)


@pytest.mark.parametrize("build", [second, unet])
def test_networks_agree_between_the_gpu_and_the_cpu(gpu, build):
    network = smoothed(build(ours))
    assert_agree(ours, network, copy.deepcopy(network).to(gpu), keeps_order=True)


LAYERS = {
    "stride and padding ignored": lambda s: s.SubMConv3d(4, 3, (1, 3, 5), 2, 7, (1, 2, 1)),
    "size 1 reads [in, out]": lambda s: s.SparseConv3d(4, 3, 1),
    "size 1 with a stride does not": lambda s: s.SparseConv3d(4, 3, 1, 2),
    "dilated": lambda s: s.SparseConv3d(4, 3, 3, 2, 1, 2),
    "transposed": lambda s: s.SparseConvTranspose3d(4, 3, 3, 2, 1),
    "transposed and cropped": lambda s: s.SparseConvTranspose3d(4, 3, 2, 2, 0, 3),
    "output padding": lambda s: s.conv.SparseConvolution(
        3, 4, 3, 3, 2, 1, output_padding=1, transposed=True
    ),
    "max from 0": lambda s: s.SparseSequential(s.SubMConv3d(4, 3, 1), s.SparseMaxPool3d(3, 2, 1)),
    "inverse of a pool": lambda s: s.SparseSequential(
        s.SparseMaxPool3d(2, indice_key="p"),
        s.SparseInverseConv3d(4, 3, 2, "p"),
        s.SparseConv3d(3, 3, 2),
    ),
    "inverse of a transposed layer": lambda s: s.SparseSequential(
        s.SparseConvTranspose3d(4, 3, 2, 2, indice_key="t"), s.SparseInverseConv3d(3, 2, 2, "t")
    ),
    "tables": lambda s: s.SparseSequential(
        s.ConcatTable().add(s.Identity()).add(s.SubMConv3d(4, 4, 3)),
        s.JoinTable(),
        s.ConcatTable().add(s.SparseReLU()).add(s.SparseBatchNorm(8)),
        s.AddTable(),
    ),
}
IN_INPUT_ORDER = (
    "stride and padding ignored",
    "size 1 reads [in, out]",
    "inverse of a transposed layer",
    "tables",
)


@pytest.mark.parametrize("name", LAYERS)
def test_quirks_agree_with_spconv(device, real, name):
    assert_agree(real, LAYERS[name](real), LAYERS[name](ours).to(device), name in IN_INPUT_ORDER)


def test_what_only_its_cuda_build_has_agrees_with_spconv(device, real):
    if real.ops.CPU_ONLY_BUILD:
        pytest.skip("needs the CUDA build of spconv")

    def averaged(s):
        return s.SparseSequential(s.SubMConv3d(4, 3, 3), s.SparseAvgPool3d(3, 2, 1))

    theirs, mine = averaged(real), averaged(ours).to(device)
    assert_agree(real, theirs, mine, only=["output"])  # its gradient is wrong
    indices = random_sites(2, SHAPE, 0.04).to(device)
    given = (torch.randn(len(indices), 4, device=device), indices, SHAPE, 2)
    with torch.no_grad():
        found = mine.eval()(ours.SparseConvTensor(*given))
        expected = theirs.eval()(real.SparseConvTensor(*given))
    assert_near(found.dense(), expected.dense(), 1e-4)
    assert_near(ours.SparseGlobalMaxPool()(found), real.SparseGlobalMaxPool()(expected), 1e-4)


def test_new_weights_are_spconvs(real):
    layers = []
    for module in (real, ours):
        torch.manual_seed(1)
        layers.append(module.SubMConv3d(4, 6, 3))
    assert_near(layers[1].weight, layers[0].weight)
    assert_near(layers[1].bias, layers[0].bias)


def line(device, sites, features, size=5):
    indices = torch.tensor([[0, site] for site in sites], dtype=torch.int32, device=device)
    features = torch.tensor(features, dtype=torch.float32, device=device).view(len(sites), -1)
    return ours.SparseConvTensor(features, indices, [size], 1)


def weighted(layer, device, *weights):
    layer.weight.data.copy_(torch.tensor(weights).view_as(layer.weight))
    return layer.to(device)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_changed_indices_are_noticed(device, mode):
    layer = weighted(ours.SubMConv1d(1, 1, 3, bias=False, indice_key="k"), device, 1, 10, 100)
    spread = weighted(ours.SparseConv1d(1, 1, 1, 2, bias=False), device, 1)
    with mode():
        for x in (
            line(device, [2, 0, 1], [3, 1, 2]),
            spread(line(device, [4, 0, 2], [3, 1, 2], 9)),
        ):
            assert sorted(layer(x).features.flatten().tolist()) == [32, 210, 321]
            x.indices[:, 1:] *= 2
            assert sorted(layer(x).features.flatten().tolist()) == [10, 20, 30]
            x.indices = x.indices // 2
            assert sorted(layer(x).features.flatten().tolist()) == [32, 210, 321]


def test_one_key_serves_two_windows(device):
    cube = ours.SparseConvTensor.from_dense(torch.ones(1, 3, 3, 3, 1, device=device))
    for kernel, centre in (((1, 3, 3), 9), (3, 27)):
        layer = ours.SubMConv3d(1, 1, kernel, bias=False, indice_key="k").to(device)
        torch.nn.init.ones_(layer.weight)
        y = layer(cube)
        assert y.dense(channels_first=False)[0, 1, 1, 1, 0] == centre
        cube = y.replace_feature(cube.features)


def test_what_the_cpu_build_lacks(device):
    x = line(device, [0, 1, 4], [[1, -10], [3, -30], [5, -50]])
    assert ours.SparseAvgPool1d(2)(x).features.tolist() == [[2, -20]]
    assert ours.SparseGlobalAvgPool()(x).tolist() == [[3, -30]]
    assert ours.SparseGlobalMaxPool()(x).tolist() == [[5, -10]]
    total = ours.functional.sparse_add(x, line(device, [4, 2], [[1, 1], [2, 2]]))
    assert total.dense()[0].tolist() == [[1, 3, 2, 0, 6], [-10, -30, 2, 0, -49]]
    mixing = weighted(ours.SubMConv1d(2, 2, 1, bias=False), device, 1, 2, 3, 4).eval()
    assert mixing(x.replace_feature(x.features.abs().half())).features[0].tolist() == [31, 42]


def test_no_sites(device):
    indices = torch.zeros(0, 4, dtype=torch.int32, device=device)
    x = ours.SparseConvTensor(torch.zeros(0, 4, device=device), indices, SHAPE, 1)
    assert unet(ours).to(device)(x).features.shape == (0, 5)
    assert ours.SparseSequential(torch.nn.Softmax(5))(x) is x


def test_mistakes_are_named(device):
    x, down = line(device, [0, 1], [1, 2]), ours.SparseConv1d(1, 1, 2, indice_key="k").to(device)
    for words, mistake in {
        "row 1 .*from 0 to 4": lambda: down(line(device, [0, 5], [1, 2])),
        r"\[2, channels\].*\[3, 1\]": lambda: down(x.replace_feature(x.features.new_ones(3, 1))),
        "already taken": lambda: down(down(x)),
        r"indice_key 'j'; there are \['k'\]": lambda: ours.SparseInverseConv1d(1, 1, 2, "j")(
            down(x)
        ),
        r"had the kernel \(2,\)": lambda: ours.SparseInverseConv1d(1, 1, 3, "k")(down(x)),
        "must be odd": lambda: ours.SubMConv1d(1, 1, 2)(x),
    }.items():
        with pytest.raises(lacenet.Error, match=words):
            mistake()


def cloud():
    """Many points lie on the boundaries of voxels, and some out of range."""
    points = torch.randn(20_000, 4) * torch.tensor([3, 3, 0.7, 1])
    points[::3] = points[::3].round(decimals=1)
    return points


GRID = ([0.3, 0.2, 0.4], [-7.1, -6, -1, 7, 6.1, 1.4], 4)


@pytest.mark.parametrize("limits", [(30_000, 5), (500, 2)])
def test_voxelisers_agree_with_spconv(device, real, limits):
    from cumm import tensorview as real_tensorview
    from spconv.pytorch.utils import PointToVoxel, gather_features_by_pc_voxel_id
    from spconv.utils import Point2VoxelCPU3d

    points, theirs = cloud(), PointToVoxel(*GRID, *limits)
    mine = ours.utils.PointToVoxel(*GRID, *limits, device)
    expected, found = (
        theirs.generate_voxel_with_id(points),
        mine.generate_voxel_with_id(points.to(device)),
    )
    assert (mine.grid_size, mine.coors_range) == (theirs.grid_size, theirs.coors_range)
    for a, b in zip(found, expected):
        assert a.dtype == b.dtype and torch.equal(a.cpu(), b)
    gathered = ours.utils.gather_features_by_pc_voxel_id(found[1], found[3], -7)
    assert torch.equal(gathered.cpu(), gather_features_by_pc_voxel_id(expected[1], expected[3], -7))

    for array in (points.numpy(), points.double().numpy() * 1.0000001):
        theirs, mine = Point2VoxelCPU3d(*GRID, *limits), ours.utils.Point2VoxelCPU3d(*GRID, *limits)
        expected = theirs.point_to_voxel(real_tensorview.from_numpy(array))
        for module in (tensorview, real_tensorview):
            for a, b in zip(mine.point_to_voxel(module.from_numpy(array)), expected):
                np.testing.assert_array_equal(a.numpy(), b.numpy())


def test_voxels_are_the_same_on_the_gpu(gpu):
    points, voxelise = cloud(), ours.utils.PointToVoxel(*GRID, 5000, 3)
    for a, b in zip(voxelise(points.to(gpu)), voxelise(points)):
        assert a.is_cuda and torch.equal(a.cpu(), b)


@pytest.mark.parametrize("dims", [1, 2, 3, 4])
@pytest.mark.parametrize("limits", [(30_000, 5), (70, 1), (0, 2)])
def test_the_library_and_pytorch_make_the_same_voxels(dims, limits):
    points = cloud()[:3000]
    points[:4, 0] = torch.tensor([torch.nan, torch.inf, -torch.inf, -0.0])
    voxelise = ours.utils.PointToVoxel([0.3] * dims, [0] * dims + [2.1] * dims, 4, *limits)
    found = voxelise.generate_voxel_with_id(points.T.contiguous().T)
    for a, b in zip(found, voxelise.generate_voxel_with_id(points.requires_grad_())):
        assert a.dtype == b.dtype and torch.equal(a, b)
    with pytest.raises(lacenet.ArgumentError, match="a channel for each"):
        ours.utils.PointToVoxel([1, 1], [0, 0, 1, 1], 1, 9, 9)(torch.zeros(3, 1))


def test_empty_places_take_their_own_voxels_mean(device):
    voxelise = ours.utils.PointToVoxel([1], [0, 9], 1, 5, 3, device)
    points = torch.tensor([[4.25], [1.5], [float("nan")], [4.75]], device=device)
    assert voxelise(points, empty_mean=True)[0][:, :, 0].tolist() == [[4.25, 4.75, 4.5], [1.5] * 3]
    assert voxelise(points[:0])[0].shape == (0, 3, 1)


INSTALLING = """
import lacenet.spconv as ours
ours.install()
ours.install()

import cumm.tensorview as tv, numpy, spconv
assert float(spconv.__version__[2:]) >= 2.2 and spconv.constants.SPCONV_USE_DIRECT_TABLE
import spconv.pytorch as spconv
from spconv.pytorch.conv import SparseConvolution
from spconv.pytorch.utils import PointToVoxel
from spconv.utils import Point2VoxelCPU3d
assert spconv is ours and spconv.modules.is_spconv_module(spconv.SubMConv2d(1, 1, 3))
voxelise = Point2VoxelCPU3d([1, 1, 1], [0, 0, 0, 4, 4, 4], 3, 9, 9).point_to_voxel
print(voxelise(tv.from_numpy(numpy.float32([[1, 2, 3]])))[1].numpy().tolist())

spconv.SparseModule._load_from_state_dict = lambda self, *_: print(type(self).__name__)
spconv.SubMConv3d(1, 1, 3).load_state_dict({})
"""


def test_install_answers_imports_of_spconv():
    done = subprocess.run([sys.executable, "-c", INSTALLING], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[[3, 2, 1]]", "SubMConv3d"], done.stderr


def test_install_refuses_to_mix_with_the_real_one(monkeypatch):
    monkeypatch.setitem(sys.modules, "spconv", os)
    with pytest.raises(ImportError, match="already imported"):
        ours.install()
