"""Reading files, voxelising, and class trees."""

import pickle
import resource

import numpy as np
import pytest
from lines import lines
from PIL import Image

import lacenet


def test_a_mesh_and_a_labelled_scan_are_read(tmp_path):
    (tmp_path / "square.off").write_text("OFF\n4 1 0\n0 0 0\n1 0 0\n1 1 0\n0 1 7\n4 0 1 2 3\n")
    mesh = lacenet.read(tmp_path / "square.off")
    assert mesh["points"][3].tolist() == [0, 1, 7]
    assert mesh["triangles"].tolist() == [[0, 1, 2], [0, 2, 3]]

    scan = np.arange(12, dtype="<f4").reshape(3, 4)
    scan.tofile(tmp_path / "scan.bin")
    np.array([40, 10, 70], "<u4").tofile(tmp_path / "scan.label")
    expected = {"points": scan[:, :3], "intensity": scan[:, 3], "labels": np.array([40, 10, 70])}
    np.testing.assert_equal(lacenet.read(tmp_path / "scan.bin"), expected)


def test_strokes_tables_and_sites_are_read(tmp_path):
    (tmp_path / "a.ndjson").write_text('{"word": "t", "drawing": [[[1, 2], [3, 4]], [[5], [6]]]}\n')
    drawing = lacenet.read(tmp_path / "a.ndjson")
    assert drawing["points"][:, :2].tolist() == [[1, 3], [2, 4], [5, 6]]
    assert drawing["starts"].tolist() == [0, 2]

    (tmp_path / "a.csv").write_text("x,y,w,z\n1,2,0.5,3\n")
    event = lacenet.read(tmp_path / "a.csv", weight="w", target=["z"])
    np.testing.assert_equal(event, {"features": [1, 2], "targets": [3], "weight": 0.5})

    lines(3).save(tmp_path / "lines.safetensors")
    data = lacenet.Data(tmp_path / "lines.safetensors")
    assert [sample["label"] for sample in data] == [0, 1, 0]
    np.testing.assert_equal(data[-1]["coords"], lines(3).coords[12:, 1:])
    with pytest.raises(IndexError):
        data[3]
    with pytest.raises(lacenet.ArgumentError, match="without a network"):
        data.batch()
    with pytest.raises(lacenet.ArgumentError, match="holds 3 samples"):
        lacenet.read(tmp_path / "lines.safetensors")


def test_a_batch_file_is_replaced_whole_or_not_at_all(tmp_path):
    file, link = tmp_path / "lines.safetensors", tmp_path / "link.safetensors"
    lines(3).save(file)
    file.chmod(0o600)
    link.symlink_to(file)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(lacenet.FileError, match=r"link\.safetensors: cannot write: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            lines(100).save(link)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(lacenet.Data(file)) == 3 and set(tmp_path.iterdir()) == {file, link}

    lines(100).save(link)
    assert len(lacenet.Data(file)) == 100 and file.stat().st_mode & 0o777 == 0o600
    with pytest.raises(lacenet.FileError, match="missing/a: cannot write: No such file"):
        lines(3).save(tmp_path / "missing/a")


def test_a_folder_gives_the_batches_that_a_run_would_see(tmp_path, device):
    pictures = np.random.default_rng(0).integers(0, 256, (2, 28, 28), np.uint8)
    for name, picture in zip(["cat", "dog"], pictures):
        (tmp_path / name).mkdir()
        Image.fromarray(picture).save(tmp_path / name / "1.png")
    data = lacenet.Data(tmp_path, "mnist", threads=1)
    assert data.classes == data.model.classes == ["cat", "dog"]
    np.testing.assert_equal(data[1], {"pixels": pictures[1, :, :, None], "label": 1})
    assert pickle.loads(pickle.dumps(data)).batch([1, 0]).labels.tolist() == [1, 0]

    from_batch = lacenet.Session(data.model, device=device, threads=1).predict(data.batch())
    from_files = lacenet.predict(data.model, tmp_path, device=device, threads=1)
    np.testing.assert_allclose(from_batch, from_files, atol=1e-6)
    first, again, other = (data.batch([0], augment=seed).features for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    with pytest.raises(lacenet.ArgumentError, match="no sample 2"):
        data.batch([2])


@pytest.mark.parametrize("rows, dims", [(0, 3), (1, 1), (3000, 3), (500, 4)])
def test_voxels_are_numpys(rows, dims):
    random = np.random.default_rng(rows)
    points, features = random.normal(size=(rows, dims)), random.normal(size=(rows, 2))
    voxels = lacenet.voxelize(points, 0.5, features, threads=1)
    sites, owner = np.unique(np.floor(points / 0.5), axis=0, return_inverse=True)
    means = [features[owner.ravel() == site].mean(0) for site in range(len(sites))]
    np.testing.assert_equal(voxels.coords, sites)
    np.testing.assert_equal(voxels.site_of_row, owner.ravel())
    np.testing.assert_allclose(voxels.features, np.reshape(means, (-1, 2)), atol=1e-6)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (([[0, np.inf]], 1), "row 0"),
        (([[0, 0]], 0), "voxel size above 0"),
        (([[0] * 5], 1), "1 to 4 dimensions"),
        (([[0, 0]], 1, [[1], [2]]), "1 coordinate rows but 2"),
    ],
)
def test_bad_points_are_refused(arguments, message):
    with pytest.raises(lacenet.Error, match=message):
        lacenet.voxelize(*arguments)


def test_a_tree_is_built_or_loaded_and_becomes_a_layer(tmp_path):
    built = lacenet.Tree("thing")
    animal = built.add_child(0, "animal")
    for parent, name in [(0, "car"), (animal, "cat"), (animal, "dog")]:
        built.add_child(parent, name)
    (tmp_path / "tree.txt").write_text("thing animal\nthing car\nanimal cat\nanimal dog\n")
    for tree in (built, lacenet.Tree.load(tmp_path / "tree.txt")):
        assert (tree.classes, tree.parents) == (["car", "cat", "dog"], [3, 4, 4, -1, 3])
        assert [tree.name(node) for node in tree.nodes_at_depth(1)] == ["animal", "car"]
        assert (len(tree), tree.height(0), tree.leaf_count(0)) == (5, 2, 3)
    assert (built.children(animal), built.parent(3), built.depth(3)) == ([3, 4], animal, 2)
    with pytest.raises(lacenet.ArgumentError, match="no node 5"):
        built.depth(5)
    layer = {"name": "t", "type": "tree_linear", "parents": built.parents}
    model = lacenet.Model({"dims": 1, "channels": 7, "size": 1, "layers": [layer]})
    assert model.tensors["t.weight"].shape == (5, 7)
