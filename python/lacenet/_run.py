"""The program's commands, as functions."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacenet import _c, _tensor_file
from lacenet._errors import ArgumentError
from lacenet._job import Job, Network, Options, Samples
from lacenet._model import Model

if TYPE_CHECKING:
    from typing_extensions import Unpack

_train = _c.status_function("lace_run_train", c_void_p, c_void_p, c_void_p)
_eval = _c.status_function("lace_run_eval", c_void_p, c_void_p, c_void_p)
_predict = _c.status_function("lace_run_predict", c_void_p, c_void_p, c_void_p)
_show = _c.status_function("lace_run_show", c_void_p, c_void_p, c_void_p)
_convert = _c.status_function("lace_run_convert", c_void_p, c_char_p, c_char_p, c_char_p, c_void_p)


class Run(NamedTuple):
    """A trained model, and what `lacenet train --json` prints of its run."""

    model: Model
    result: _c.Json


def train(
    network: Network,
    train: Samples,
    test: Samples | None = None,
    *,
    out: _c.PathLike | None = None,
    epochs: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    start_from: _c.PathLike | Model | None = None,
    start_layers: int = 0,
    **options: Unpack[Options],
) -> Run:
    """Trains a network. The folder `out` keeps the model, checkpoints and report.

    After Ctrl-C, the same call with `resume=True` goes on from where it stopped.
    """
    if resume and out is None:
        raise ArgumentError("resume needs the run's folder, as `out`")
    with Job(options, epochs) as job:
        name = job.name(network)
        struct = _c.TrainOptions(
            network=name,
            train=job.data(train, name),
            test=job.data(test, name),
            out=job.temporary("run") if out is None else out,
            start_from=job.name(start_from),
            start_layers=start_layers,
            resume=resume,
            overwrite=overwrite,
        )
        result = job.call(_train, byref(struct))
        model = Model.load(Path(os.fsdecode(struct.out)) / "model.safetensors")
    if out is None:
        del result["model"], result["report"]
    return Run(model, result)


def evaluate(
    model: _c.PathLike | Model,
    data: Samples,
    *,
    repeat: int = 1,
    top_k: int = 5,
    **options: Unpack[Options],
) -> _c.Json:
    """Scores a model on labelled data, and gives what `lacenet eval --json` prints."""
    with Job(options) as job:
        name = job.name(model)
        struct = _c.EvalOptions(model=name, data=job.data(data, name), repeat=repeat, top_k=top_k)
        return job.call(_eval, byref(struct))


def predict(
    model: _c.PathLike | Model, data: Samples, *, repeat: int = 1, **options: Unpack[Options]
) -> NDArray[np.float32]:
    """A model's outputs: a row per sample, or per input row in the data's order."""
    with tempfile.TemporaryDirectory(prefix="lacenet-") as folder:
        out = Path(folder) / "prediction.safetensors"
        write_predictions(model, data, out, repeat=repeat, **options)
        return _tensor_file.read(out, "output")


def write_predictions(
    model: _c.PathLike | Model,
    data: Samples,
    out: _c.PathLike,
    *,
    repeat: int = 1,
    layer: str | None = None,
    nodes: Sequence[str] = (),
    confidence: float = 0,
    tile_points: int = 0,
    **options: Unpack[Options],
) -> _c.Json:
    """Writes predictions as `out`'s suffix says: .csv, .safetensors, .label, .las or .ply."""
    with Job(options) as job:
        name = job.name(model)
        struct = _c.PredictOptions(
            model=name,
            data=job.data(data, name),
            out=out,
            repeat=repeat,
            layer=layer,
            nodes=[nodes] if isinstance(nodes, str) else nodes,
            confidence=confidence,
            tile_points=tile_points,
        )
        return job.call(_predict, byref(struct))


def show(
    data: Samples,
    out: _c.PathLike,
    *,
    network: Network | None = None,
    sample: int = 0,
    **options: Unpack[Options],
) -> _c.Json:
    """Draws a sample to a PNG file; with a network, as each of its layers sees it."""
    with Job(options) as job:
        struct = _c.ShowOptions(
            data=job.name(data), out=out, network=job.name(network), sample=sample
        )
        return job.call(_show, byref(struct))


def _text(name: _c.PathLike | None) -> bytes | None:
    return None if name is None else _c.text(name)


def info(subject: Network | Samples | None = None, **options: Unpack[Options]) -> _c.Json:
    """Describes a network, a model, data or a hierarchy; with none, lists the recipes."""
    with Job(options) as job:
        return job.info(job.name(subject))


def convert(
    model: Network, out: _c.PathLike, *, network: Network | None = None, **options: Unpack[Options]
) -> _c.Json:
    """Writes a model as .safetensors, as .xml for TMVA, or as .json for its network alone.

    `network` gives the layers of a 2015 SparseConvNet's weights file.
    """
    with Job(options) as job:
        return job.call(_convert, _text(job.name(model)), _c.text(out), _text(job.name(network)))
