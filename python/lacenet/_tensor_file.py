"""As much of safetensors as it takes to hand arrays to a run, and to fetch its predictions."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lacenet._c import Json, PathLike
from lacenet._whole_file import writing

TYPES = {"F32": np.dtype("<f4"), "I32": np.dtype("<i4")}
NAMES = {dtype: name for name, dtype in TYPES.items()}
LENGTH_BYTES = 8


def write(path: PathLike, tensors: Mapping[str, NDArray[Any]], metadata: dict[str, str]) -> None:
    header: Json = {"__metadata__": metadata}
    offset = 0
    for name, tensor in tensors.items():
        span = [offset, offset + tensor.nbytes]
        header[name] = {"dtype": NAMES[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
        offset += tensor.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % LENGTH_BYTES)
    with writing(path) as file:
        file.write(len(text).to_bytes(LENGTH_BYTES, "little") + text)
        for tensor in tensors.values():
            file.write(np.ascontiguousarray(tensor).ravel().data)


def read(path: PathLike, name: str) -> NDArray[Any]:
    with open(path, "rb") as file:
        entry = json.loads(file.read(int.from_bytes(file.read(LENGTH_BYTES), "little")))[name]
        begin, end = entry["data_offsets"]
        dtype = TYPES[entry["dtype"]]
        values = np.fromfile(file, dtype, (end - begin) // dtype.itemsize, offset=begin)
    return values.reshape(entry["shape"])
