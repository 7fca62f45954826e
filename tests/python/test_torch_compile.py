"""Compiled modules against themselves in eager mode."""

import copy
import os
import pickle

import pytest
from random_modules import Random
from spconv_networks import normed, second, unet
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint
from torch_support import Function, assert_near, gpu, random_sites, seeded, torch

import lacenet
import lacenet.spconv as spconv
import lacenet.torch as lace

__all__ = ["gpu", "seeded"]
nn, F = torch.nn, torch.nn.functional


def scan(device, seed=0, shape=(17, 12, 13), channels=4, dtype=torch.float32):
    indices = random_sites(2, shape, 0.1, seed).to(device)
    features = torch.randn(len(indices), channels, device=device, dtype=dtype)
    return spconv.SparseConvTensor(features, indices, shape, 2)


def tensors_of(result):
    found = []
    for leaf in tree_leaves(result, is_leaf=lambda x: isinstance(x, lace.SparseTensor)):
        found += [leaf.features, leaf.coords] if isinstance(leaf, lace.SparseTensor) else [leaf]
    return [each for each in found if isinstance(each, torch.Tensor)]


def assert_same(found, expected, tolerance=1e-4, least=0.0):
    """`least` is for what is all rounding, as the gradient of a bias before a batch norm is."""
    assert len(found) == len(expected)
    for index, (a, b) in enumerate(zip(found, expected)):
        assert (a is None) == (b is None), index
        if b is not None:
            assert (a.dtype, a.shape, a.requires_grad) == (b.dtype, b.shape, b.requires_grad), index
            allowed = (
                tolerance * max(float(b.detach().float().abs().max()), least) if b.numel() else 0
            )
            allowed *= b.is_floating_point()
            torch.testing.assert_close(
                a, b, rtol=0, atol=allowed, msg=lambda m, i=index: f"{i} {m}"
            )


def loss_of(tensors):
    def weighed(y):
        return (y.float() * torch.arange(y.numel(), device=y.device).sin().view_as(y)).sum()

    return sum(weighed(y) for y in tensors if y.requires_grad)


def assert_step(compiled, eager, features, make, tolerance=1e-4, used=slice(None)):
    """Outputs, gradients and statistics. Gives the compiled module's result."""
    sides = []
    for module in (eager, compiled):
        module.zero_grad()
        leaf = features.clone().requires_grad_(torch.is_grad_enabled())
        result = module(make(leaf))
        outputs = tensors_of(result)
        if torch.is_grad_enabled():
            loss_of(outputs[used]).backward()
        gradients = [leaf.grad, *(each.grad for each in module.parameters())]
        sides.append((outputs, gradients, list(module.buffers())))
    for expected, found in zip(*sides):
        sizes = [float(t.detach().abs().max()) for t in expected if t is not None and t.numel()]
        assert_same(
            found, expected, tolerance, 0.02 * max(sizes, default=0) * (found is not outputs)
        )
    return result


def pair(module, device):
    return lace.compile(copy.deepcopy(module.to(device))), module


@pytest.mark.parametrize("seed", range(int(os.environ.get("LACENET_RANDOM_MODULES", 14))))
def test_random_modules_over_several_steps(device, seed):
    compiled, eager = pair(Random(seed), device)
    for step in range(5):
        for module in (compiled, eager):
            module.train(step != 3)
        with torch.set_grad_enabled(step != 3 or seed % 2 == 0):
            used = slice(0, 2) if step == 1 else slice(None)
            assert_step(compiled, eager, *eager.example(device, step), 3e-4, used)
        for ours, theirs in zip(compiled.parameters(), eager.parameters()):
            theirs.data += 0.05 * torch.randn_like(theirs)
            ours.data.copy_(theirs)


@pytest.mark.parametrize("build", [second, unet])
def test_one_node_and_no_python_after_the_first_call(device, build, monkeypatch):
    compiled, eager = pair(build(spconv), device)
    x = scan(device)
    assert_step(compiled, eager, x.features, x.replace_feature)
    assert compiled.state_dict().keys() == eager.state_dict().keys()
    x = scan(device, 1, (21, 9, 14))
    x.features.requires_grad_()
    expected = eager(x)
    monkeypatch.setattr(spconv.SparseSequential, "forward", lambda *_: pytest.fail("it ran"))
    y = compiled(x)
    assert_same(tensors_of(y), tensors_of(expected))
    assert (y.spatial_shape, y.indice_dict.keys()) == (
        expected.spatial_shape,
        expected.indice_dict.keys(),
    )
    assert {type(f).__name__ for f, _ in y.features.grad_fn.next_functions} == {"AccumulateGrad"}


