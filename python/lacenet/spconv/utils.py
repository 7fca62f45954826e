"""spconv's voxelisers, from both `spconv.utils` and `spconv.pytorch.utils`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lacenet._errors import ArgumentError
from lacenet.spconv import tensorview
from lacenet.spconv._groups import group_points


class PointToVoxel:
    """Groups xyz points into voxels with zyx indices. On every device, voxels are numbered as their
    first points come, and the first voxels and points are kept where there are too many."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        self.ndim, self.device = len(vsize_xyz), torch.device(device)
        self.num_point_features, self.max_num_voxels = num_point_features, max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        # In float32, so that points on a boundary fall on the side where spconv puts them.
        size = np.asarray(vsize_xyz, np.float32)[::-1]
        low, high = np.asarray(coors_range_xyz, np.float32).reshape(2, self.ndim)[:, ::-1]
        if not ((size > 0) & (high > low)).all():
            raise ArgumentError(f"voxels of {vsize_xyz} cannot fill the range {coors_range_xyz}")
        if max_num_voxels < 0 or max_num_points_per_voxel < 1:
            raise ArgumentError(
                f"there cannot be {max_num_voxels} voxels of {max_num_points_per_voxel} points"
            )
        self.vsize: list[float] = size.tolist()
        self.coors_range: list[float] = low.tolist() + high.tolist()
        self.grid_size = [int(float(cells) + 0.5) for cells in (high - low) / size]
        self.grid_stride = [int(np.prod(self.grid_size[axis + 1 :])) for axis in range(self.ndim)]

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def _keys(self, pc: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of the points that are in range, and the numbers of their cells."""
        keys, inside = (
            pc.new_zeros(len(pc), dtype=torch.int64),
            pc.new_ones(len(pc), dtype=torch.bool),
        )
        for axis, width in enumerate(self.grid_size):
            # By a tensor, since a GPU would multiply by a number's reciprocal.
            size = pc.new_full((), self.vsize[axis])
            cells = (pc[:, self.ndim - 1 - axis] - self.coors_range[axis]).div_(size).floor_()
            inside &= cells.clamp(0, width - 1) == cells
            keys.add_(cells.long(), alpha=self.grid_stride[axis])
        rows = inside.nonzero()[:, 0]
        return rows, keys.take(rows)

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The voxels' points, indices and numbers of points, and each point's voxel or -1."""
        if pc.ndim != 2 or pc.shape[1] != self.num_point_features or not pc.is_floating_point():
            raise ArgumentError(
                f"points must be floats in the shape [points, {self.num_point_features}], not "
                f"{pc.dtype} in the shape {list(pc.shape)}"
            )
        pc = pc if pc.dtype == torch.float64 else pc.float()
        if pc.is_cuda or pc.requires_grad or pc.dtype == torch.float64:
            voxels, indices, counts, voxel_of_point = self._group_by_sorting(pc)
        else:
            axes = (self.coors_range[: self.ndim], self.vsize, self.grid_size)
            limits = (self.max_num_voxels, self.max_num_points_per_voxel)
            arrays = group_points(pc.numpy(), axes, *limits)
            voxels, indices, counts, voxel_of_point = map(torch.from_numpy, arrays)
        if empty_mean:
            filled = torch.arange(voxels.shape[1], device=pc.device) < counts[:, None]
            means = voxels.sum(dim=1, keepdim=True) / counts[:, None, None]
            voxels = voxels.where(filled[:, :, None], means)
        return voxels, indices, counts, voxel_of_point

    def _group_by_sorting(self, pc: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """As the library does, for what it cannot take: a GPU's points, float64 and gradients."""
        rows, keys = self._keys(pc.detach())
        keys, by_cell = keys.sort(stable=True)
        rows, most = rows.take(by_cell), self.max_num_points_per_voxel
        keys, run, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
        starts = counts.cumsum(0) - counts
        kept = rows.take(starts).argsort()[: self.max_num_voxels]
        numbers = torch.arange(len(kept), device=pc.device)
        voxel_of_run = torch.full_like(counts, -1).scatter_(0, kept, numbers)
        voxel_of_point = rows.new_full((len(pc),), -1).scatter_(0, rows, voxel_of_run.take(run))

        counts, places = counts.take(kept).clamp(max=most), torch.arange(most, device=pc.device)
        filled = (places < counts[:, None])[:, :, None]
        members = rows.take((starts.take(kept)[:, None] + places).clamp(max=len(rows) - 1))
        voxels = nn.functional.embedding(members, pc).float().masked_fill_(~filled, 0)
        strides, widths = keys.new_tensor([self.grid_stride, self.grid_size])
        indices = keys.take(kept)[:, None] // strides % widths
        return voxels, indices.int(), counts.int(), voxel_of_point


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """Gives each point its voxel's features, or `invalid_value` if it is in none."""
    invalid = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, invalid])[pc_voxel_id.to(invalid.device)]


class Point2VoxelCPU3d(PointToVoxel):
    """The same for `cumm.tensorview` tensors."""

    def _voxelise(self, points: Any, empty_mean: bool) -> tuple[tensorview.Tensor, ...]:
        parts = self(torch.from_numpy(points.numpy()), empty_mean=empty_mean)
        return tuple(tensorview.from_numpy(part.numpy()) for part in parts)

    def point_to_voxel(
        self, points: Any, clear_voxels: bool = True
    ) -> tuple[tensorview.Tensor, ...]:
        return self._voxelise(points, False)

    def point_to_voxel_empty_mean(
        self, points: Any, clear_voxels: bool = True
    ) -> tuple[tensorview.Tensor, ...]:
        return self._voxelise(points, True)


Point2VoxelCPU1d = Point2VoxelCPU2d = Point2VoxelCPU4d = Point2VoxelCPU3d
