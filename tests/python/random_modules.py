"""Random modules of sparse layers and per-site operations, for `lacenet.torch` and the stand-in."""

import random

from torch_support import random_sites, torch

import lacenet.spconv as spconv
import lacenet.torch as lace

nn, F = torch.nn, torch.nn.functional
KINDS = ("down", "pool", "linear", "cat", *("same", "up", "norm", "act", "add") * 2)


class Random(nn.Module):
    """Each step reads earlier values on one level of sites; two or three values are the result."""

    def __init__(self, seed):
        super().__init__()
        draw = random.Random(seed)
        self.dims = draw.choice((1, 2, 2, 3))
        self.library = draw.choice(("spconv", "spconv", "zero", "ground"))
        self.channels = draw.randint(1, 5)
        self.parts, self.steps = nn.ModuleList(), []
        values = [((), self.channels)]  # the strided layers that led to it, and its channels
        for _ in range(draw.randint(4, 12)):
            source = max(draw.randrange(len(values)) for _ in range(3))
            kind, part, others, made = self._draw_step(draw, values, source)
            self.steps.append((kind, source, others))
            self.parts.append(part or nn.Identity())
            values.append(made)
        self.wanted = [len(values) - 1, *draw.sample(range(1, len(values)), 2)]
        self.pool = self._global_pool(draw.choice(("max", "avg")))
        self.head = nn.Linear(values[-1][1], 2)
        for parameter in self.parameters():
            parameter.data.add_(0.2 * torch.randn_like(parameter))
            parameter.requires_grad_(draw.random() < 0.9)
        self.still = [m for m in self.modules() if isinstance(m, nn.BatchNorm1d)][::3]

    def _global_pool(self, mode):
        if self.library != "spconv":
            return lace.GlobalPool(mode)
        return spconv.SparseGlobalMaxPool() if mode == "max" else spconv.SparseGlobalAvgPool()

    def _conv(self, kind, *sizes, key=None, **options):
        if self.library == "spconv":
            name = {"same": "SubMConv", "down": "SparseConv", "up": "SparseInverseConv"}[kind]
            sizes = sizes[:3] if kind == "up" else sizes
            return getattr(spconv, f"{name}{self.dims}d")(*sizes, indice_key=key, **options)
        if kind == "up":
            return lace.ConvTranspose(self.dims, *sizes, **options)
        return lace.Conv(self.dims, *sizes, submanifold=kind == "same", **options)

    def _draw_step(self, draw, values, source):
        level, channels = values[source]
        width, bias = draw.choice((2, 3, 4, 8)), draw.random() < 0.5
        peers = [i for i, value in enumerate(values) if value[0] == level]
        kind = draw.choice(KINDS)
        if kind == "down" and len(level) < 2 or kind == "pool" and not level:
            window = draw.choice(((2, 2, 0), (3, 2, 1), (3, 1, 0)))
            if kind == "down":
                part = self._conv(kind, channels, width, *window, key=len(values), bias=bias)
                return "sparse", part, (), ((*level, (len(values), source, window)), width)
            pool = lace.AvgPool(self.dims, 2)
            if self.library == "spconv":
                pool = getattr(spconv, f"SparseMaxPool{self.dims}d")(2)
            return "sparse", pool, (), (((None, source, None),), channels)
        if kind == "up" and level and level[-1][0]:
            key, fine, window = level[-1]
            part = self._conv(kind, channels, width, *window, key=key, bias=bias)
            return "up", part, (fine,), (level[:-1], width)
        if kind == "linear":
            return "features", nn.Linear(channels, width, bias), (), (level, width)
        if kind == "norm":
            options = {"affine": draw.random() < 0.8, "track_running_stats": draw.random() < 0.8}
            return "rows", nn.BatchNorm1d(channels, 0.01, 0.3, **options), (), values[source]
        if kind == "act":
            choices = (nn.ReLU(), nn.ReLU(), nn.LeakyReLU(0.2), nn.Tanh(), nn.PReLU(channels))
            return "rows", draw.choice(choices), (), values[source]
        if kind == "add":
            other = draw.choice([i for i in peers if values[i][1] == channels])
            return "add", None, (other,), values[source]
        if kind == "cat":
            other = draw.choice(peers)
            return "cat", None, (other,), (level, channels + values[other][1])
        groups = 2 if channels % 2 == width % 2 == 0 and draw.random() < 0.5 else 1
        part = self._conv("same", channels, width, draw.choice((1, 3)), groups=groups, bias=bias)
        return "sparse", part, (), (level, width)

    def example(self, device, seed):
        """Features, and how to make a sparse tensor of them. Every third has repeated rows."""
        size = [{1: 60, 2: 14, 3: 8}[self.dims] + 2 * (seed % 2)] * self.dims
        samples = 2 + seed % 2
        coords = random_sites(samples, size, 0.2, seed).to(device)
        coords = torch.cat([coords, coords[:5]]) if seed % 3 == 2 else coords
        features = torch.randn(len(coords), self.channels, device=device)
        if self.library == "spconv":
            return features, lambda f: spconv.SparseConvTensor(f, coords, size, samples)
        options = {"samples": samples, "size": size, "background": self.library}
        return features, lambda f: lace.SparseTensor(f, coords, **options)

    def train(self, mode=True):
        super().train(mode)
        for norm in self.still:
            norm.eval()
        return self

    def forward(self, x):
        is_ours = self.library != "spconv"
        values = [x]
        for (kind, source, others), part in zip(self.steps, self.parts):
            x = values[source]
            replace = x.replace if is_ours else x.replace_feature
            both = [x.features, *(values[other].features for other in others)]
            if kind == "up" and is_ours:
                values.append(part(x, values[others[0]]))
            elif kind in ("sparse", "up") or (kind == "rows" and is_ours):
                values.append(part(x))
            elif kind in ("features", "rows"):
                values.append(replace(part(x.features)))
            else:
                values.append(replace(sum(both) if kind == "add" else torch.cat(both, dim=1)))
        return [values[i] for i in self.wanted], self.head(self.pool(values[-1]))
