"""CenterPoint, SECOND and VoxelNeXt at any width, with the members that OpenPCDet's models have.

`bench/detection.py` times them, and the tests train and export small ones.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from lacenet import spconv

Config = dict[str, Any]
BRANCHES = {"center": 2, "center_z": 1, "dim": 3, "rot": 2, "vel": 2}
NUSCENES = [
    ["car"],
    ["truck", "construction_vehicle"],
    ["bus", "trailer"],
    ["barrier"],
    ["motorcycle", "bicycle"],
    ["pedestrian", "traffic_cone"],
]


def configuration(head: str, tasks: list[list[str]], reach: float, voxel: float) -> Config:
    """nuScenes' has a `reach` of 54 m and a `voxel` of 0.075 m."""
    voxels = {
        "NAME": "transform_points_to_voxels",
        "VOXEL_SIZE": [voxel, voxel, 0.2],
        "MAX_POINTS_PER_VOXEL": 10,
        "MAX_NUMBER_OF_VOXELS": {"test": 160000},
    }
    nms = {
        "NMS_TYPE": "nms_gpu",
        "NMS_THRESH": 0.2,
        "NMS_PRE_MAXSIZE": 1000,
        "NMS_POST_MAXSIZE": 83,
    }
    post = {
        "SCORE_THRESH": 0.1,
        "MAX_OBJ_PER_SAMPLE": 500,
        "POST_CENTER_LIMIT_RANGE": [-61.2, -61.2, -10, 61.2, 61.2, 10],
        "NMS_CONFIG": nms,
    }
    dense_head = {
        "NAME": head,
        "CLASS_NAMES_EACH_HEAD": tasks,
        "SEPARATE_HEAD_CFG": {"HEAD_ORDER": list(BRANCHES)},
        "TARGET_ASSIGNER_CONFIG": {"FEATURE_MAP_STRIDE": 8},
        "POST_PROCESSING": post,
        "NUM_DIR_BINS": 2,
        "DIR_OFFSET": math.pi / 4,
        "DIR_LIMIT_OFFSET": 0,
    }
    return {
        "CLASS_NAMES": [name for task in tasks for name in task],
        "DATA_CONFIG": {
            "POINT_CLOUD_RANGE": [-reach, -reach, -5, reach, reach, 3],
            "DATA_PROCESSOR": [voxels],
            "POINT_FEATURE_ENCODING": {"used_feature_list": [*"xyz", "intensity", "timestamp"]},
        },
        "MODEL": {"VFE": {"NAME": "MeanVFE"}, "DENSE_HEAD": dense_head, "POST_PROCESSING": post},
    }


def sparse_unit(conv: Any) -> Any:
    return spconv.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels, 1e-3), nn.ReLU())


def dense_unit(conv: Any) -> nn.Sequential:
    return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels, 1e-3), nn.ReLU())


class Residual(spconv.SparseModule):
    def __init__(self, width: int, key: str) -> None:
        super().__init__()
        self.first = sparse_unit(spconv.SubMConv3d(width, width, 3, indice_key=key))
        self.conv = spconv.SubMConv3d(width, width, 3, indice_key=key)
        self.norm = nn.BatchNorm1d(width, 1e-3)

    def forward(self, x: Any) -> Any:
        y = self.conv(self.first(x))
        return y.replace_feature((self.norm(y.features) + x.features).relu())


class Backbone(nn.Module):
    """Each level after the first halves the field."""

    def __init__(self, side: int, widths: list[int], depth: int, last_padding: Any) -> None:
        super().__init__()
        self.sparse_shape = [41, side, side]
        self.conv_input = sparse_unit(spconv.SubMConv3d(5, widths[0], 3, indice_key="1"))
        self.levels = [f"conv{level + 1}" for level in range(len(widths))]
        for level, width in enumerate(widths):
            layers: list[Any] = [Residual(width, str(level + 1)) for _ in range(depth)]
            if level:
                padding = last_padding if level == 3 else 1
                down = spconv.SparseConv3d(widths[level - 1], width, 3, 2, padding, bias=False)
                layers.insert(0, sparse_unit(down))
            self.add_module(self.levels[level], spconv.SparseSequential(*layers))

    def run_levels(self, batch: Config) -> list[Any]:
        given = batch["voxel_features"], batch["voxel_coords"].int()
        x = [
            self.conv_input(spconv.SparseConvTensor(*given, self.sparse_shape, batch["batch_size"]))
        ]
        for name in self.levels:
            x.append(getattr(self, name)(x[-1]))
        return x[1:]


