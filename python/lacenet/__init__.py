"""Convolutional networks on spatially sparse data. See docs/python.md."""

from lacenet._errors import (
    ArgumentError,
    DataError,
    DeviceError,
    DivergedError,
    Error,
    FileError,
    OutOfMemoryError,
    UnsupportedError,
)
from lacenet._library import version as _version

__version__ = _version

__all__ = [
    "ArgumentError",
    "DataError",
    "DeviceError",
    "DivergedError",
    "Error",
    "FileError",
    "OutOfMemoryError",
    "UnsupportedError",
]
