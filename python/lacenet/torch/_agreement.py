"""Holds an exported model to the module that it came from."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import lacenet
from lacenet._errors import DataError
from lacenet.torch._fractional import FractionalMaxPool
from lacenet.torch._queue import allows_tf32
from lacenet.torch._tensor import SparseTensor
from lacenet.torch._trace import Node, Trace

# Of the largest output: what rounding may do to a deep network.
_FLOAT32_TOLERANCE = 5e-4
_HALF_TOLERANCE = 0.02


def as_array(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.detach().float().cpu().numpy()


def remake(example: Any, x: SparseTensor, features: Tensor) -> Any:
    """A tensor like the example, whose sites are `x`'s, with its rows in the library's order."""
    if example is not x:
        return type(example)(features.clone(), x.coords, x.size, x.samples)
    return SparseTensor(
        features.clone(), x.coords, samples=x.samples, size=x.size, background=x.background
    )


class Comparison:
    def __init__(
        self, module: nn.Module, example: Any, x: SparseTensor, trace: Trace, chain: list[Node]
    ) -> None:
        self._module, self._example, self._x, self._chain = module, example, x, chain
        self._random = [
            node
            for node in trace.nodes
            if node.layer and node.layer.keys["type"] == "fractional_max_pool"
        ]
        rough = trace.types & {torch.float16, torch.bfloat16} or (
            x.features.is_cuda and allows_tf32()
        )
        self._tolerance = _HALF_TOLERANCE if rough else _FLOAT32_TOLERANCE

    def agrees(self, model: lacenet.Model, features: Tensor) -> bool:
        """On the features and on others, since ones or zeros hide much."""
        generator = torch.Generator().manual_seed(0)
        factors = torch.rand(features.shape, generator=generator, device="cpu") * 2 - 1
        largest = features.abs().amax(dim=0) if len(features) else features.new_ones(1)
        others = factors.to(features) * largest.where(largest > 0, 1)
        return self._agrees_on(model, features, True) and self._agrees_on(model, others, False)

    def _agrees_on(self, model: lacenet.Model, features: Tensor, is_example: bool) -> bool:
        x = self._x
        batch = lacenet.Batch(as_array(features), x.coords.cpu().numpy(), samples=x.samples)
        verdicts = []
        random = iter(self._random)

        def computed(node: Node) -> lacenet.Batch:
            """A new session draws the same regions each time."""
            if not node.layer:
                return batch
            session = lacenet.Session(model, device="cpu", threads=torch.get_num_threads())
            return session.features(batch, node.name)

        def pool_as_the_library(_pool: nn.Module, given: Any, y: SparseTensor) -> SparseTensor:
            node = next(random, None)
            if node is None or node not in self._chain:
                return y
            verdicts.append(self._same(computed(node.inputs[0]), given[0], is_example))
            pooled = computed(node)
            values = torch.from_numpy(pooled.features).to(y.features)
            coords = torch.as_tensor(pooled.coords)
            grid = SparseTensor(values, coords, samples=y.samples, size=y.size)._grid
            return y._on(grid, torch.cat([values, y.features[y._grid.count :]]), y._ground)

        with contextlib.ExitStack() as hooks:
            for part in self._module.modules():
                if isinstance(part, FractionalMaxPool):
                    hook = part.register_forward_hook(pool_as_the_library, prepend=True)
                    hooks.callback(hook.remove)
            result = self._module(remake(self._example, x, features))
        return all(verdicts) and self._same(computed(self._chain[-1]), result, is_example)

    def _same(self, found: lacenet.Batch, result: Any, is_example: bool) -> bool:
        if hasattr(result, "to_lacenet"):
            result = result.to_lacenet()
        if isinstance(result, SparseTensor):
            if not np.array_equal(np.asarray(found.coords), result.coords.cpu().numpy()):
                return False
            result = result.features
        if self._x._ground and len(result) == len(found.features) + 1:
            result = result[:-1]
        expected = as_array(result)
        finite = np.isfinite(expected)
        if is_example and not finite.all():
            raise DataError(
                "the module gives values that are not finite for the example, so its export "
                "cannot be checked"
            )
        if found.features.shape != expected.shape:
            return False
        allowed = self._tolerance * np.abs(expected[finite]).max(initial=0)
        return bool((np.abs(found.features[finite] - expected[finite]) <= allowed).all())