class TallBackbone(Backbone):
    """It ends two sites high."""

    def __init__(self, side: int, width: int, depth: int) -> None:
        super().__init__(side, [width, 2 * width, 4 * width, 8 * width], depth, (0, 1, 1))
        self.conv_out = sparse_unit(spconv.SparseConv3d(8 * width, 8 * width, (3, 1, 1), (2, 1, 1)))

    def forward(self, batch: Config) -> Config:
        batch["encoded_spconv_tensor"] = self.conv_out(self.run_levels(batch)[-1])
        return batch


class MergingBackbone(Backbone):
    """VoxelNeXt's: its last three levels are summed onto one sparse plane."""

    def __init__(self, side: int, width: int, depth: int) -> None:
        super().__init__(side, [width, 2 * width, 4 * width, *[8 * width] * 3], depth, 1)
        self.conv_out = sparse_unit(spconv.SparseConv2d(8 * width, 8 * width, 3, 1, 1))
        self.shared_conv = sparse_unit(spconv.SubMConv2d(8 * width, 8 * width, 3))

    def bev_out(self, levels: list[Any]) -> Any:
        places = [
            x.indices[:, [0, 2, 3]] * x.indices.new_tensor([1, step, step])
            for x, step in zip(levels, (1, 2, 4))
        ]
        sites, site_of_row = torch.cat(places).unique(dim=0, return_inverse=True)
        rows = torch.cat([x.features for x in levels])
        sums = rows.new_zeros(len(sites), rows.shape[1]).index_add(0, site_of_row, rows)
        return spconv.SparseConvTensor(
            sums, sites, levels[0].spatial_shape[1:], levels[0].batch_size
        )

    def forward(self, batch: Config) -> Config:
        plane = self.bev_out(self.run_levels(batch)[-3:])
        batch["encoded_spconv_tensor"] = self.shared_conv(self.conv_out(plane))
        return batch


class FoldHeight(nn.Module):
    def forward(self, batch: Config) -> Config:
        field = batch["encoded_spconv_tensor"].dense()
        samples, channels, height, *plane = field.shape
        batch["spatial_features"] = field.view(samples, channels * height, *plane)
        return batch