@pytest.mark.parametrize("rows", [0, 1])
def test_a_trace_of_hardly_any_sites_holds_for_more(device, rows):
    module = spconv.SparseSequential(normed(spconv, spconv.SubMConv3d(4, 8, 3)), nn.Tanh())
    compiled, eager = pair(module, device)
    few = scan(device).select_by_index(slice(rows))
    for x in (few, scan(device, 1), few):
        assert_step(compiled, eager, x.features, x.replace_feature)


def test_an_instance_norm_may_go_by_running_statistics_but_not_move_them(device):
    norm = spconv.SparseInstanceNorm(4, affine=True, track_running_stats=True)
    compiled, eager = pair(spconv.SparseSequential(norm, spconv.SubMConv3d(4, 2, 3)), device)
    x = scan(device)
    with pytest.raises(lacenet.UnsupportedError, match="tracking_instance_norm"):
        compiled(x)
    assert_step(compiled.eval(), eager.eval(), x.features, x.replace_feature)


def test_a_field_of_one_site(device):
    layers = normed(spconv, spconv.SubMConv3d(4, 8, 3))
    compiled, eager = pair(spconv.SparseSequential(layers, spconv.SubMConv3d(8, 2, 1)), device)
    for samples in ([3, 0, 1], [2, 0, 2, 3]):
        indices = F.pad(torch.tensor(samples, device=device)[:, None], (0, 3)).int()
        for width in (1, 2):
            x = spconv.SparseConvTensor(
                torch.randn(len(indices), 4).to(device), indices, [width] * 3, 5
            )
            assert_step(compiled, eager, x.features, x.replace_feature, 1e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_and_half_modules(device, dtype):
    module = unet(spconv)
    for part in module.modules():
        if isinstance(part, spconv.SparseSequential) and isinstance(part[-1], nn.ReLU):
            part.add_module("2", nn.Tanh())
    compiled, eager = pair(module, device)
    x, tolerance = scan(device), 0.02 if dtype is torch.float16 else 0.15
    with torch.autocast(device, dtype):
        assert_step(compiled, eager, x.features, x.replace_feature, tolerance)
    for training in (True, False):
        for module in (compiled, eager):
            module.to(dtype).train(training)
        with torch.set_grad_enabled(training):
            assert_step(compiled, eager, x.features.to(dtype), x.replace_feature, tolerance)


class Detector(nn.Module):
    """Makes its own sparse tensor, of a size that the data give, and answers in its argument."""

    def __init__(self):
        super().__init__()
        self.first = normed(spconv, spconv.SubMConv3d(4, 8, 3, indice_key="same"))
        self.down = normed(spconv, spconv.SparseConv3d(8, 8, 2, 2, indice_key="down"))

    def forward(self, batch):
        indices = batch["indices"]
        is_large = len(indices) > 500
        shape = (indices[:, 1:].amax(dim=0) + 1).tolist()
        x = spconv.SparseConvTensor(
            batch["points"].sin(), indices, shape, int(indices[:, 0].max()) + 1
        )
        fine = self.first(x)
        batch.update(levels={"fine": fine, "coarse": self.down(fine)}, stride=2)
        batch["scores"] = fine.features.tanh() if is_large else fine.features.sigmoid()
        return batch


def test_a_module_that_makes_its_own_sparse_tensor(device):
    compiled, eager = pair(Detector(), device)
    for seed, shape in enumerate([(9, 8, 7), (11, 7, 7), (17, 16, 15), (9, 8, 8)]):
        x = scan(device, seed, shape)
        batches = []

        def make(features, x=x, seed=seed, batches=batches):
            batches.append({"points": features, "indices": x.indices, "frame": f"scan {seed}"})
            return batches[-1]

        assert assert_step(compiled, eager, x.features, make) is batches[1]
        assert list(batches[1]) == list(batches[0])
        assert (batches[1]["frame"], batches[1]["stride"]) == (f"scan {seed}", 2)
    assert len(compiled._programs._programs) == 2


def test_submodules_among_eager_layers(device):
    """The encoder leaves its keys for the decoder, which goes back to sites that it never saw."""
    down = normed(spconv, spconv.SparseConv3d(4, 8, 3, 2, 1, indice_key="down"))
    up = Function(
        lambda self, x, skip: self.mix(self.up(x) + skip),
        up=spconv.SparseInverseConv3d(8, 4, 3, "down"),
        mix=spconv.SubMConv3d(4, 2, 3),
    )
    eager = Function(lambda self, x: self.up(self.down(x), x), down=down, up=up).to(device)
    for names in (["down"], ["up"], ["down", "up"]):
        mixed = copy.deepcopy(eager)
        for name in names:
            setattr(mixed, name, lace.compile(getattr(mixed, name)))
        for x in (scan(device), scan(device, 1, (8, 9, 10))):
            assert_step(mixed, eager, x.features, x.replace_feature)


def test_a_decoder_of_two_arguments_in_a_field_without_a_size(device):
    def forward(self, coarse, fine, style):
        y = torch.cat([self.up(coarse, fine), fine], dim=1)
        pooled = self.pool(y).flatten(1)
        return y, pooled.view(pooled.shape[0], -1).clone().relu_() + style.type_as(pooled)

    decoder = Function(forward, up=lace.ConvTranspose(2, 3, 2, 3, 3), pool=lace.GlobalPool())
    eager = Function(
        lambda self, x: self.decoder(self.down(x), x, self.style.expand(x.samples, 5)),
        down=lace.Conv(2, 3, 3, 3, 3),
        decoder=decoder,
    )
    eager.style = nn.Parameter(torch.randn(5))
    mixed = copy.deepcopy(eager.to(device))
    mixed.decoder = lace.compile(mixed.decoder)
    for samples in (2, 3):
        coords = random_sites(samples, (9, 9), 0.3).to(device)
        features = torch.randn(len(coords), 3, device=device)
        assert_step(mixed, eager, features, lambda f, c=coords: lace.SparseTensor(f, c))
    assert len(mixed.decoder._programs._programs) == 1


def test_weights_that_are_computed_shared_or_replaced(device):
    shared = lace.Conv(2, 3, 3, 3, submanifold=True)
    module = nn.Sequential(
        nn.utils.parametrizations.weight_norm(lace.Conv(2, 3, 3, 3, submanifold=True)),
        *(shared, nn.PReLU(), shared, lace.TreeLinear(3, [3, 3, 4, 4, -1])),
    )
    compiled, eager = pair(Function(lambda self, x: self.all(x).rows(), all=module), device)
    coords = random_sites(2, (9, 9), 0.3).to(device)
    coords = torch.cat([coords, coords[:3]])
    features = torch.randn(len(coords), 3, device=device)
    for change in range(3):
        assert_step(compiled, eager, features, lambda f: lace.SparseTensor(f, coords))
        for conv in (compiled.all[1], eager.all[1]):
            if change:
                conv.bias = nn.Parameter(conv.bias.detach() + 1)
            conv.weight.data = conv.weight.data * 2


SCALE = {"twice": False}


def test_guards_follow_attributes_globals_arguments_and_sizes(device):
    def forward(self, x, gentle=False):
        y = self.conv(x)
        features = y.features.tanh() if gentle or self.gentle else y.features.relu()
        features = features + features if SCALE["twice"] else features
        features = features.sigmoid() if x.features.shape[0] > 300 else features
        features = features.abs() if y.indices.shape[0] < 100 else features
        features = features + features if x.batch_size == 3 else features
        return self.norm(features.tanh() if self.switch else features)

    module = Function(forward, conv=spconv.SparseConv3d(4, 4, 2, 2), norm=nn.BatchNorm1d(4))
    module.gentle = False
    module.register_buffer("switch", torch.tensor(False))
    compiled, eager = pair(module, device)

    def check(x, **options):
        assert_same([compiled(x, **options)], [eager(x, **options)])
        assert_same([*compiled.buffers()], [*eager.buffers()])

    for shape in ((17, 12, 13), (10, 10, 10), (6, 6, 6), (10, 10, 10)):
        check(scan(device, 0, shape))
    x = scan(device)
    check(x, gentle=True)
    check(spconv.SparseConvTensor(x.features, x.indices, x.spatial_shape, 3))
    for change in (
        lambda m: setattr(m, "gentle", True),
        lambda m: SCALE.update(twice=True),
        lambda m: m.switch.fill_(True),
        lambda m: m.conv.stride.__setitem__(0, 1),
        lambda m: setattr(m.norm, "momentum", 0.5),
        lambda m: m.norm.eval(),
        lambda m: setattr(m, "norm", nn.Identity()),
        lambda m: SCALE.update(twice=False),
    ):
        change(compiled)
        change(eager)
        check(x)


class Settings:
    __slots__ = ("gain",)

    def __init__(self):
        self.gain = 2.0


class Gated(nn.Module):
    shift = 1.0

    def __init__(self):
        super().__init__()
        self.conv, self.last = spconv.SubMConv3d(4, 4, 3), nn.ReLU()
        self.inner = Function(lambda _, f: f.abs())
        self.gate = nn.Parameter(torch.randn(4), requires_grad=False)
        self.unused = nn.Parameter(torch.ones(2))
        self.settings, self.named, self.gains, self.terms = Settings(), {"a": 2.0}, [2.0], [3.0, 4]

    def forward(self, given):
        x, settings = given
        f = self.conv(x).features * self.gate.sigmoid() * sum(self.gains) + self.shift
        f = f * self.settings.gain * settings.gain * self.named.get("a", 1) - sum(self.terms)
        f = f * len(self.unused) + int(self.unused.requires_grad)
        return self.last(self.inner(f) - 5) * (2 if hasattr(self, "twice") else 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda m, _: m.gate.requires_grad_(),
        lambda m, _: setattr(m.gate, "data", m.gate[:1].clone()),
        lambda m, _: m.unused.requires_grad_(False),
        lambda m, _: setattr(m.unused, "data", m.unused.data[:1]),
        lambda m, _: setattr(m.conv.weight, "data", m.conv.weight.data.transpose(0, 4)),
        lambda m, _: setattr(m, "shift", 3.0),
        lambda m, _: setattr(m, "twice", True),
        lambda m, _: setattr(m.inner, "forward", torch.square),
        lambda m, _: setattr(m.last, "__class__", nn.SiLU),
        lambda m, _: setattr(m.settings, "gain", 3.0),
        lambda _, settings: setattr(settings, "gain", 3.0),
        lambda m, _: m.named.update(b=m.named.pop("a")),
        lambda m, _: m.gains.append(m.terms.pop(0)),
    ],
)
def test_guards_follow_new_names_slots_classes_and_thawed_parameters(device, change):
    compiled, eager = pair(Gated(), device)
    x, settings = scan(device, shape=(5, 6, 4)), Settings()
    for traces in (1, 2):
        for _ in range(2):
            assert_step(compiled, eager, x.features, lambda f: (x.replace_feature(f), settings))
        assert len(compiled._programs._programs) == traces
        for module in (compiled, eager) if traces == 1 else ():
            change(module, settings)


