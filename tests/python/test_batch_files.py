"""What a sparse batch file may hold."""

import numpy as np
import pytest
from encoded import QUIET, reader
from tensor_files import write_tensors

import lacenet

COORDS = np.array([[1, 0], [0, 0], [1, 1]], np.int32)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e60])
def test_a_feature_that_is_not_finite_names_its_row(tmp_path, value):
    features = np.ones((3, 2))
    features[0, 1] = value
    write_tensors(tmp_path / "a.safetensors", {"coords": COORDS, "features": features})
    with pytest.raises(lacenet.DataError, match=r"row 0 has the feature .* in channel 1"):
        lacenet.Data(tmp_path / "a.safetensors")


def test_so_does_one_in_a_batch():
    batch = lacenet.Batch([[1], [2], [np.nan]], COORDS, labels=[0, 1])
    with pytest.raises(lacenet.DataError, match="row 2 has the feature nan"):
        lacenet.train(reader(1), batch, **QUIET)


def test_files_of_a_folder_must_agree_in_their_targets(tmp_path):
    for width in (1, 2):
        batch = lacenet.Batch(np.ones((3, 1)), COORDS, targets=np.ones((2, width)))
        batch.save(tmp_path / f"{width}.safetensors")
    with pytest.raises(lacenet.DataError, match="has 2 targets, where 1"):
        lacenet.Data(tmp_path, reader(1)).batch()