class Neck(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.blocks, self.ups = nn.ModuleList(), nn.ModuleList()
        for before, own, stride in (2 * width, width, 1), (width, 2 * width, 2):
            convs = [nn.Conv2d(before, own, 3, stride, bias=False)]
            convs += [nn.Conv2d(own, own, 3, padding=1, bias=False) for _ in range(depth)]
            self.blocks.append(nn.Sequential(nn.ZeroPad2d(1), *map(dense_unit, convs)))
            self.ups.append(
                dense_unit(nn.ConvTranspose2d(own, 2 * width, stride, stride, bias=False))
            )

    def forward(self, batch: Config) -> Config:
        x, scales = batch["spatial_features"], []
        for block, up in zip(self.blocks, self.ups):
            x = block(x)
            scales.append(up(x))
        batch["spatial_features_2d"] = torch.cat(scales, dim=1)
        return batch


class CenterHead(nn.Module):
    """Without `before` it is sparse, and has no shared convolution."""

    def __init__(self, tasks: list[list[str]], before: int | None, width: int) -> None:
        super().__init__()

        def branch(channels: int) -> Any:
            if before is None:
                hidden = sparse_unit(spconv.SubMConv2d(width, width, 1))
                return spconv.SparseSequential(hidden, spconv.SubMConv2d(width, channels, 1))
            hidden = dense_unit(nn.Conv2d(width, width, 3, padding=1))
            return nn.Sequential(hidden, nn.Conv2d(width, channels, 3, padding=1))

        self.shared_conv = before and dense_unit(nn.Conv2d(before, width, 3, padding=1))
        self.heads_list: Any = nn.ModuleList(
            nn.ModuleDict({name: branch(n) for name, n in {**BRANCHES, "hm": len(task)}.items()})
            for task in tasks
        )

    def forward(self, batch: Config) -> list[dict[str, Any]]:
        x = batch["encoded_spconv_tensor"]
        if self.shared_conv:
            x = self.shared_conv(batch["spatial_features_2d"])
        return [{name: branch(x) for name, branch in task.items()} for task in self.heads_list]


class ResidualCoder:
    code_size, encode_angle_by_sincos = 7, False


class AnchorHead(nn.Module):
    """Two headings of one size for each class, on a grid from edge to edge."""

    def __init__(self, classes: int, width: int, reach: float, side: int) -> None:
        super().__init__()
        self.num_class, self.box_coder = classes, ResidualCoder()
        self.conv_cls, self.conv_box, self.conv_dir_cls = (
            nn.Conv2d(width, 2 * classes * values, 1) for values in (classes, 7, 2)
        )
        self.anchors = [torch.zeros(1, side, side, 1, 2, 7) for _ in range(classes)]
        along = torch.linspace(-reach, reach, side)
        for number, anchors in enumerate(self.anchors):
            anchors[..., 0], anchors[..., 1] = along[:, None, None], along[:, None, None, None]
            anchors[..., 2:6] = torch.tensor([-1, 3.9, 1.6, 1.5]) / (1 + number)
            anchors[..., 1, 6] = 1.57

    def forward(self, batch: Config) -> list[Tensor]:
        convs = self.conv_cls, self.conv_box, self.conv_dir_cls
        return [conv(batch["spatial_features_2d"]).permute(0, 2, 3, 1) for conv in convs]


class Detector(nn.Module):
    """From voxels to its head's maps. The defaults give the published sizes."""

    def __init__(self, cfg: Config, width: int = 16, depths: tuple[int, int] = (2, 5)) -> None:
        super().__init__()
        head, data = cfg["MODEL"]["DENSE_HEAD"], cfg["DATA_CONFIG"]
        reach, tasks = data["POINT_CLOUD_RANGE"][3], head["CLASS_NAMES_EACH_HEAD"]
        side = round(2 * reach / data["DATA_PROCESSOR"][0]["VOXEL_SIZE"][0])
        is_sparse = head["NAME"] == "VoxelNeXtHead"
        self.backbone_3d = (MergingBackbone if is_sparse else TallBackbone)(side, width, depths[0])
        if not is_sparse:
            self.map_to_bev_module, self.backbone_2d = FoldHeight(), Neck(8 * width, depths[1])
        self.dense_head = (
            CenterHead(tasks, None, 8 * width)
            if is_sparse
            else CenterHead(tasks, 32 * width, 4 * width)
            if head["NAME"] == "CenterHead"
            else AnchorHead(len(cfg["CLASS_NAMES"]), 32 * width, reach, side // 8)
        )

    def forward(self, features: Tensor, coords: Tensor, samples: int = 1) -> Any:
        batch = {"voxel_features": features, "voxel_coords": coords, "batch_size": samples}
        for stage in self.children():
            batch = stage(batch)
        return batch


def voxelise(cfg: Config, clouds: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each voxel's mean, and its [sample, z, y, x]."""
    data = cfg["DATA_CONFIG"]
    step = data["DATA_PROCESSOR"][0]
    caps = step["MAX_NUMBER_OF_VOXELS"]["test"], step["MAX_POINTS_PER_VOXEL"]
    group = spconv.utils.PointToVoxel(
        step["VOXEL_SIZE"], data["POINT_CLOUD_RANGE"], 5, *caps, clouds[0].device
    )
    means, sites = [], []
    for sample, points in enumerate(clouds):
        members, cells, counts = group(points)
        means.append(members.sum(1) / counts[:, None])
        sites.append(nn.functional.pad(cells, (1, 0), value=sample))
    return torch.cat(means), torch.cat(sites)
