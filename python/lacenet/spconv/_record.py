"""What a layer leaves under its `indice_key`."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from lacenet.torch._grid import Grid
from lacenet.torch._kernel import Kernel
from lacenet.torch._reference import neighbours


def _rows_of_sites(grid: Grid) -> Tensor:
    """The first row on each site, and then -1."""
    rows = grid.rows.first_rows() if grid.rows else torch.arange(grid.count, device=grid.device)
    return torch.cat([rows, rows.new_full((1,), -1)])


class IndiceData:
    """A layer's window and sites. The tables of pairs are worked out whenever they are read."""

    _MEMBERS = (
        *("indices", "spatial_shape", "out_indices", "out_spatial_shape", "_window"),
        *("ksize", "stride", "padding", "dilation", "is_subm", "transposed"),
    )

    def __init__(
        self,
        indices: Tensor,
        spatial_shape: Sequence[int],
        out_indices: Tensor,
        out_spatial_shape: Sequence[int],
        window: Kernel,
        transposed: bool,
    ) -> None:
        self.indices, self.spatial_shape = indices, list(spatial_shape)
        self.out_indices, self.out_spatial_shape = out_indices, list(out_spatial_shape)
        self.ksize, self.stride, self.padding, self.dilation = map(list, window[:4])
        self.is_subm, self.transposed, self._window = window.submanifold, transposed, window

    @property
    def pair_fwd(self) -> Tensor:
        """[taps, output rows]: the input row that each reads, or -1."""
        source, target = (
            Grid.create(rows, None, None) for rows in (self.indices, self.out_indices)
        )
        if self.transposed:
            writes = neighbours(self._window, target, source)
            reads = writes.new_full((target.count + 1, writes.shape[1]), -1)
            sites = torch.arange(source.count, device=source.device)[:, None].expand_as(writes)
            reads = reads.scatter_(0, writes % len(reads), sites)[:-1]
        else:
            reads = neighbours(self._window, source, target)
        reads = _rows_of_sites(source)[target.rows.spread(reads) if target.rows else reads]
        return reads.T.int().contiguous()

    @property
    def indice_pairs(self) -> Tensor:
        """[2, taps, rows]: each tap's input rows and output rows, filled up with -1."""
        reads = self.pair_fwd
        writes = (reads < 0).int().argsort(dim=1, stable=True)
        reads = reads.gather(1, writes)
        return torch.stack([reads, writes.int().masked_fill_(reads < 0, -1)])

    @property
    def indice_pair_num(self) -> Tensor:
        """The number of pairs at each tap."""
        return (self.pair_fwd >= 0).sum(dim=1, dtype=torch.int32)
