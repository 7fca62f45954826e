"""Named inputs, outputs and losses, and the layers that carry rows between their kinds."""

import numpy as np
import pytest

from lacenet import Batch, DataError, Model, Session, Trainer

RNG = np.random.default_rng(0)
COORDS = np.c_[np.repeat([0, 2], 60), RNG.integers(-4, 4, (120, 2))]  # sample 1 is empty
FEATURES = RNG.normal(size=(120, 2)).astype(np.float32)
SITES, SITE_OF_ROW = np.unique(COORDS, axis=0, return_inverse=True)
SITE_OF_ROW = SITE_OF_ROW.ravel()
REDUCTIONS = {"avg": np.mean, "max": np.max, "sum": np.sum}


def network(layers, outputs, **more):
    outputs = [{"name": name, "layer": name, **settings} for name, settings in outputs.items()]
    return {
        "dims": 2,
        "channels": 2,
        "background": "zero",
        "layers": layers,
        "outputs": outputs,
        **more,
    }


def batch(**arrays):
    return Batch(FEATURES, COORDS, samples=3, arrays=arrays)


def by_site(reduce):
    return np.array([reduce(FEATURES[site == SITE_OF_ROW], axis=0) for site in range(len(SITES))])


@pytest.mark.parametrize("mode", REDUCTIONS)
def test_rows_go_from_points_to_sites_to_samples_and_back(mode, device):
    layers = [
        {"name": "own", "type": "points"},
        {"name": "sites", "type": "reduce", "mode": mode},
        {"name": "back", "type": "gather"},
        {"name": "weather", "type": "input", "rows": "samples", "channels": 1},
        {"name": "spread", "type": "gather", "to": "sites"},
        {"name": "whole", "type": "reduce", "inputs": ["own"], "to": "weather", "mode": mode},
    ]
    outputs = {"own": {}, "sites": {"rows": "sites"}, "back": {}, "spread": {}, "whole": {}}
    weather = np.array([[5], [6], [7]], np.float32)
    found = Session(Model(network(layers, outputs)), device=device).run(batch(weather=weather))
    reduce = REDUCTIONS[mode]
    expected = {
        "own": FEATURES,
        "sites": by_site(reduce),
        "back": by_site(reduce)[SITE_OF_ROW],
        "spread": weather[COORDS[:, 0]],
        "whole": [reduce(FEATURES[:60], axis=0), [0, 0], reduce(FEATURES[60:], axis=0)],
        "sites.coords": SITES,
    }
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("threshold", [-100, 0.3, 100])
def test_features_choose_the_sites(threshold, device):
    layers = [
        {"name": "score", "type": "linear", "channels": 1, "bias": False},
        {"name": "kept", "type": "select", "inputs": ["input", "score"], "threshold": threshold},
        {"name": "coarse", "type": "max_pool", "kernel": 2},
    ]
    model = Model(network(layers, {name: {"rows": "sites"} for name in ("kept", "coarse")}))
    found = Session(model, device=device).run(batch())
    chosen = by_site(np.mean) @ model.tensors["score.weight"].ravel() > threshold
    assert np.array_equal(found["kept.coords"], SITES[chosen])
    np.testing.assert_allclose(found["kept"], by_site(np.mean)[chosen], atol=1e-6)
    assert np.array_equal(found["coarse.coords"], np.unique(SITES[chosen] // [1, 2, 2], axis=0))


HEADS = [
    {"name": "trunk", "type": "points"},
    {"name": "kind", "type": "linear", "channels": 2, "activation": "softmax"},
    {"name": "charge", "type": "linear", "inputs": ["trunk"], "channels": 1},
    {"type": "global_pool", "inputs": ["input"], "mode": "max"},
    {"name": "event", "type": "linear", "channels": 3, "activation": "softmax"},
]
OUTPUTS = {"kind": {}, "charge": {}, "event": {}}
LABELS = {"kind": (FEATURES[:, 0] > 0) * 1, "charge": FEATURES[:, 1:] * 2, "event": [2, -1, 0]}


def test_a_step_takes_the_weighted_sum_of_losses_and_reports_each(device):
    losses = [{"output": "kind"}, {"output": "charge", "weight": 0.25}, {"output": "event"}]
    model = Model(network(HEADS, OUTPUTS, losses=losses, train={"optimizer": "sgd", "lr": 1}))
    found = Session(model, device=device).run(batch())
    error = found["charge"] - LABELS["charge"]
    trainer = Trainer(model, device=device)
    total = trainer.step(batch(**LABELS))
    expected = {
        "kind": -np.log(found["kind"][np.arange(120), LABELS["kind"]]).mean(),
        "charge": (error**2).mean(),
        "event": -np.log(found["event"][[0, 2], [2, 0]]).mean(),
    }
    assert trainer.losses == pytest.approx(expected, rel=1e-5)
    assert total == pytest.approx(sum(expected.values()) - 0.75 * expected["charge"], rel=1e-5)
    moved = model.tensors["charge.bias"] - trainer.model().tensors["charge.bias"]
    assert moved == pytest.approx(0.25 * 2 * error.mean(), rel=1e-4)


def test_what_is_missing_or_unreached_is_named(device):
    trainer = Trainer(Model(network(HEADS, OUTPUTS)), device=device)
    with pytest.raises(ValueError, match='"event"'):
        trainer.step(batch(kind=LABELS["kind"], charge=LABELS["charge"]))
    with pytest.raises(ValueError, match='"event"'):
        trainer.step(batch(**{**LABELS, "event": [0, 1]}))
    losses = [{"output": "kind"}, {"output": "event"}]
    with pytest.raises(DataError, match='"charge"'):
        Trainer(Model(network(HEADS, OUTPUTS, losses=losses)), device=device)
