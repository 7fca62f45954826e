"""Predicting and training on one batch at a time."""

from __future__ import annotations

import threading
from ctypes import byref, c_char_p, c_double, c_int64, c_void_p

import numpy as np
from numpy.typing import NDArray

from lacenet import _c
from lacenet._batch import Batch
from lacenet._errors import DataError
from lacenet._library import check, declare
from lacenet._model import Model

_create = _c.status_function("lace_session_create", c_void_p, c_void_p, c_void_p)
_predict = _c.status_function("lace_session_predict", c_void_p, c_void_p, c_void_p)
_features = _c.status_function("lace_session_features", c_void_p, c_void_p, c_char_p, c_void_p)
_free = declare("lace_session_free", None, c_void_p)
_create_trainer = _c.status_function(
    "lace_trainer_create", c_void_p, c_void_p, c_int64, c_int64, c_void_p
)
_step = _c.status_function("lace_trainer_step", c_void_p, c_void_p, c_void_p)
_trained_model = _c.status_function("lace_trainer_model", c_void_p, c_void_p)
_free_trainer = declare("lace_trainer_free", None, c_void_p)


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

    def __call__(self, batch: Batch) -> _c.Batch:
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
    """Predicts with a model. Threads that share a session take turns: give each its own."""

    def __init__(
        self,
        model: Model,
        *,
        device: str = "auto",
        precision: str | None = None,
        threads: int = 0,
        gpu: int = 0,
        seed: int = 0,
    ) -> None:
        self._intake = _Intake(model)
        compute = _c.compute(device, precision, threads, gpu, seed)
        self._handle = _c.Handle(_free, _create, model._handle, byref(compute))
        self._lock = threading.Lock()

    def predict(self, batch: Batch) -> NDArray[np.float32]:
        """A row per sample if the network ends in a field of size 1, else one per input row."""
        output = _c.Output()
        with self._lock:
            check(_predict(self._handle, byref(self._intake(batch)), byref(output)))
            return _c.copy_of(output.values, (output.rows, output.channels), np.float32)

    def features(self, batch: Batch, layer: str) -> Batch:
        """The named layer's active sites, in coordinate order, with their values."""
        output, struct = _c.Output(), self._intake(batch)
        with self._lock:
            check(_features(self._handle, byref(struct), _c.text(layer), byref(output)))
            return Batch(
                _c.copy_of(output.values, (output.rows, output.channels), np.float32),
                _c.copy_of(output.coords, (output.rows, 1 + struct.dims), np.int32),
                samples=struct.samples,
            )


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
        self._intake = _Intake(model)
        compute = byref(_c.compute(device, precision, threads, gpu, seed))
        self._handle = _c.Handle(
            _free_trainer, _create_trainer, model._handle, compute, total_steps, steps_per_epoch
        )
        self._lock = threading.Lock()

    def step(self, batch: Batch) -> float:
        """Runs forward, backward and the optimiser, and gives the batch's loss."""
        loss = c_double()
        with self._lock:
            check(_step(self._handle, byref(self._intake(batch)), byref(loss)))
        return loss.value

    def model(self) -> Model:
        """Makes a model of the weights as they now stand."""
        with self._lock:
            return Model._made_by(_trained_model, self._handle)
