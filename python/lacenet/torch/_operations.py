"""The layers as functions of features. With a ground background, the last row holds it."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from lacenet._errors import ArgumentError
from lacenet.torch._autograd import AVG_POOL, BATCH_NORM, CONV, Statistics, Step, run
from lacenet.torch._grid import Grid
from lacenet.torch._kernel import Kernel
from lacenet.torch._traceable import traceable

WHOLE = {ground: Kernel(ground=ground) for ground in (False, True)}


@traceable
def convolve(features: Tensor, step: Step, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The weight is [taps, in / groups, out]."""
    if weight.ndim != 3 or weight.shape[0] != step.kernel.taps:
        raise ArgumentError(f"{list(weight.shape)} is no weight for {step.kernel.taps} taps")
    if bias is not None and bias.shape != weight.shape[2:]:
        raise ArgumentError(f"{list(bias.shape)} is no bias for {weight.shape[2]} channels")
    if features.shape[-1] != weight.shape[1] * step.groups:
        raise ArgumentError(
            f"the layer takes {weight.shape[1] * step.groups} channels, not {features.shape[-1]}"
        )
    if step.kind == CONV or not step.kernel.ground:
        return run(step, features, weight, bias)

    # Inactive inputs spread the background, so it is written out wherever it reaches an output.
    assert step.target
    kernel = step.kernel._replace(ground=False)
    reaching = step.target.derive(kernel)
    move = Step(AVG_POOL, Kernel.of(reaching.dims, 1)._replace(ground=True), step.source, reaching)
    spread = run(
        step._replace(kernel=kernel, source=reaching), run(move, features)[:-1], weight, bias
    )
    return functional.pad(spread, (0, 0, 0, 1))


@traceable
def pool(features: Tensor, step: Step) -> Tensor:
    """A pool of whole samples gives a row for each, and no background."""
    pooled = run(step, features)
    return pooled[:-1] if step.kernel.ground and not step.target else pooled


def batch_norm(
    grid: Grid,
    ground: bool,
    features: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """From `features` on, the parameters are those of `torch.nn.functional.batch_norm`."""
    channels = features.shape[1]

    def vector(given: Tensor | None, default: float) -> Tensor:
        if given is None:
            return features.new_full((channels,), default, dtype=torch.float32)
        if given.shape != (channels,) or given.device != grid.device:
            raise ArgumentError(
                f"a batch norm of {given.numel()} channels on {given.device} cannot take "
                f"{channels} on {grid.device}"
            )
        return given.float().contiguous()

    figures = Statistics(vector(running_mean, 0), vector(running_var, 1), training, eps, momentum)
    step = Step(BATCH_NORM, WHOLE[ground], grid)
    normalised = run(step, features, vector(weight, 1), vector(bias, 0), figures)
    for given, updated in ((running_mean, figures.mean), (running_var, figures.variance)):
        if training and given is not None and given is not updated:
            given.copy_(updated)
    return normalised


def scatter(
    features: Tensor, coords: Tensor, samples: int, size: Sequence[int], ground: bool = False
) -> Tensor:
    """The dense tensor, [samples, channels, *size]."""
    field = features.new_zeros((samples, features.shape[1], *size))
    if ground:
        field.movedim(1, -1).copy_(features[-1])
        features = features[:-1]
    field.movedim(1, -1).index_put_(coords.long().unbind(1), features)
    return field


def dense(features: Tensor, grid: Grid, ground: bool) -> Tensor:
    if grid.size is None:
        raise ArgumentError("a sparse tensor without a size has no dense form")
    return scatter(features, grid.coords(), grid.samples, grid.size, ground)


@traceable
def flatten_field(features: Tensor, grid: Grid, ground: bool) -> Tensor:
    return dense(features, grid, ground).flatten(1)
