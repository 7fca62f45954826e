"""Predicting and training on one batch at a time."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from ctypes import byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lacenet import _c, _views
from lacenet._batch import Batch
from lacenet._errors import BY_STATUS, CancelledError, DataError
from lacenet._job import Job
from lacenet._library import check, declare
from lacenet._model import Model
from lacenet._points import Points

_create = _c.status_function("lace_session_create_with", c_void_p, c_void_p, c_void_p, c_void_p)
_run = _c.status_function("lace_session_run", c_void_p, c_void_p, c_void_p, c_int32)
_features = _c.status_function("lace_session_features", c_void_p, c_void_p, c_char_p, c_void_p)
_memory = declare("lace_session_memory", c_size_t, c_void_p)
_trim = declare("lace_session_trim", None, c_void_p)
_cancel = declare("lace_session_cancel", None, c_void_p)
_free = declare("lace_session_free", None, c_void_p)
_create_trainer = _c.status_function(
    "lace_trainer_create", c_void_p, c_void_p, c_int64, c_int64, c_void_p
)
_step = _c.status_function("lace_trainer_step", c_void_p, c_void_p, c_void_p)
_losses = declare("lace_trainer_losses", c_int32, c_void_p, c_void_p, c_int32)
_trained_model = _c.status_function("lace_trainer_model", c_void_p, c_void_p)
_free_trainer = declare("lace_trainer_free", None, c_void_p)


@functools.cache
def _explain(device: str) -> None:
    """Warns, once, if "auto" passes over a GPU. Only the library's runs can warn."""
    if device == "auto":
        with Job({}) as job:
            job.info(None)


def _check_call(status: int) -> None:
    """Elsewhere this status stands for Ctrl-C."""
    if BY_STATUS.get(status) is KeyboardInterrupt:
        raise CancelledError("the call was cancelled")
    check(status)


class _Turns:
    """A lock for each process, since a fork's copy may be held by a thread that it lacks. The
    library refuses an object that was in the middle of a call then."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            yield


class _Intake:
    """Checks what C cannot see, as it is given no shapes."""

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"expected a lacenet.Model, not {type(model).__name__}; see Model.load")
        network = model.network
        self.dims: int = network["dims"]
        size = network.get("size")
        self.field = tuple(np.broadcast_to(size, self.dims).tolist()) if size else None
        self.outputs: int = model._outputs

    def __call__(self, batch: Batch | Points) -> _c.Batch:
        if isinstance(batch, Points):
            return batch._struct()
        if not isinstance(batch, Batch):
            raise TypeError(f"expected a lacenet.Batch, not {type(batch).__name__}")
        struct = batch._struct(self.dims)
        batch._check_field(self.field)
        targets = struct.owner.targets
        if targets is not None and targets.shape[1] != self.outputs:
            raise DataError(
                f"the batch has {targets.shape[1]} targets, but the network {self.outputs} outputs"
            )
        return struct


class Session:
    """Predicts with a model. Threads that share a session take turns: give each its own.

    With a `memory_limit`, in bytes, it computes in tiles or raises OutOfMemoryError.
    """

    def __init__(
        self,
        model: Model,
        *,
        device: str = "auto",
        precision: str | None = None,
        threads: int = 0,
        gpu: int = 0,
        seed: int = 0,
        memory_limit: int = 0,
    ) -> None:
        self._intake, self._model = _Intake(model), model
        compute = _c.compute(device, precision, threads, gpu, seed)
        _explain(device)
        resources = _c.Resources(memory_limit=memory_limit)
        self._handle = _c.Handle(_free, _create, model._handle, byref(compute), byref(resources))
        self._turn = _Turns()

    def predict(self, batch: Batch | Points) -> NDArray[np.float32]:
        """The first output: a row per sample if it is a field of size 1, else per input row."""
        return self._run(batch, [None], np.float32)[0]

    def classify(self, batch: Batch | Points, output: str | None = None) -> NDArray[np.int32]:
        """The class id of each row of an output, by default the first; -1 where there is none."""
        return self._run(batch, [output], np.int32)[0][:, 0]

    def run(
        self, batch: Batch | Points, outputs: Sequence[str] | None = None
    ) -> dict[str, NDArray[Any]]:
        """Every output by its name, from one pass; or those outputs and layers that are named.

        Rows that are sites have their coordinates under "<name>.coords".
        """
        if outputs is None:
            ports = self._model.signature.outputs
            outputs = [*ports, *(f"{name}.coords" for name in ports if ports[name].rows == "sites")]
        names = [outputs] if isinstance(outputs, str) else list(outputs)
        return dict(zip(names, self._run(batch, names, np.float32)))

    def features(self, batch: Batch | Points, layer: str) -> Batch:
        """The named layer's active sites, in coordinate order, with their values."""
        output, struct = _c.Output(), self._intake(batch)
        with self._turn():
            _check_call(_features(self._handle, byref(struct), _c.text(layer), byref(output)))
            return Batch(
                _c.copy_of(output.values, (output.rows, output.channels), np.float32),
                _c.copy_of(output.coords, (output.rows, 1 + self._intake.dims), np.int32),
                samples=struct.samples,
            )

    @property
    def memory(self) -> int:
        """The bytes that it holds, as `memory_limit` counts them."""
        return int(_memory(self._handle))

    def trim(self) -> None:
        """Gives back all but the weights. The next call takes what it needs again."""
        with self._turn():
            _trim(self._handle)

    def cancel(self) -> None:
        """From another thread: the call in progress raises CancelledError before its next layer."""
        _cancel(self._handle)

    def _run(
        self, batch: Batch | Points, names: Sequence[str | None], dtype: Any
    ) -> list[NDArray[Any]]:
        struct, views = self._intake(batch), (_c.View * len(names))()
        for view, name in zip(views, names):
            view.name = None if name is None else _c.text(name)
            view.type = _c.ARRAY_TYPES.index(dtype)
        with self._turn():
            _check_call(_run(self._handle, byref(struct), views, len(views)))
            return [_views.copy_of(view) for view in views]


class Trainer:
    """Trains its own copy of a model's weights, as the network's "train" section says.

    The cosine and one-cycle schedules need `total_steps`, the exponential `steps_per_epoch`.
    """

    def __init__(
        self,
        model: Model,
        total_steps: int = 0,
        steps_per_epoch: int = 0,
        *,
        device: str = "auto",
        precision: str | None = None,
        threads: int = 0,
        gpu: int = 0,
        seed: int = 0,
    ) -> None:
        self._intake, self._model = _Intake(model), model
        compute = byref(_c.compute(device, precision, threads, gpu, seed))
        _explain(device)
        self._handle = _c.Handle(
            _free_trainer, _create_trainer, model._handle, compute, total_steps, steps_per_epoch
        )
        self._turn = _Turns()

    def step(self, batch: Batch) -> float:
        """Runs forward, backward and the optimiser, and gives the weighted sum of the losses."""
        loss = c_double()
        with self._turn():
            check(_step(self._handle, byref(self._intake(batch)), byref(loss)))
        return loss.value

    @property
    def losses(self) -> dict[str, float]:
        """Each loss of the latest step by its name, without its weight."""
        with self._turn():
            return dict(
                zip(self._model.signature.losses, _c.listed(_losses, c_double, self._handle))
            )

    def model(self) -> Model:
        """Makes a model of the weights as they now stand."""
        with self._turn():
            return Model._made_by(_trained_model, self._handle)
