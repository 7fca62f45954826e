"""A problem that is learnt in a blink: rising lines against falling ones."""

import numpy as np

import lacenet

NETWORK = {
    "dims": 2,
    "channels": 1,
    "background": "zero",
    "layers": [
        {"name": "c", "type": "conv", "submanifold": True, "kernel": 3, "channels": 8},
        {"type": "global_pool", "activation": "relu"},
        {"name": "out", "type": "linear", "channels": 2, "activation": "softmax"},
    ],
    "train": {"optimizer": "adam", "lr": 0.05, "batch_size": 8, "epochs": 8},
}


def lines(count=32, **answers):
    along = np.arange(6)
    slopes = 1 - 2 * (np.arange(count) % 2)
    samples = [(np.ones((6, 1)), np.c_[along + i, slope * along]) for i, slope in enumerate(slopes)]
    return lacenet.Batch.stack(samples, **(answers or {"labels": np.arange(count) % 2}))
