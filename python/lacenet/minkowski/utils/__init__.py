"""Quantising, collation and initial weights."""

from lacenet.minkowski.utils import collation, init, quantization
from lacenet.minkowski.utils.collation import (
    SparseCollation,
    batch_sparse_collate,
    batched_coordinates,
    sparse_collate,
)
from lacenet.minkowski.utils.init import kaiming_normal_
from lacenet.minkowski.utils.quantization import (
    fnv_hash_vec,
    ravel_hash_vec,
    sparse_quantize,
    unique_coordinate_map,
)

__all__ = [
    "SparseCollation",
    "batch_sparse_collate",
    "batched_coordinates",
    "collation",
    "fnv_hash_vec",
    "init",
    "kaiming_normal_",
    "quantization",
    "ravel_hash_vec",
    "sparse_collate",
    "sparse_quantize",
    "unique_coordinate_map",
]
