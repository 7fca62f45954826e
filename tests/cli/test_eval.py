"""`eval` and `predict`: each figure is worked out again from the predictions."""

import shutil

import numpy as np
import pytest
from tensor_files import read_tensors, write_batch
from toys import (
    BODY,
    HEAD,
    labels_of,
    outputs_of,
    rows_of,
    write_lines,
    write_network,
    write_pictures,
)


def model_of(lacenet, folder, data, *flags, layers=(*BODY, HEAD), **keys):
    network = write_network(folder / "net.json", layers, **keys)
    lacenet("train", network, "--train", data, "--out", folder / "run", *flags)
    return folder / "run" / "model.safetensors"


def confusion_of(truth, guesses):
    return np.bincount(4 * truth + guesses, minlength=16).reshape(4, 4)


@pytest.fixture(scope="module")
def lines(lacenet, tmp_path_factory):
    """A model, and data on which it makes mistakes."""
    folder = tmp_path_factory.mktemp("lines")
    data = write_lines(folder / "lines.safetensors", 50, wrong=0.5)
    return model_of(lacenet, folder, data), data


@pytest.fixture(scope="module")
def tree(lacenet, tmp_path_factory):
    """A half-trained tree classifier, and its nested class folders."""
    folder = tmp_path_factory.mktemp("tree")
    data = write_pictures(folder / "pictures")
    layers = [*BODY, {**HEAD, "type": "tree_linear"}]
    return model_of(lacenet, folder, data, "--epochs", 4, layers=layers), data


def test_scores_of_a_classifier(lacenet, lines):
    truth, answers = labels_of(lines[1]), outputs_of(lacenet("predict", *lines).stdout, 4)
    scores = lacenet.json("eval", *lines, "--top-k", 2)
    chances = answers[np.arange(50), truth]
    assert scores["samples"] == 50
    assert scores["accuracy"] == pytest.approx(np.mean(answers.argmax(1) == truth))
    assert scores["nll"] == pytest.approx(-np.log(chances).mean())
    assert 0 < scores["top_k_error"] < 1 - scores["accuracy"]
    assert scores["top_k_error"] == pytest.approx(np.mean((answers > chances[:, None]).sum(1) >= 2))
    assert scores["confusion"] == confusion_of(truth, answers.argmax(1)).tolist()
    printed = lacenet("eval", *lines).stdout.splitlines()[-4:]
    assert [list(map(int, line.split()[1:])) for line in printed] == scores["confusion"]


def test_each_way_of_writing_gives_the_same(lacenet, lines, tmp_path):
    text = lacenet("predict", *lines).stdout
    lacenet("predict", *lines, "--out", tmp_path / "a.csv")
    lacenet("predict", *lines, "--out", tmp_path / "a.safetensors", "--batch-size", 7)
    assert (tmp_path / "a.csv").read_text() == text
    answers = read_tensors(tmp_path / "a.safetensors")[0]["output"]
    np.testing.assert_allclose(answers, outputs_of(text, 4), atol=1e-6)
    assert [int(row["class"]) for row in rows_of(text)] == answers.argmax(1).tolist()


