"""MinkowskiEngine's enumerations, and the settings that it keeps for a process."""

from __future__ import annotations

from enum import Enum, IntEnum
from types import SimpleNamespace
from typing import Any

import torch


class RegionType(IntEnum):
    HYPER_CUBE = 0
    HYPER_CROSS = 1
    CUSTOM = 2


class SparseTensorQuantizationMode(Enum):
    RANDOM_SUBSAMPLE = 0
    UNWEIGHTED_AVERAGE = 1
    UNWEIGHTED_SUM = 2
    NO_QUANTIZATION = 3
    MAX_POOL = 4
    SPLAT_LINEAR_INTERPOLATION = 5


class SparseTensorOperationMode(Enum):
    SEPARATE_COORDINATE_MANAGER = 0
    SHARE_COORDINATE_MANAGER = 1


class PoolingMode(IntEnum):
    LOCAL_SUM_POOLING = 0
    LOCAL_AVG_POOLING = 1
    LOCAL_MAX_POOLING = 2
    GLOBAL_SUM_POOLING_DEFAULT = 3
    GLOBAL_AVG_POOLING_DEFAULT = 4
    GLOBAL_MAX_POOLING_DEFAULT = 5
    GLOBAL_SUM_POOLING_KERNEL = 6
    GLOBAL_AVG_POOLING_KERNEL = 7
    GLOBAL_MAX_POOLING_KERNEL = 8
    GLOBAL_SUM_POOLING_PYTORCH_INDEX = 9
    GLOBAL_AVG_POOLING_PYTORCH_INDEX = 10
    GLOBAL_MAX_POOLING_PYTORCH_INDEX = 11


class BroadcastMode(IntEnum):
    ELEMENTWISE_ADDITON = 0  # As it is spelt there.
    ELEMENTWISE_MULTIPLICATION = 1


# These four choose how MinkowskiEngine computes, not what. They are accepted and have no effect.


class MinkowskiAlgorithm(IntEnum):
    DEFAULT = 0
    MEMORY_EFFICIENT = 1
    SPEED_OPTIMIZED = 2


class ConvolutionMode(IntEnum):
    DEFAULT = 0
    DIRECT_GEMM = 1
    COPY_GEMM = 2


class GPUMemoryAllocatorType(IntEnum):
    PYTORCH = 0
    CUDA = 1


class CoordinateMapType(IntEnum):
    CPU = 0
    CUDA = 1


_process = SimpleNamespace(mode=SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER, manager=None)


def set_sparse_tensor_operation_mode(operation_mode: SparseTensorOperationMode) -> None:
    _process.mode = SparseTensorOperationMode(operation_mode)


def sparse_tensor_operation_mode() -> SparseTensorOperationMode:
    return SparseTensorOperationMode(_process.mode)


def global_coordinate_manager() -> Any:
    return _process.manager


def set_global_coordinate_manager(coordinate_manager: Any) -> None:
    _process.manager = coordinate_manager


def clear_global_coordinate_manager() -> None:
    _process.manager = None


def set_gpu_allocator(backend: GPUMemoryAllocatorType) -> None:
    """Memory always comes from PyTorch's allocator."""


def is_cuda_available() -> bool:
    return torch.cuda.is_available()
