"""A stand-in for MinkowskiEngine 0.5.4. See docs/minkowski.md."""

from typing import Any

from torch import nn

from lacenet.minkowski import (
    MinkowskiFunctional,
    MinkowskiNonlinearity,
    MinkowskiOps,
    MinkowskiPooling,
    _tracing,  # noqa: F401
    modules,
    utils,
)
from lacenet.minkowski._base import Tensor  # noqa: F401
from lacenet.minkowski._carriers import (
    MinkowskiBroadcast,
    MinkowskiBroadcastAddition,
    MinkowskiBroadcastConcatenation,
    MinkowskiBroadcastMultiplication,
    MinkowskiInterpolation,
    MinkowskiPruning,
    MinkowskiUnion,
)
from lacenet.minkowski._convolutions import (
    MinkowskiChannelwiseConvolution,
    MinkowskiConvolution,
    MinkowskiConvolutionBase,
    MinkowskiConvolutionTranspose,
    MinkowskiGenerativeConvolutionTranspose,
)
from lacenet.minkowski._install import install
from lacenet.minkowski._manager import CoordinateManager, CoordinateMapKey
from lacenet.minkowski._norms import (
    MinkowskiBatchNorm,
    MinkowskiInstanceNorm,
    MinkowskiStableInstanceNorm,
    MinkowskiSyncBatchNorm,
)
from lacenet.minkowski._region import KernelGenerator, convert_to_int_list, convert_to_int_tensor
from lacenet.minkowski._settings import (
    BroadcastMode,
    ConvolutionMode,
    CoordinateMapType,
    GPUMemoryAllocatorType,
    MinkowskiAlgorithm,
    PoolingMode,
    RegionType,
    SparseTensorOperationMode,
    SparseTensorQuantizationMode,
    clear_global_coordinate_manager,
    global_coordinate_manager,
    is_cuda_available,
    set_global_coordinate_manager,
    set_gpu_allocator,
    set_sparse_tensor_operation_mode,
    sparse_tensor_operation_mode,
)
from lacenet.minkowski._tensor import SparseTensor, TensorField
from lacenet.minkowski._windowed import MinkowskiModuleBase
from lacenet.minkowski.MinkowskiNonlinearity import *  # noqa: F403
from lacenet.minkowski.MinkowskiOps import *  # noqa: F403
from lacenet.minkowski.MinkowskiOps import _sum as sum
from lacenet.minkowski.MinkowskiPooling import *  # noqa: F403

__version__ = "0.5.4"


class MinkowskiNetwork(nn.Module):
    def __init__(self, D: int) -> None:
        super().__init__()
        self.D = D


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"lacenet's stand-in for MinkowskiEngine has no {name}: see docs/minkowski.md"
    )


__all__ = [
    "BroadcastMode",
    "ConvolutionMode",
    "CoordinateManager",
    "CoordinateMapKey",
    "CoordinateMapType",
    "GPUMemoryAllocatorType",
    "KernelGenerator",
    "MinkowskiAlgorithm",
    "MinkowskiBatchNorm",
    "MinkowskiBroadcast",
    "MinkowskiBroadcastAddition",
    "MinkowskiBroadcastConcatenation",
    "MinkowskiBroadcastMultiplication",
    "MinkowskiChannelwiseConvolution",
    "MinkowskiConvolution",
    "MinkowskiConvolutionBase",
    "MinkowskiConvolutionTranspose",
    "MinkowskiFunctional",
    "MinkowskiGenerativeConvolutionTranspose",
    "MinkowskiInstanceNorm",
    "MinkowskiInterpolation",
    "MinkowskiModuleBase",
    "MinkowskiNetwork",
    "MinkowskiPruning",
    "MinkowskiStableInstanceNorm",
    "MinkowskiSyncBatchNorm",
    "MinkowskiUnion",
    "PoolingMode",
    "RegionType",
    "SparseTensor",
    "SparseTensorOperationMode",
    "SparseTensorQuantizationMode",
    "TensorField",
    "clear_global_coordinate_manager",
    "convert_to_int_list",
    "convert_to_int_tensor",
    "global_coordinate_manager",
    "install",
    "is_cuda_available",
    "modules",
    "set_global_coordinate_manager",
    "set_gpu_allocator",
    "set_sparse_tensor_operation_mode",
    "sparse_tensor_operation_mode",
    "sum",
    "utils",
]
__all__ += MinkowskiNonlinearity.__all__
__all__ += MinkowskiOps.__all__
__all__ += MinkowskiPooling.__all__
