"""spconv's voxelisers, from both `spconv.utils` and `spconv.pytorch.utils`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lacenet._errors import ArgumentError
from lacenet.spconv import tensorview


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
        self.vsize: list[float] = size.tolist()
        self.coors_range: list[float] = low.tolist() + high.tolist()
        self.grid_size = [int(float(cells) + 0.5) for cells in (high - low) / size]
        self.grid_stride = [int(np.prod(self.grid_size[axis + 1 :])) for axis in range(self.ndim)]

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def _cells(self, pc: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of the points that are in range, and their zyx cells."""
        offsets = pc[:, : self.ndim].flip(1) - pc.new_tensor(self.coors_range[: self.ndim])
        cells = (offsets / pc.new_tensor(self.vsize)).floor()
        inside = ((cells >= 0) & (cells < pc.new_tensor(self.grid_size))).all(dim=1).nonzero()[:, 0]
        return inside, cells[inside].long()

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The voxels' points, indices and numbers of points, and each point's voxel or -1."""
        if pc.ndim != 2 or pc.shape[1] != self.num_point_features or not pc.is_floating_point():
            raise ArgumentError(
                f"points must be floats in the shape [points, {self.num_point_features}], not "
                f"{pc.dtype} in the shape {list(pc.shape)}"
            )
        pc = pc.detach() if pc.dtype == torch.float64 else pc.detach().float()
        inside, cells = self._cells(pc)
        keys, by_cell = (cells * cells.new_tensor(self.grid_stride)).sum(dim=1).sort(stable=True)
        _, run, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
        starts = counts.cumsum(0) - counts
        place = torch.arange(len(keys), device=pc.device) - starts[run]
        firsts = by_cell[starts]
        kept_runs = firsts.argsort()[: self.max_num_voxels]
        voxel_of_run = torch.full_like(counts, -1)
        voxel_of_run[kept_runs] = torch.arange(len(kept_runs), device=pc.device)

        voxel, rows, most = voxel_of_run[run], inside[by_cell], self.max_num_points_per_voxel
        kept = ((voxel >= 0) & (place < most)).nonzero()[:, 0]
        voxels = pc.new_zeros((len(kept_runs), most, pc.shape[1]), dtype=torch.float32)
        voxels[voxel[kept], place[kept]] = pc[rows[kept]].float()
        counts = counts[kept_runs].clamp(max=most)
        if empty_mean:
            means = voxels.sum(dim=1, keepdim=True) / counts[:, None, None]
            filled = torch.arange(most, device=pc.device) < counts[:, None]
            voxels = torch.where(filled[:, :, None], voxels, means)
        voxel_of_point = rows.new_full((len(pc),), -1)
        voxel_of_point[rows] = voxel
        return voxels, cells[firsts[kept_runs]].int(), counts.int(), voxel_of_point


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
