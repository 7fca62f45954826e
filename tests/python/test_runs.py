"""Whole runs, from arrays and from files."""

import os
import signal

import numpy as np
import pytest
from lines import NETWORK, lines

import lacenet


@pytest.fixture
def options(device):
    return {"device": device, "threads": 1, "progress": False}


def test_training_on_arrays_shows_its_epochs_and_learns(options, capsys):
    model, result = lacenet.train(NETWORK, lines(), lines(10), **{**options, "progress": True})
    assert "epoch 8/8  loss" in capsys.readouterr().err
    assert len(result["history"]) == 8 and "model" not in result
    assert lacenet.evaluate(model, lines(10), **options)["accuracy"] == 1
    direct = lacenet.Session(model, device=options["device"], threads=1).predict(lines(10))
    np.testing.assert_allclose(lacenet.predict(model, lines(10), **options), direct, atol=1e-6)


def test_regression_on_arrays_heeds_the_weights(options):
    features = np.tile([[1.0], [1.0]], (8, 1))
    batch = lacenet.Batch(features, targets=[[2, -1], [50, 50]] * 8, weights=[1, 0] * 8)
    network = {"dims": 1, "size": 1, "layers": [{"type": "linear"}], "train": {"lr": 0.1}}
    model, _ = lacenet.train(network, batch, epochs=30, set={"train.momentum": 0}, **options)
    guess = lacenet.predict(model, lacenet.Batch([[1]]), **options)
    np.testing.assert_allclose(guess, [[2, -1]], atol=0.2)


@pytest.mark.parametrize(
    "answers, message",
    [
        ({"targets": [[np.nan], [0]]}, 'value 0 of "targets" is not finite'),
        ({"targets": np.zeros((2, 0))}, "a row for each of the 2 samples"),
        ({"targets": [[0], [0]], "labels": [0, 1]}, "both"),
        ({"targets": np.zeros((12, 1))}, "give them a name"),
    ],
)
def test_targets_that_do_not_fit_are_refused(options, answers, message):
    with pytest.raises(lacenet.Error, match=message):
        lacenet.train(NETWORK, lines(2, **answers), **options)


def test_a_table_is_trained_on_described_and_converted(options, tmp_path):
    table = tmp_path / "events.csv"
    table.write_text("x,kind\n" + "-1,low\n1,high\n" * 8)
    network = {"dims": 1, "size": 1, "layers": [{"type": "linear", "activation": "softmax"}]}
    run = lacenet.train(network, table, out=tmp_path / "run", label="kind", **options)
    assert run.model.classes == ["high", "low"] == lacenet.info(table, label="kind")["classes"]
    assert lacenet.info(run.result["model"])["parameters"] == 4
    lacenet.write_predictions(run.model, table, tmp_path / "out.csv", **options)
    assert (tmp_path / "out.csv").read_text().splitlines()[0] == "sample,class,high,low"
    lacenet.convert(run.model, tmp_path / "net.json")
    assert lacenet.info(tmp_path / "net.json")["kind"] == "network"
    assert "mnist" in lacenet.info()["recipes"]


def test_a_sample_is_drawn(options, tmp_path):
    lacenet.show(lines(), tmp_path / "line.png", network=NETWORK, sample=1, **options)
    assert (tmp_path / "line.png").read_bytes().startswith(b"\x89PNG")


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.parametrize("stop, error", [(interrupt, KeyboardInterrupt), ({}.popitem, KeyError)])
def test_a_stopped_run_resumes_to_the_same_bits(options, tmp_path, stop, error):
    def progress(report):
        if report.stage == "epoch" and report.figures["epoch"] == 3:
            stop()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(error):
        lacenet.train(NETWORK, lines(), out=tmp_path, **{**options, "progress": progress})
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler

    reports = []
    options["progress"] = reports.append
    resumed = lacenet.train(NETWORK, lines(), out=tmp_path, resume=True, **options)
    assert reports[0].figures["step"] == 12
    whole = lacenet.train(NETWORK, lines(), **options)
    np.testing.assert_equal(resumed.model.tensors, whole.model.tensors)


def test_dense_arrays_must_have_the_networks_field(options):
    layers = [{"type": "flatten"}, {"type": "linear"}]
    network, images = {"dims": 2, "size": 3, "layers": layers}, np.ones((4, 3, 3, 1))
    model, _ = lacenet.train(network, lacenet.Batch(images, targets=[1] * 4), epochs=1, **options)
    assert model.tensors["linear1.weight"].shape == (9, 1)
    channels_first = lacenet.Batch(images.transpose(0, 3, 1, 2), targets=[1] * 4)
    with pytest.raises(lacenet.DataError, match=r"field is \(1, 3\)"):
        lacenet.train(network, channels_first, **options)
    with pytest.raises(lacenet.DataError, match="^the batch: has no labels"):
        lacenet.evaluate(model, lacenet.Batch(images), **options)


def test_advice_names_keywords_not_flags(options, tmp_path):
    lacenet.train(NETWORK, lines(), epochs=1, out=tmp_path, **options)
    with pytest.raises(lacenet.Error, match="give `resume` .* `overwrite` .* another `out`$"):
        lacenet.train(NETWORK, lines(), epochs=1, out=tmp_path, **options)


def test_warnings_are_pythons(options):
    tree = {"layers.out": {"type": "tree_linear", "activation": "softmax"}}
    with pytest.warns(UserWarning, match="no hierarchy"):
        lacenet.train(NETWORK, lines(), epochs=1, set=tree, **options)


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="'learning_rate'"):
        lacenet.train(NETWORK, lines(), learning_rate=1)
    with pytest.raises(TypeError, match="Model.load"):
        lacenet.Session("model.safetensors")
    with pytest.raises(TypeError, match="arrays go in a Batch"):
        lacenet.train(NETWORK, np.zeros((3, 3)))