def test_a_trace_that_misses_under_a_checkpoint_saves_nothing(device):
    def forward(self, x):
        y = self.conv(x)
        return self.norm(y.features.abs() if y.indices.shape[0] < 100 else y.features)

    module = Function(forward, conv=spconv.SparseConv3d(4, 4, 2, 2), norm=nn.BatchNorm1d(4))
    scans = [scan(device, 0, shape) for shape in ((17, 12, 13), (6, 6, 6), (17, 12, 13))]
    gradients = []
    for each in pair(module, device):
        for x in scans:
            loss_of([checkpoint(each, x, use_reentrant=False)]).backward()
        gradients.append([parameter.grad for parameter in each.parameters()])
    assert_same(*gradients, least=1.0)


def test_a_global_hook_sees_every_layer(device):
    compiled, eager = pair(spconv.SparseSequential(spconv.SubMConv3d(4, 4, 3), nn.ReLU()), device)
    x = scan(device, shape=(5, 6, 4))
    plain = compiled(x).features
    with nn.modules.module.register_module_forward_hook(
        lambda module, _, y: 2 * y if isinstance(module, nn.ReLU) else None
    ):
        assert_near(assert_step(compiled, eager, x.features, x.replace_feature).features, 2 * plain)
    assert_near(compiled(x).features, plain)


