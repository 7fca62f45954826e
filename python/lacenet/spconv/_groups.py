"""The library's voxeliser, for float32 points on the host."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lacenet._library import check, declare
from lacenet.torch._kernel import MAX_DIMS, CAxes


class _PointGroups(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        *((name, c_int32) for name in ("dims", "channels")),
        *((name, c_float * MAX_DIMS) for name in ("origin", "voxel")),
        ("extent", CAxes),
        *((name, c_int32) for name in ("most_voxels", "most_points")),
        ("rows", c_int64),
        *((name, c_void_p) for name in ("points", "members", "coords", "counts", "voxel_of_point")),
        ("count", c_int32),
    ]


_group_points = declare("lace_group_points", c_int, ctypes.POINTER(_PointGroups))


def group_points(
    points: NDArray[np.float32], axes: Sequence[Sequence[Any]], most_voxels: int, most_points: int
) -> list[NDArray[Any]]:
    """The members, coordinates and counts of the voxels, and each point's voxel.

    `axes` has the origin, the voxel and the extent, each with the last axis first.
    """
    points = np.ascontiguousarray(points)
    (rows, channels), dims = points.shape, len(axes[0])
    room = min(rows, most_voxels)
    arrays: list[NDArray[Any]] = [
        np.empty((room, most_points, channels), np.float32),
        np.empty((room, dims), np.int32),
        np.empty(room, np.int32),
        np.empty(rows, np.int64),
    ]
    groups = _PointGroups(
        *(ctypes.sizeof(_PointGroups), dims, channels, *(tuple(each[::-1]) for each in axes)),
        *(room, most_points, rows, *(array.ctypes.data for array in (points, *arrays))),
    )
    check(_group_points(groups))
    for array in arrays[:3]:  # A view would keep, and pickle, the unused rest.
        array.resize((groups.count, *array.shape[1:]), refcheck=False)
    return arrays
