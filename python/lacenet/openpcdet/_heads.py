"""For each kind of head: its branches, and the keys of the layer `boxes` that decodes them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from lacenet._errors import UnsupportedError

Config = Mapping[str, Any]
_CENTER_KEYS = {"center": "center", "center_z": "z", "dim": "size", "rot": "cos_sin"}


def refuse(condition: Any, what: str) -> None:
    if condition:
        raise UnsupportedError(f"cannot export a detector with {what}")


def center_branches(head: Any) -> dict[Any, nn.Module]:
    return {
        (number, name): branch
        for number, task in enumerate(head.heads_list)
        for name, branch in task.named_children()
    }


def anchor_branches(head: Any) -> dict[Any, nn.Module]:
    names = ("conv_cls", "conv_box", "conv_dir_cls")
    return {name: getattr(head, name) for name in names if getattr(head, name) is not None}


def _center_suppression(own: Config) -> tuple[dict[str, Any], Any]:
    """The keys, and the IoU's weights if it is used."""
    post = own["POST_PROCESSING"]
    nms = post["NMS_CONFIG"]
    keys = {"overlap": nms["NMS_THRESH"], "most": nms["NMS_POST_MAXSIZE"]}
    if own.get("IOU_BRANCH"):
        return {**keys, "by_class": True}, own["RECTIFIER"]
    weights = post["IOU_RECTIFIER"] if post.get("USE_IOU_TO_RECTIFY_SCORE") else None
    if nms["NMS_TYPE"] == "class_specific_nms":  # which has no use for its limits
        refuse(nms.get("SCORE_THRESH"), "a SCORE_THRESH under NMS_CONFIG")
        return {"overlap": nms["NMS_THRESH"], "by_class": True}, weights
    refuse(nms["NMS_TYPE"] != "nms_gpu", f"the NMS_TYPE {nms['NMS_TYPE']}")
    before = min(post["MAX_OBJ_PER_SAMPLE"], nms["NMS_PRE_MAXSIZE"])
    return {**keys, "candidates": before}, weights


def center_boxes(cfg: Config, encoding: Config, channels: Mapping[Any, int]) -> dict[str, Any]:
    own, classes = cfg["MODEL"]["DENSE_HEAD"], list(cfg["CLASS_NAMES"])
    refuse(own.get("DOUBLE_FLIP"), "DOUBLE_FLIP")
    suppression, iou_weights = _center_suppression(own)
    read = dict(_CENTER_KEYS)
    if "vel" in own["SEPARATE_HEAD_CFG"]["HEAD_ORDER"]:
        read["vel"] = "velocity"
    if iou_weights is not None and (0, "iou") in channels:
        read["iou"], suppression["iou_weight"] = "iou", iou_weights
    proposals = [
        {"head": head, "class": classes.index(name), "score": channels[head, "hm"] + place}
        | {key: channels[head, branch] for branch, key in read.items()}
        for head, names in enumerate(own["CLASS_NAMES_EACH_HEAD"])
        for place, name in enumerate(name for name in names if name in classes)
    ]
    post, stride = own["POST_PROCESSING"], own["TARGET_ASSIGNER_CONFIG"]["FEATURE_MAP_STRIDE"]
    return {
        "origin": encoding["range"][:2],
        "step": [stride * width for width in encoding["voxel"][:2]],
        "threshold": post["SCORE_THRESH"] or 0,
        "candidates": post["MAX_OBJ_PER_SAMPLE"],
        "limits": post["POST_CENTER_LIMIT_RANGE"],
        **suppression,
        "proposals": proposals,
    }


def _anchor_grid(anchors: torch.Tensor) -> dict[str, list[float]]:
    """`anchors` is [y, x, anchor, values]."""
    origin = anchors[0, 0, 0, :2]
    step = (anchors[-1, -1, 0, :2] - origin) / (torch.tensor(anchors.shape[1::-1]) - 1).clamp(min=1)
    refuse(not torch.allclose(anchors[..., :2], anchors[:, :, :1, :2]), "anchors on several grids")
    return {"origin": origin.tolist(), "step": step.tolist()}


def anchor_boxes(cfg: Config, head: Any, channels: Mapping[Any, int]) -> dict[str, Any]:
    own, post = cfg["MODEL"]["DENSE_HEAD"], cfg["MODEL"]["POST_PROCESSING"]
    nms, coder = post["NMS_CONFIG"], head.box_coder
    anchors = torch.cat([each.cpu().double() for each in head.anchors], dim=-3)
    refuse(type(coder).__name__ != "ResidualCoder", f"the BOX_CODER {type(coder).__name__}")
    refuse(len(anchors) > 1, "several anchor_bottom_heights")
    refuse(nms["NMS_TYPE"] != "nms_gpu", f"the NMS_TYPE {nms['NMS_TYPE']}")
    refuse(nms.get("MULTI_CLASSES_NMS"), "MULTI_CLASSES_NMS")
    refuse(post.get("OUTPUT_RAW_SCORE"), "OUTPUT_RAW_SCORE")
    anchors = anchors[0].flatten(2, 3)
    heading, after = ("cos_sin", 8) if coder.encode_angle_by_sincos else ("yaw", 7)
    refuse(coder.code_size - after not in (0, 2), f"a code_size of {coder.code_size}")
    offsets = {"center": 0, "z": 2, "size": 3, heading: 6}
    if coder.code_size > after:
        offsets["velocity"] = after
    keys, bins, proposals = {}, own.get("NUM_DIR_BINS"), []
    for number, anchor in enumerate(anchors[0, 0]):
        box = channels["conv_box"] + number * coder.code_size
        proposals.append(
            {"classes": head.num_class, "score": channels["conv_cls"] + number * head.num_class}
            | {key: box + offset for key, offset in offsets.items()}
            | {"anchor": anchor[2:7].tolist()}
        )
        if "conv_dir_cls" in channels:
            proposals[-1]["direction"] = channels["conv_dir_cls"] + number * bins
            offset = own["DIR_OFFSET"] - own["DIR_LIMIT_OFFSET"] * math.tau / bins
            keys = {"direction_bins": bins, "direction_offset": offset}
    return {
        **_anchor_grid(anchors),
        **keys,
        "threshold": post["SCORE_THRESH"] or 0,
        "candidates": nms["NMS_PRE_MAXSIZE"],
        "overlap": nms["NMS_THRESH"],
        "most": nms["NMS_POST_MAXSIZE"],
        "proposals": proposals,
    }
