"""The geometry that layers are timed on: LiDAR scans as voxels."""

from __future__ import annotations

import io
import lzma
import struct
from pathlib import Path

import numpy as np

STREET_VOXEL = 0.05
COARSE_VOXEL = 0.2
AERIAL_VOXEL = 0.5
AERIAL_COPIES = 6
FILES = """semantickitti/scan_a.bin, semantickitti/scan_b.bin, semantickitti-npy/000700_points.npy,
semantickitti-npy/000750_points.npy, kitti/004139.bin and airborne/st_barth_100m.las, each
plain or as .xz"""


def read(path: Path) -> bytes:
    packed = path if path.suffix == ".xz" else path.with_name(path.name + ".xz")
    return lzma.decompress(packed.read_bytes()) if packed.exists() else path.read_bytes()


def kitti_points(path: Path) -> np.ndarray:
    return np.frombuffer(read(path), np.float32).reshape(-1, 4)[:, :3]


def npy_points(path: Path) -> np.ndarray:
    return np.asarray(np.load(io.BytesIO(read(path)))[:, :3])


def street_points(path: Path) -> np.ndarray:
    return npy_points(path) if ".npy" in path.suffixes else kitti_points(path)


def las_points(path: Path) -> np.ndarray:
    data = read(path)
    start, _, _, record_bytes, count = struct.unpack_from("<IIBHI", data, 96)
    scale, offset = np.reshape(struct.unpack_from("<6d", data, 131), (2, 3))
    return np.asarray(
        np.ndarray((count, 3), "<i4", data, start, (record_bytes, 4)) * scale + offset
    )


def batch(clouds: list[np.ndarray], voxel: float) -> np.ndarray:
    """Distinct [sample, x, y, z] rows in rising order. Each sample starts at 0."""
    samples = []
    for sample, points in enumerate(clouds):
        sites = np.floor(points.astype(np.float64) / voxel).astype(np.int64)
        sites -= sites.min(axis=0)
        size = sites.max(axis=0) + 1
        keys = np.unique(np.ravel_multi_index(tuple(sites.T), size))
        samples.append(np.column_stack([np.full(len(keys), sample), *np.unravel_index(keys, size)]))
    return np.concatenate(samples).astype(np.int32)


def turned(points: np.ndarray, angle: float) -> np.ndarray:
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.asarray(points @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]))


def shell(side: int) -> np.ndarray:
    """A sphere's surface, 1.25 voxels thick, as 3-D generative models have them."""
    squares = (np.arange(side, dtype=np.float32) - (side - 1) / 2) ** 2
    radius = np.sqrt(squares[:, None, None] + squares[:, None] + squares)
    return np.argwhere(abs(radius - (side / 2 - 1)) < 0.625)


def load(name: str, data: Path) -> np.ndarray:
    """`name` is scan, street, coarse (the street in larger voxels), aerial, kittiN (so many turned
    copies of one scan) or shellN (in a cube of that side)."""
    if name.startswith("shell"):
        return batch([shell(int(name[5:]))], 1)
    if name.startswith("kitti"):
        points = kitti_points(data / "kitti/004139.bin")
        return batch([turned(points, 0.7 * copy) for copy in range(int(name[5:]))], STREET_VOXEL)
    if name == "aerial":
        tile = las_points(data / "airborne/st_barth_100m.las")
        return batch([tile] * AERIAL_COPIES, AERIAL_VOXEL)
    clouds = [kitti_points(data / "semantickitti/scan_a.bin")]
    if name != "scan":
        clouds.append(kitti_points(data / "semantickitti/scan_b.bin"))
        for scan in ("000700", "000750"):
            clouds.append(npy_points(data / f"semantickitti-npy/{scan}_points.npy"))
        x, y, z = clouds[2].T
        clouds.append(np.column_stack([-y, x, z]))
    return batch(clouds, COARSE_VOXEL if name == "coarse" else STREET_VOXEL)
