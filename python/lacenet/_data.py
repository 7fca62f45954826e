"""Reading any supported file or folder."""

from __future__ import annotations

import functools
import itertools
import operator
import os
import threading
from collections.abc import Iterator, Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lacenet import _c, _views
from lacenet._batch import Batch
from lacenet._errors import ArgumentError
from lacenet._job import Job, Network
from lacenet._library import check, declare
from lacenet._model import Model
from lacenet._options import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

Sample = dict[str, NDArray[Any]]

_open = _c.status_function("lace_data_open", c_void_p, c_void_p, c_void_p)
_free = declare("lace_data_free", None, c_void_p)
_count = declare("lace_data_count", c_int64, c_void_p)
_class = declare("lace_data_class", c_char_p, c_void_p, c_int32)
_model = _c.status_function("lace_data_model", c_void_p, c_void_p)
_sample = _c.status_function("lace_data_sample", c_void_p, c_int64, c_void_p, c_void_p)
_batch = _c.status_function("lace_data_batch", c_void_p, c_void_p, c_int32, c_void_p, c_void_p)


class Data:
    """The samples of a file or folder. `data[i]` is one as its file holds it, in named arrays.

    With a `network`, `batch` encodes samples as its "input" section says. Of a folder with `train`
    and `test` halves, `training` chooses the first.
    """

    def __init__(
        self,
        path: _c.PathLike,
        network: Network | None = None,
        *,
        training: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self._reopen = functools.partial(Data, path, network, training=training, **options)
        self._locks: dict[int, threading.Lock] = {}
        self._job = job = Job(options)
        with job, job.watching():
            struct = _c.DataOptions(path=path, network=job.name(network), training=training)
            self._handle = _c.Handle(_free, _open, byref(job.run), byref(struct))

    @property
    def _lock(self) -> threading.Lock:
        """This process's: one that was held at a fork would stay held in the child."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def __len__(self) -> int:
        return int(_count(self._handle))

    def __getitem__(self, index: int) -> Sample:
        count, index = len(self), operator.index(index)
        if not -count <= index < count:
            raise IndexError(f"there is no sample {index} among {count}")
        arrays, found = POINTER(_c.Array)(), c_int32()
        with self._lock:
            check(_sample(self._handle, index % count, byref(arrays), byref(found)))
            return _c.arrays_by_name(arrays[: found.value])

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    @property
    def classes(self) -> list[str]:
        """The names that a sample's "label" stands for."""
        names = (_class(self._handle, label) for label in itertools.count())
        return [name.decode(errors="replace") for name in itertools.takewhile(bool, names)]

    @property
    def model(self) -> Model:
        """The network with what it leaves to the data filled in, and its own or initial weights."""
        return Model._made_by(_model, self._handle)

    def batch(self, indices: Sequence[int] | None = None, augment: int | None = None) -> Batch:
        """Encodes these samples, or all. `augment` seeds the network's random changes to them."""
        wanted = np.arange(len(self)) if indices is None else np.asarray(indices)
        if wanted.ndim != 1 or (wanted.size and wanted.dtype.kind not in "iu"):
            raise ArgumentError("indices must be a list of whole numbers")
        wanted = np.ascontiguousarray(wanted, np.int64)
        seeds = np.random.SeedSequence(augment or 0).generate_state(len(wanted), np.uint64)
        struct = _c.Batch()
        with self._lock:
            address = None if augment is None else seeds.ctypes.data
            check(_batch(self._handle, wanted.ctypes.data, len(wanted), address, byref(struct)))
            return self._copy(struct)

    def _copy(self, struct: _c.Batch) -> Batch:
        def optional(address: int | None, dtype: Any, *shape: int) -> NDArray[Any] | None:
            return _c.copy_of(address, shape, dtype) if address else None

        rows, labelled = struct.feature_rows, struct.label_rows
        field: tuple[int, ...] = (rows,)
        if not struct.coords and not struct.points:
            size = np.broadcast_to(self.model.network["size"], struct.dims)
            field = (struct.samples, *size.tolist())
        return Batch(
            _c.copy_of(struct.features, (*field, struct.channels), np.float32),
            optional(struct.coords, np.int32, rows, 1 + struct.dims),
            points=optional(struct.points, np.float64, rows, 1 + struct.dims),
            voxel=struct.voxel or 1,
            samples=struct.samples,
            labels=optional(struct.labels, np.int32, labelled),
            targets=optional(struct.targets, np.float32, labelled, self.model._outputs),
            weights=optional(struct.weights, np.float32, labelled),
            arrays={
                view.name.decode(): _views.copy_of(view)
                for view in struct.views[: struct.view_count]
            },
        )


def read(path: _c.PathLike, **options: Unpack[Options]) -> Sample:
    """The arrays of a file that holds one sample, such as a point cloud, a mesh or a picture."""
    data = Data(path, **options)
    if len(data) != 1:
        raise ArgumentError(f"{path} holds {len(data)} samples; open it with lacenet.Data")
    return data[0]
