"""Calls that must not give a wrong result in silence."""

import numpy as np
import pytest
from encoded import QUIET, reader

import lacenet


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"])
def test_one_of_several_processes_must_ask_to_train_alone(monkeypatch, variable):
    batch = lacenet.Batch(np.ones((2, 1)), [[0, 0], [1, 0]], labels=[0, 1])
    monkeypatch.setenv(variable, "3")
    with pytest.raises(lacenet.UnsupportedError, match=r"3 processes.*`alone`"):
        lacenet.train(reader(1), batch, epochs=1, **QUIET)
    assert lacenet.train(reader(1), batch, epochs=1, alone=True, **QUIET).result["samples"] == 2


def test_a_feature_that_overflows_names_its_place_in_the_data(tmp_path):
    rows = np.ones((40, 2))
    rows[27, 0] = 1e30
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header="a,target")
    network = {"dims": 1, "size": 1, "input": {"channel_scale": 1e20}}
    with pytest.raises(lacenet.DataError, match=r"a.csv: sample 27: row 0 .* not finite"):
        lacenet.train(network | {"layers": [{"type": "linear"}]}, tmp_path / "a.csv", **QUIET)


def test_strays_have_no_say_in_a_channel_scale(tmp_path):
    points = np.random.default_rng(0).uniform(0, [40, 40, 8], (500, 3))
    np.save(tmp_path / "a.npy", np.r_[points, [[5, 5, -900], [9, 9, 700]]])
    network = reader(3, encoder="cloud", voxel=1, features=["z"], channel_scale="max")
    scale = lacenet.Data(tmp_path / "a.npy", network).model.network["input"]["channel_scale"]
    assert scale == pytest.approx([1 / points[:, 2].max()])


@pytest.mark.parametrize("options", [{"set": {"input.voxel": 2}}, {"hierarchy": "a.tree"}])
def test_what_would_change_a_network_needs_one(tmp_path, options):
    np.save(tmp_path / "a.npy", np.eye(3))
    with pytest.raises(lacenet.ArgumentError, match="network"):
        lacenet.Data(tmp_path / "a.npy", **options)
