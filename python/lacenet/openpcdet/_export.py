"""The backbones are traced, the head is read from its weights, and the whole is checked."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import lacenet
import lacenet.torch
from lacenet._errors import UnsupportedError
from lacenet.openpcdet import _heads
from lacenet.openpcdet._heads import Config, refuse
from lacenet.openpcdet._tail import Tail, convs_of
from lacenet.spconv import SparseConvTensor
from lacenet.spconv.conv import SparseConvolution

_STAGES = {
    "CenterHead": ("backbone_3d", "map_to_bev_module", "backbone_2d"),
    "AnchorHeadSingle": ("backbone_3d", "map_to_bev_module", "backbone_2d"),
    "VoxelNeXtHead": ("backbone_3d",),
}
_TOLERANCE = 5e-4  # of a map's largest value


def _encoding(data: Config, defaults: Mapping[str, float] | None) -> dict[str, Any]:
    steps = {step["NAME"]: step for step in data["DATA_PROCESSOR"]}
    refuse("transform_points_to_voxels" not in steps, "no step transform_points_to_voxels")
    voxels = steps["transform_points_to_voxels"]
    return {
        "encoder": "voxels",
        "range": [*map(float, data["POINT_CLOUD_RANGE"])],
        "voxel": [*map(float, voxels["VOXEL_SIZE"])],
        "most_points": voxels["MAX_POINTS_PER_VOXEL"],
        "most_voxels": voxels["MAX_NUMBER_OF_VOXELS"]["test"],
        "features": list(data["POINT_FEATURE_ENCODING"]["used_feature_list"]),
        **({"defaults": dict(defaults)} if defaults else {}),
    }


def _example(size: list[int], channels: int) -> tuple[Tensor, Tensor]:
    """Features, and sites in two opposite corners of the field."""
    generator = torch.Generator().manual_seed(0)
    near = (torch.rand([min(length, 40) for length in size], generator=generator) < 0.05).nonzero()
    sites = torch.cat([near, torch.tensor(size) - 1 - near]).unique(dim=0)
    features = torch.randn(len(sites), channels, generator=generator)
    return features, nn.functional.pad(sites, (1, 0)).int()


def _on_cpu(module: nn.Module) -> Any:
    return copy.deepcopy(module).cpu().float().eval()


class _Backbones(nn.Module):
    def __init__(self, model: nn.Module, stages: tuple[str, ...]) -> None:
        super().__init__()
        for name in stages:
            if getattr(model, name, None) is not None:
                self.add_module(name, _on_cpu(getattr(model, name)))

    def forward(self, features: Tensor, coords: Tensor) -> Any:
        batch = {"voxel_features": features, "voxel_coords": coords, "batch_size": 1}
        for stage in self.children():
            batch = stage(batch)
        return batch[
            "spatial_features_2d" if "spatial_features" in batch else "encoded_spconv_tensor"
        ]


class _Levels(nn.Module):
    """VoxelNeXt's backbone as far as it merges them, which it does by editing coordinates."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone_3d = backbone

    def forward(self, features: Tensor, coords: Tensor) -> Any:
        backbone = self.backbone_3d
        levels = [backbone.conv_input(SparseConvTensor(features, coords, backbone.sparse_shape, 1))]
        for number in range(1, 7):
            levels.append(getattr(backbone, f"conv{number}")(levels[-1]))
        return tuple(levels[-3:])


def _trace_levels(backbone: Any, example: tuple[Tensor, Tensor], size: list[int]) -> Tail:
    refuse(not hasattr(backbone, "bev_out"), f"VoxelNeXtHead on {type(backbone).__name__}")
    levels = _Levels(backbone)
    tail = Tail(lacenet.torch.export(levels, example, size=size))
    merged = tail.merge_levels([[*map(int, level.spatial_shape)] for level in levels(*example)])
    tail.add_convs("plane", convs_of(backbone.conv_out) + convs_of(backbone.shared_conv), merged)
    return tail


def _rows(x: Any) -> Any:
    """In the order of their sites."""
    return x.movedim(1, -1).flatten(0, -2) if isinstance(x, Tensor) else x.to_lacenet().features


def _check(
    model: lacenet.Model, example: Any, maps: dict[Any, Any], channels: dict[Any, int]
) -> None:
    session = lacenet.Session(model, device="cpu", threads=torch.get_num_threads())
    found = session.features(lacenet.Batch(*(each.numpy() for each in example)), "maps").features
    for key, first in channels.items():
        wanted = _rows(maps[key]).numpy()
        own, allowed = found[:, first : first + wanted.shape[1]], _TOLERANCE * np.abs(wanted).max()
        if own.shape != wanted.shape or not np.abs(own - wanted).max() <= allowed:
            raise UnsupportedError(
                f"the exported detector and the module differ in the head's branch {key}: it is "
                "not built as OpenPCDet's are"
            )


@torch.no_grad()
def export(
    model: Any, cfg: Config, *, defaults: Mapping[str, float] | None = None
) -> lacenet.Model:
    """Makes a model that goes from raw points to the output "boxes", and checks its head's maps.

    `model` must have been built after `lacenet.spconv.install()`. `cfg` is its whole configuration.
    `defaults` gives a number for each column that points may lack, as `{"timestamp": 0}`.
    """
    config = cfg["MODEL"]
    kind = config["DENSE_HEAD"]["NAME"]
    refuse(kind not in _STAGES, f"{kind}; the heads are {', '.join(_STAGES)}")
    refuse(config["VFE"]["NAME"] != "MeanVFE", f"{config['VFE']['NAME']} in place of MeanVFE")
    refuse(config.get("ROI_HEAD") or config.get("POINT_HEAD"), "a second stage")
    if not any(isinstance(each, SparseConvolution) for each in model.modules()):
        raise UnsupportedError("call lacenet.spconv.install() before importing pcdet")
    encoding, head = _encoding(cfg["DATA_CONFIG"], defaults), model.dense_head
    size = [*map(int, model.backbone_3d.sparse_shape)]
    example = _example(size, len(encoding["features"]))
    backbones = _Backbones(model, _STAGES[kind])
    if kind == "VoxelNeXtHead":
        tail = _trace_levels(backbones.backbone_3d, example, size)
    else:
        tail = Tail(lacenet.torch.export(backbones, example, size=size))
    x = backbones(*example)
    if kind == "CenterHead":
        tail.add_convs("shared", convs_of(head.shared_conv), tail.last)
        x = _on_cpu(head.shared_conv)(x)
    anchored = kind == "AnchorHeadSingle"
    branches = (_heads.anchor_branches if anchored else _heads.center_branches)(head)
    channels = tail.add_branches(branches, tail.last)
    if anchored:
        tail.add("boxes", "boxes", ["maps"], **_heads.anchor_boxes(cfg, head, channels))
    else:
        tail.add("boxes", "boxes", ["maps"], **_heads.center_boxes(cfg, encoding, channels))
    keys = {"input": encoding, "classes": list(cfg["CLASS_NAMES"])}
    exported = lacenet.Model({**tail.network, **keys}, tensors=tail.tensors)
    _check(exported, example, {key: _on_cpu(each)(x) for key, each in branches.items()}, channels)
    return exported
