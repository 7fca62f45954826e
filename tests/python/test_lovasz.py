"""The Lovász loss's gradient, against the one that sorting gives."""

import numpy as np

from lacenet import Batch, Model, Trainer

CLASSES = 4


def exact_gradient(logits, labels):
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    slopes, present = np.zeros_like(chances), np.unique(labels)
    for each in present:
        own = labels == each
        order = np.argsort(-np.abs(own - chances[:, each]))
        iou = (own.sum() - own[order].cumsum()) / (own.sum() + (~own[order]).cumsum())
        slopes[order, each] = -np.diff(iou, prepend=1) * np.where(own[order], -1, 1)
    return chances * (slopes - (chances * slopes).sum(1, keepdims=True)) / len(present)


def test_the_gradient_is_that_of_the_sorted_errors(device):
    random = np.random.default_rng(0)
    logits = np.repeat(random.normal(0, 2, (1500, CLASSES)), 2, 0)  # two points to a site
    labels = random.choice([-1, 0, 1, 3], len(logits), p=[0.1, 0.6, 0.25, 0.05])
    coords = np.c_[np.zeros(len(logits), int), np.arange(len(logits)) // 2]
    batch, steps = Batch(logits, coords, labels=labels), []
    for weight in (0, 3):
        network = {
            "dims": 1,
            "channels": CLASSES,
            "background": "zero",
            "layers": [
                {
                    "name": "head",
                    "type": "linear",
                    "channels": CLASSES,
                    "bias": False,
                    "activation": "softmax",
                }
            ],
            "train": {"lr": 1, "momentum": 0, "lovasz": weight},
        }
        (name,) = Model(network).tensors
        trainer = Trainer(Model(network, tensors={name: np.eye(CLASSES)}), device=device, threads=1)
        trainer.step(batch)
        steps.append(trainer.model().tensors[name])
    known = labels >= 0
    wanted = 3 * logits[known].T @ exact_gradient(logits[known], labels[known])
    np.testing.assert_allclose(steps[0] - steps[1], wanted, atol=0.01 * np.abs(wanted).max())
