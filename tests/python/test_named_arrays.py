"""Named arrays, from a batch in memory through its file to the commands and back."""

import json

import numpy as np
import pytest
from tensor_files import read_tensors

import lacenet

LAYERS = [
    {"name": "trunk", "type": "conv", "submanifold": True, "kernel": 3, "channels": 4},
    {"name": "depth", "type": "linear"},
    {"name": "angle", "type": "input", "rows": "samples", "channels": 2},
    {"name": "pooled", "type": "global_pool", "inputs": ["trunk"]},
    {"type": "concat", "inputs": ["pooled", "angle"]},
    {"name": "side", "type": "linear", "activation": "softmax"},
]
OUTPUTS = [{"name": name, "layer": name} for name in ("depth", "side")]
NETWORK = {"dims": 1, "background": "zero", "layers": LAYERS, "outputs": OUTPUTS}
NETWORK["train"] = {"epochs": 2, "batch_size": 2}


@pytest.fixture
def options(device):
    return {"device": device, "threads": 1, "progress": False}


def events(**more):
    random = np.random.default_rng(0)
    coords = np.c_[np.arange(40) // 5, random.integers(0, 9, 40)]
    arrays = {
        "depth": random.normal(size=(40, 4)).astype(np.float16)[:, :3],
        "depth.weights": random.random(40, np.float32),
        "angle": random.normal(size=(8, 2)).astype(np.float32),
        "side": np.arange(8, dtype=np.uint8) % 3,
    }
    return lacenet.Batch(random.normal(size=(40, 1)), coords, arrays=arrays | more)


def test_a_file_gives_back_its_arrays(tmp_path):
    batch, path = events(), tmp_path / "events.safetensors"
    batch.save(path)
    np.testing.assert_equal(lacenet.Data(path, NETWORK).batch().arrays, batch.arrays)
    np.testing.assert_equal(lacenet.Data(path)[1]["depth"], batch.arrays["depth"][5:10])
    with pytest.raises(lacenet.DataError, match='"odd" has 3 rows'):
        events(odd=[1, 2, 3]).save(path)
    with pytest.raises(lacenet.ArgumentError, match='"labels" from the batch'):
        events(labels=np.zeros(8)).save(path)


def test_the_commands_agree_with_a_session(options):
    model = lacenet.train(NETWORK, events(), **options).model
    answers = lacenet.predict(model, events(), **options)
    own = lacenet.Session(model, device=options["device"]).run(events())
    assert answers.keys() == own.keys() == {"depth", "side"}
    for name, values in own.items():
        np.testing.assert_allclose(answers[name], values, atol=1e-5)
    scores = lacenet.evaluate(model, events(), **options)["losses"]
    assert scores["side"]["accuracy"] == np.mean(answers["side"].argmax(1) == np.arange(8) % 3)


def test_a_run_stopped_within_an_epoch_keeps_each_losss_sums(options, tmp_path):
    def stop(report):
        if report.stage == "train":
            raise KeyboardInterrupt

    endless = {**NETWORK, "train": {"epochs": 1, "batch_size": 8, "copies": 100_000}}
    seen = 0
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            lacenet.train(
                endless, events(), out=tmp_path, resume=True, **options | {"progress": stop}
            )
        record = json.loads(read_tensors(tmp_path / "checkpoint.safetensors")[1]["run"])
        assert seen < 8 * record["step"] == record["later_sums"][0]["items"]
        assert record["sums"]["items"] == 40 * record["step"]
        seen = 8 * record["step"]
