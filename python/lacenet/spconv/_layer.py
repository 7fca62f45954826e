"""What spconv's convolutions and pools share."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from lacenet.spconv.core import ConvAlgo, SparseConvTensor
from lacenet.spconv.modules import SparseModule
from lacenet.torch._kernel import Kernel
from lacenet.torch._windowed import Windowed

_MOST_VOXELS = "max_num_voxels_during_training"
WINDOW = ("ndim", "kernel_size", "stride", "padding", "dilation", "subm")


def _start_count(state: dict[str, Any], prefix: str, *_: Any) -> None:
    """A checkpoint may come from a run that did not count."""
    state.setdefault(prefix + _MOST_VOXELS, torch.zeros(1, dtype=torch.int32))


class Layer(SparseModule, Windowed):
    subm = record_voxel_count = False

    def __init__(
        self, window: Kernel, subm: bool, indice_key: Any, algo: ConvAlgo | None, name: str | None
    ) -> None:
        super().__init__(name)
        self.ndim, self.subm, self.indice_key, self.algo = (
            len(window.kernel),
            subm,
            indice_key,
            algo,
        )
        self.kernel_size, self.stride, self.padding, self.dilation = map(list, window[:4])

    def _make_window(self) -> Kernel:
        if self.subm:
            window = Kernel.of(self.ndim, self.kernel_size, dilation=self.dilation)
            return window._replace(submanifold=True)
        return Kernel.of(self.ndim, self.kernel_size, self.stride, self.padding, self.dilation)

    def _count_voxels(self, device: torch.device | str | None = None) -> None:
        self.record_voxel_count = True
        self.register_buffer(_MOST_VOXELS, torch.zeros(1, dtype=torch.int32, device=device))
        self._register_load_state_dict_pre_hook(_start_count)  # type: ignore[no-untyped-call]

    def _counted(self, y: SparseConvTensor) -> SparseConvTensor:
        most = self.get_max_num_voxels() if self.record_voxel_count else None
        if most is not None:
            most.clamp_(min=y.indices.shape[0])
        return y

    def get_max_num_voxels(self) -> Tensor | None:
        """The most rows that the layer has given, if it was made with `record_voxel_count`."""
        return self._buffers.get(_MOST_VOXELS)
