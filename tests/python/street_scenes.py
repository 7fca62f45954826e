"""Synthetic scans of cars and people, and a short training of a small CenterPoint on them."""

import sys
from pathlib import Path

import numpy as np
from torch_support import torch

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))
import detectors

functional = torch.nn.functional
REACH, VOXEL, GROUND = 9.6, 0.2, -1.7
CELL, SIDE = 8 * VOXEL, 12
SIZES = {"car": (4.2, 1.8, 1.5), "pedestrian": (0.7, 0.7, 1.8)}


def configuration(head="CenterHead"):
    cfg = detectors.configuration(head, [[name] for name in SIZES], REACH, VOXEL)
    cfg["MODEL"]["POST_PROCESSING"]["SCORE_THRESH"] = 0.2
    return cfg


def scene(random, density=1):
    """Points of x, y, z, intensity and time; and boxes of a class, x, y, z, their size and yaw."""
    parts = [
        random.uniform([-REACH, -REACH, GROUND], [REACH, REACH, GROUND + 0.05], (60 * density, 3))
    ]
    boxes = []
    for corner, label in zip(random.permutation(4), (0, 0, 1, 1)):
        size = np.array([*SIZES.values()][label]) * random.uniform(0.95, 1.05)
        x, y = np.array([corner % 2, corner // 2]) * 9 - 4.5 + random.uniform(-2, 2, 2)
        yaw = 0 if label else random.uniform(-0.7, 0.7)
        own = random.uniform(-0.5, 0.5, ((30 if label else 120) * density, 3))
        face = random.integers(3, size=len(own))
        own[range(len(own)), face] = np.sign(own[range(len(own)), face] + (face == 2)) / 2
        turn = [[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]]
        boxes.append([label, x, y, GROUND + size[2] / 2, *size, yaw])
        parts.append(own * size @ turn + boxes[-1][1:4])
    xyz = np.concatenate(parts)
    points = np.column_stack([xyz, random.random(len(xyz)), np.zeros(len(xyz))])
    return points.astype(np.float32), np.array(boxes, np.float32)


def loss_of(maps, boxes):
    """One class's. `boxes` is [samples, boxes, 7]."""
    place = (boxes[..., :2] + REACH) / CELL
    x, y = place.long().unbind(-1)
    samples = torch.arange(len(boxes))[:, None]
    heat = torch.zeros_like(maps["hm"])
    heat[samples, 0, y, x] = 1
    found = torch.cat([maps[name] for name in ("center", "center_z", "dim", "rot")], 1)
    yaw = boxes[..., 6:]
    wanted = torch.cat([place % 1, boxes[..., 2:3], boxes[..., 3:6].log(), yaw.cos(), yaw.sin()], 2)
    missed = functional.binary_cross_entropy_with_logits(maps["hm"], heat, reduction="sum")
    return missed / x.numel() + 8 * functional.l1_loss(found[samples, :, y, x], wanted)


def trained(steps, density=1):
    torch.manual_seed(0)
    cfg, random = configuration(), np.random.default_rng(0)
    model = detectors.Detector(cfg, 4, (0, 0))
    for task in model.dense_head.heads_list:
        torch.nn.init.constant_(task["hm"][-1].bias, -4)
    optimiser = torch.optim.Adam(model.parameters(), foreach=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.02 * min((step + 1) / 10, 2 - 2 * step / steps, 1)
        clouds, boxes = zip(*(scene(random, density) for _ in range(2)))
        tasks = model(*detectors.voxelise(cfg, [*map(torch.from_numpy, clouds)]), len(clouds))
        by_class = torch.from_numpy(np.stack(boxes))[..., 1:].chunk(2, dim=1)
        optimiser.zero_grad()
        sum(map(loss_of, tasks, by_class)).backward()
        optimiser.step()
    return model.eval(), cfg