def test_a_layers_features_are_dumped(lacenet, lines, tmp_path):
    weights, coords = read_tensors(lines[0])[0], read_tensors(lines[1])[0]["coords"]
    dumps = {}
    for layer in ("norm", "c2", "mean", "out"):
        lacenet("predict", *lines, "--layer", layer, "--out", tmp_path / "dump.safetensors")
        dumps[layer] = read_tensors(tmp_path / "dump.safetensors")[0]
    assert dumps["norm"]["output"].shape == (len(coords), 8)
    sites, features = dumps["c2"]["coords"], dumps["c2"]["output"]
    np.testing.assert_equal(sites, np.unique(coords // [1, 2, 2], axis=0))
    means = [features[sites[:, 0] == sample].mean(0) for sample in range(50)]
    np.testing.assert_allclose(dumps["mean"]["output"], means, atol=1e-5)
    odds = np.exp(means @ weights["out.weight"] + weights["out.bias"])
    np.testing.assert_allclose(dumps["out"]["output"], odds / odds.sum(1)[:, None], atol=1e-5)

    rows = rows_of(lacenet("predict", *lines, "--layer", "c2").stdout)
    assert [[int(row[k]) for k in ("sample", "axis_0", "axis_1")] for row in rows] == sites.tolist()
    assert "no layer" in lacenet.error("predict", *lines, "--layer", "c3", status=2)


@pytest.mark.parametrize("chance", ["pool", "augmentation"])
def test_repeated_passes_are_averaged(lacenet, tmp_path, chance):
    data = write_pictures(tmp_path / "pictures", 4)
    if chance == "pool":
        layers = [*BODY[:2], {"type": "fractional_max_pool", "ratio": 1.5}, *BODY[3:], HEAD]
        model = model_of(lacenet, tmp_path, data, layers=layers)
    else:
        model = model_of(lacenet, tmp_path, data, input={"augment": {"rotate": 20}})

    def answers(repeat, seed, *flags):
        flags = ["--repeat", repeat, "--seed", seed, *flags]
        return outputs_of(lacenet("predict", model, data, *flags).stdout, 4)

    many = answers(64, 1)
    assert 0 < abs(many - answers(64, 2)).mean() < abs(answers(2, 1) - answers(2, 2)).mean() / 2
    np.testing.assert_allclose(many.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(many, answers(64, 1, "--batch-size", 5), atol=1e-5)
    nll = -np.log(many[np.arange(16), np.arange(16) // 4]).mean()
    assert lacenet.json("eval", model, data, "--repeat", 64, "--seed", 1)["nll"] == pytest.approx(
        nll
    )


def test_iou_covers_the_classes_true_or_predicted(lacenet, tmp_path):
    data = write_lines(tmp_path / "lines", per_row=True, wrong=0.3)
    model = model_of(lacenet, tmp_path, data, layers=[*BODY[:2], HEAD])
    tensors = read_tensors(data)[0]
    order = np.random.default_rng(0).permutation(len(tensors["labels"]))
    truth = np.where(tensors["labels"] == 3, -1, tensors["labels"])[order]
    mixed = write_batch(
        tmp_path / "mixed", tensors["coords"][order], tensors["features"][order], truth
    )
    answers = outputs_of(lacenet("predict", model, mixed).stdout, 4)
    in_order = outputs_of(lacenet("predict", model, data).stdout, 4)
    np.testing.assert_allclose(answers, in_order[order], atol=1e-6)

    counts = confusion_of(truth[truth >= 0], answers.argmax(1)[truth >= 0])
    iou = counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal())
    scores = lacenet.json("eval", model, mixed)
    assert scores["accuracy"] == pytest.approx(counts.trace() / counts.sum())
    assert scores["iou"] == pytest.approx(dict(zip("0123", iou)))
    assert scores["miou"] == pytest.approx(iou.mean())


@pytest.fixture
def events(tmp_path):
    """A table, and its columns. Coarse values make ties."""
    random = np.random.default_rng(0)
    x, y, noise = random.integers(-2, 3, (3, 200))
    columns = {"x": x, "y": y, "sum": x + y + noise, "w": random.integers(1, 5, 200)}
    columns["signal"] = columns["sum"] > 0
    table = np.stack(list(columns.values()), 1)
    np.savetxt(tmp_path / "events.csv", table, "%d", ",", header=",".join(columns), comments="")
    return tmp_path / "events.csv", columns


def fit_events(lacenet, table, activation, *flags):
    layers = [{"type": "flatten"}, {"type": "linear", "activation": activation}]
    keys = {"dims": 1, "size": 2, "input": {"variables": ["x", "y"]}, "train": {"epochs": 10}}
    model = model_of(lacenet, table.parent, table, *flags, layers=layers, **keys)
    answers = outputs_of(lacenet("predict", model, table).stdout, 1)[:, 0]
    return answers, lacenet.json("eval", model, table, *flags)


def test_auc_counts_weights_and_ties(lacenet, events):
    table, columns = events
    answers, scores = fit_events(lacenet, table, "sigmoid", "--label", "signal", "--weight", "w")
    signal, weights = columns["signal"], columns["w"]
    wins = (np.sign(answers[signal, None] - answers[~signal]) + 1) / 2
    expected = np.average(wins, weights=np.outer(weights[signal], weights[~signal]))
    assert scores["auc"] == pytest.approx(expected) and expected > 0.8


def test_rmse_of_a_regression(lacenet, events):
    table, columns = events
    answers, scores = fit_events(lacenet, table, "identity", "--target", "sum", "--weight", "w")
    expected = np.average((answers - columns["sum"]) ** 2, weights=columns["w"]) ** 0.5
    assert scores["rmse"] == pytest.approx(expected) and expected < 1.6
    assert "accuracy" not in scores


def test_a_node_has_the_sum_of_its_leaves(lacenet, tree):
    flags = ["--node", "slanted", "--node", "straight", "--confidence", 0.55]
    rows = rows_of(lacenet("predict", *tree, *flags).stdout)
    depths = set()
    for row in rows:
        leaves = {name: float(value) for name, value in row.items() if "/" in name}
        groups = {name: float(row[name]) for name in ("slanted", "straight")}
        for group, chance in groups.items():
            below = [leaves[name] for name in leaves if name.startswith(group)]
            assert len(below) == 2 and chance == pytest.approx(sum(below))
        sure = [(name, p) for name, p in {**leaves, **groups}.items() if p >= 0.55]
        assert float(row["node_probability"]) == pytest.approx(sure[0][1] if sure else 1)
        assert not sure or row["node"] == sure[0][0]
        depths.add(len(sure))
    assert len(depths) > 1
    assert "curved" in lacenet.error("predict", *tree, "--node", "curved", status=2)


def test_accuracy_at_each_level(lacenet, tree):
    answers, truth = outputs_of(lacenet("predict", *tree).stdout, 4), np.arange(32) // 8
    groups = answers.reshape(-1, 2, 2).sum(2).argmax(1)
    expected = [np.mean(groups == truth // 2), np.mean(answers.argmax(1) == truth)]
    assert lacenet.json("eval", *tree)["level_accuracy"] == pytest.approx(expected)


def test_a_flat_classifier_can_be_given_a_hierarchy(lacenet, lines, tmp_path):
    (tmp_path / "tree.txt").write_text("odd 1\nodd 3\neven 0\neven 2\n")
    assert "--hierarchy" in lacenet.error("predict", *lines, "--node", "odd")
    text = lacenet("predict", *lines, "--node", "odd", "--hierarchy", tmp_path / "tree.txt").stdout
    table = outputs_of(text, 5)
    np.testing.assert_allclose(table[:, 0], table[:, 2] + table[:, 4], rtol=1e-6)


def test_classes_are_matched_by_name(lacenet, tree, tmp_path):
    model, data = tree
    shutil.copytree(data / "straight", tmp_path / "straight")
    whole = lacenet.json("eval", model, data)["confusion"]
    assert lacenet.json("eval", model, tmp_path)["confusion"] == [[0] * 4] * 2 + whole[2:]
    (tmp_path / "straight" / "flat").rename(tmp_path / "straight" / "level")
    scores = lacenet.json("eval", model, tmp_path)
    assert scores["lacking"] == {"straight/level": sum(whole[2])}
    assert scores["confusion"][4] == [*whole[2], 0] and scores["iou"]["straight/level"] == 0
    assert scores["accuracy"] == pytest.approx(whole[3][3] / np.sum(whole[2:]))
