"""Models, batches, sessions and trainers."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from lines import NETWORK, lines

import lacenet
from lacenet import Batch, Model, Session, Trainer

ONE_KERNEL = {
    "dims": 1,
    "channels": 1,
    "background": "zero",
    "layers": [
        {"name": "c", "type": "conv", "submanifold": True, "kernel": 3, "channels": np.int64(1)}
    ],
}
DENSE = {
    "dims": 2,
    "channels": 1,
    "size": [2, 3],
    "layers": [{"type": "flatten"}, {"name": "l", "type": "linear", "channels": 1}],
}


@pytest.fixture
def session(device):
    model = Model(ONE_KERNEL, tensors={"c.weight": [[[1]], [[10]], [[100]]]})
    return Session(model, device=device, threads=1)


def test_a_known_kernel_gives_known_rows_in_the_order_given(session):
    batch = Batch([[3], [1], [2]], [[0, 2], [0, 0], [0, 1]])
    assert session.predict(batch).tolist() == [[32], [210], [321]]
    by_site = session.features(batch, "c")
    assert by_site.coords.tolist() == [[0, 0], [0, 1], [0, 2]]
    assert by_site.features.tolist() == [[210], [321], [32]]


def test_points_strided_arrays_and_later_changes_are_taken(session):
    features = np.array([[1, 9], [2, 9], [3, 9]], np.float64)
    batch = Batch(features[:, :1], points=[[0, 0.1], [0, 0.7], [0, 1.2]], voxel=0.5)
    assert session.predict(batch).tolist() == [[210], [321], [32]]
    batch.features = 2 * features[:, :1]
    assert session.predict(batch).tolist() == [[420], [642], [64]]


def test_an_empty_batch_gives_no_rows(session):
    assert session.predict(Batch(np.zeros((0, 1)), np.zeros((0, 2)))).shape == (0, 1)


def test_a_dense_batch_must_have_the_networks_field(device):
    model = Model(DENSE, tensors={"l.weight": np.arange(6).reshape(6, 1)})
    session = Session(model, device=device, threads=1)
    assert session.predict(Batch(np.arange(6).reshape(1, 2, 3, 1))).tolist() == [[55]]
    with pytest.raises(lacenet.DataError, match=r"\(3, 2\), but the network's is \(2, 3\)"):
        session.predict(Batch(np.zeros((1, 3, 2, 1))))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Batch(np.ones((6, 1)), np.zeros((5, 2))), "5 coordinate rows but 6 feature"),
        (lambda: Batch([[1]], [[0, 0.5]]), "whole numbers"),
        (lambda: Batch([[1]], [[0, 2**31]]), "fit in 32 bits"),
        (lambda: Batch([1], [[0, 0]]), "features must have 2 axes"),
        (lambda: Batch([["a"]], [[0, 0]]), "must hold numbers"),
        (lambda: Batch([[1, 2]], [[0, 0]]), "2 channels, but the network takes 1"),
        (lambda: Batch([[1]], points=[[0, np.nan]]), "row 0"),
        (lambda: Batch([[1]], [[0, 0]], samples=2**32 + 1), "out of range"),
        (lambda: Batch([[1]], [[0, 0]], labels=[0], weights=[1, 1]), "as many rows"),
        (lambda: Batch([[1]], [[0, 0]], targets=[[1, 2]]), "2 targets"),
    ],
)
def test_bad_batches_are_refused(session, make, message):
    with pytest.raises(lacenet.Error, match=message) as raised:
        session.predict(make())
    assert isinstance(raised.value, ValueError)


def test_statuses_become_exceptions(tmp_path):
    with pytest.raises(OSError, match="absent"):
        Model.load(tmp_path / "absent")
    with pytest.raises(lacenet.DataError, match='unknown key "colour"'):
        Model({**NETWORK, "colour": 1})
    with pytest.raises(lacenet.DataError, match=r"is F32 \[2, 8\], but its layer needs F32 \[8, 2"):
        Model(NETWORK, tensors={"out.weight": np.zeros((2, 8))})
    with pytest.raises(lacenet.ArgumentError, match="one of auto, cpu"):
        Session(Model(NETWORK), device="tpu")
    with pytest.raises(lacenet.DeviceError):
        Session(Model(NETWORK), device="cuda", gpu=99)
    with pytest.raises(lacenet.ArgumentError, match="zero byte"):
        Model(NETWORK).save(f"{tmp_path}/a\0b")


def test_a_model_survives_a_file_and_a_pickle(tmp_path):
    model = Model({**NETWORK, "classes": ["montée", "fall"]}, seed=3)
    model.save(tmp_path / "é.safetensors")
    assert model.tensors["c.weight"].shape == (9, 1, 8)
    assert not np.array_equal(model.tensors["c.weight"], Model(NETWORK).tensors["c.weight"])
    for copy in (Model.load(tmp_path / "é.safetensors"), pickle.loads(pickle.dumps(model))):
        assert copy.network == model.network and copy.classes == ["montée", "fall"]
        np.testing.assert_equal(copy.tensors, model.tensors)


def test_a_trainer_learns_and_leaves_its_model_alone(device):
    model, batch = Model(NETWORK), lines()
    before = model.tensors
    trainer = Trainer(model, device=device, threads=1)
    losses = [trainer.step(batch) for _ in range(40)]
    assert losses[-1] < 0.05 < losses[0]
    guesses = Session(trainer.model(), device=device, threads=1).predict(batch).argmax(1)
    assert guesses.tolist() == batch.labels.tolist()
    np.testing.assert_equal(model.tensors, before)


def test_divergence_is_an_exception(device):
    model = Model({**NETWORK, "train": {"optimizer": "sgd", "lr": 1e30}})
    trainer = Trainer(model, device=device, threads=1)
    with pytest.raises(lacenet.DivergedError):
        for _ in range(5):
            trainer.step(lines())


def test_threads_may_share_a_session(session):
    def predict(value):
        return session.predict(Batch(np.full((500, 1), value), np.c_[np.arange(500), [0] * 500]))

    with ThreadPoolExecutor(4) as pool:
        for value, rows in enumerate(pool.map(predict, range(40))):
            assert (rows == 10 * value).all()