def test_backward_notices_a_write_to_a_frozen_weight_that_it_reads(device):
    module = spconv.SparseSequential(*(nn.LayerNorm(4) for _ in range(3))).to(device)
    before, after = (module[place].requires_grad_(False).weight for place in (0, 2))
    loss = loss_of([lace.compile(module)(scan(device, shape=(5, 6, 4))).features])
    before *= 2
    loss.backward(retain_graph=True)
    after *= 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_refusal_lists_every_operation_with_its_module(device):
    class Doubling(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, gradient: 2 * gradient)

    def on_features(function):
        return Function(lambda self, x: x.replace(function(self, x.features)))

    def remember(self, features):
        self.last = features
        return features

    def write(_, features):
        features = features.tanh()
        features[:, 0].mul_(2)
        return features

    hooked = nn.ReLU()
    hooked.register_forward_hook(lambda *_: None)
    faults = {
        'cumsum, used in "1"': on_features(lambda _, f: f.cumsum(0)),
        'sort, used in "2"': on_features(lambda _, f: f.sort(0).values),
        'autograd.Function, used in "3"': on_features(lambda _, f: Doubling.apply(f)),
        'detach of features that have a gradient, used in "4"': on_features(
            lambda _, f: f.detach()
        ),
        'depend on the data, used in "5"': on_features(lambda _, f: f if f.sum() > 0 else f.relu()),
        'shape[0]`, used in "6"': on_features(lambda _, f: f.relu() if len(f) % 2 else f),
        """a change to 'last', made in "7\"""": on_features(remember),
        'a hook, on "8"': hooked,
        'a view of the features, used in "9"': on_features(write),
        'each call, used in "10"': on_features(lambda _, f: f if torch.rand(()) < 0.5 else f.abs()),
    }
    module = nn.Sequential(nn.BatchNorm1d(4), *faults.values()).to(device)
    with pytest.raises(lacenet.UnsupportedError) as refusal:
        lace.compile(module)(scan(device).to_lacenet())
    assert [words for words in faults if words not in str(refusal.value)] == []
    assert not module[0].running_mean.any()


