"""Small networks that read files, and what their encoders make of them."""

import numpy as np

import lacenet

QUIET = {"device": "cpu", "threads": 1, "progress": False}


def reader(dims, size=None, lattice="square", **keys):
    network = {"dims": dims, "background": "zero", "lattice": lattice, "input": keys}
    network["layers"] = [{"type": "global_pool"}, {"type": "linear", "activation": "softmax"}]
    return network | ({"size": size} if size else {})


def fitted(path, network):
    """The model that training on `path` would begin with."""
    return lacenet.Data(path, network, threads=1).model


def sites(path, network):
    """The coordinates and features of all the samples, in the order of the former."""
    batch = lacenet.Data(path, network, threads=1).batch()
    order = np.lexsort(batch.coords.T[::-1])
    return batch.coords[order], batch.features[order]