def test_rows_of_other_sites_and_bad_coordinates_are_refused(device):
    def moved(self, x):
        shifted = x.indices + x.indices.new_tensor([0, 1, 0, 0])
        return self.conv(spconv.SparseConvTensor(x.features.relu(), shifted, [20, 20, 20], 2))

    conv, x = spconv.SubMConv3d(4, 4, 3).to(device), scan(device)
    with pytest.raises(lacenet.UnsupportedError, match='changed coordinates, used in "conv"'):
        lace.compile(Function(moved, conv=conv))(x)
    compiled = lace.compile(conv)
    compiled(x)
    with pytest.raises(lacenet.UnsupportedError, match="computes in float32"):
        lace.compile(copy.deepcopy(conv).double())(x.replace_feature(x.features.double()))
    x.indices[3, 2] = 12
    with pytest.raises(lacenet.DataError, match="12"):
        compiled(x)


def test_dropout_follows_the_seed_and_the_mode(device):
    compiled = lace.compile(spconv.SparseSequential(nn.Dropout(0.25)))
    x = scan(device)
    x.features = torch.ones_like(x.features, requires_grad=True)
    draws = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        draws.append(compiled(x).features)
    assert torch.equal(draws[0], draws[1]) and not torch.equal(draws[0], draws[2])
    assert float((draws[0] == 0).float().mean()) == pytest.approx(0.25, abs=0.05)
    assert torch.equal(torch.autograd.grad(draws[0].sum(), x.features)[0], draws[0])


def test_passes_that_wait_repeat_or_are_checkpointed(device):
    def losses(module):
        first, other = (loss_of(tensors_of(module(x))) for x in scans)
        first.backward(retain_graph=True)
        (first + other).backward()
        statistics = [each.clone() for each in module.buffers()]
        loss_of(tensors_of(checkpoint(module.eval(), scans[0], use_reentrant=False))).backward()
        return [each.grad for each in module.parameters()] + statistics

    scans = scan(device), scan(device, 1, (9, 9, 9))
    compiled, eager = pair(unet(spconv, (4, 6)), device)
    assert_same(losses(compiled), losses(eager), least=1.0)
    loss = loss_of(tensors_of(compiled(scans[0])))
    with pytest.raises(lacenet.UnsupportedError, match="second derivatives"):
        loss.backward(create_graph=True, inputs=[*compiled.parameters()][:1])
    with torch.no_grad():
        compiled[0].weight += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_compiled_module_is_still_its_module(device):
    module = second(spconv).to(device)
    compiled, x = lace.compile(module), scan(device)
    assert isinstance(compiled, spconv.SparseSequential) and compiled[0] is module[0]
    compiled.eval()
    assert not module.training
    with torch.inference_mode():
        expected = module(x).features
        assert_near(compiled(x).features, expected)
        module[0][0].weight.data *= 2
        assert_near(compiled(x).features, module(x).features)
    assert_near(torch.fx.symbolic_trace(compiled)(x).features, module(x).features)
    for other in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert other[0] is not module[0]
        y = other(x).features
        assert_near(y, module(x).features)
        assert len(y.grad_fn.next_functions) == len([*module.parameters()])
