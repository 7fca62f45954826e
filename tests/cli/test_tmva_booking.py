"""Training networks given as TMVA's booking strings."""

import json

import numpy as np
import pytest
from tensor_files import read_tensors
from tmva_files import outputs_of, write_table

STRATEGY = "TrainingStrategy=LearningRate=0.02,BatchSize=20,MaxEpochs=8"
PIXELS = [f"p{i}" for i in range(16)]


def bright_rows(path, classes):
    """Noisy 4 x 4 images whose label is their bright row."""
    random = np.random.default_rng(7)
    labels = np.arange(240) % classes
    images = random.normal(size=(240, 4, 4)) / 4
    images[np.arange(240), labels] += 1
    return write_table(path, np.column_stack([images.reshape(240, 16), labels]), [*PIXELS, "label"])


def train(lacenet, booking, table, *flags):
    lacenet("train", booking, "--train", table, "--out", table.parent / "run", *flags)
    model = table.parent / "run/model.safetensors"
    return model, json.loads(read_tensors(model)[1]["network"])


@pytest.mark.parametrize(("classes", "outputs"), [(2, 1), (4, 4)])
def test_a_convolutional_classifier_learns(lacenet, tmp_path, classes, outputs):
    table = bright_rows(tmp_path / "events.csv", classes)
    layout = "CONV|4|3|3|1|1|1|1|RELU,BNORM,MAXPOOL|1|2|1|2,RESHAPE|FLAT,DENSE|8|TANH,LINEAR"
    model, network = train(lacenet, f"!H:V:InputLayout=1|4|4:Layout={layout}:{STRATEGY}", table)
    types = [layer["type"] for layer in network["layers"]]
    assert types == ["conv", "batch_norm", "max_pool", "flatten", "linear", "linear"]
    assert network["layers"][-1]["channels"] == outputs
    assert network["input"]["variables"] == PIXELS
    assert lacenet.json("eval", model, table)["accuracy"] > 0.95


def test_a_file_of_options_sets_the_training(lacenet, tmp_path):
    booking = tmp_path / "booking.txt"
    booking.write_bytes(
        "# from our analysis\r\nLayout=TANH|(N + 8)/4+N/8,\r\n  DENSE|RELU|5,LINEAR\r\n"
        "WeightInitialization=XAVIERUNIFORM\r\nValidationSize=60\r\n"
        '"TrainingStrategy=Optimizer=RMSPROP,LearningRate=1e-3,Momentum=0.1,MaxEpochs=1,"\r\n'
        '"ConvergenceSteps=4,Regularization=L2,WeightDecay=1e-4,DropConfig=0+0.25"\r\n'.encode(
            "utf-8-sig"
        )
    )
    _, network = train(lacenet, booking, bright_rows(tmp_path / "events.csv", 2))
    expected = {"optimizer": "rmsprop", "lr": 1e-3, "momentum": 0.1, "beta2": 0.9, "epochs": 1}
    expected.update(patience=4, l2=1e-4, init="xavier_uniform", validation=0.25, batch_size=30)
    assert {key: network["train"][key] for key in expected} == expected
    layers = network["layers"]
    assert [layer["type"] for layer in layers] == ["linear", "dropout", "linear", "linear"]
    assert (layers[0]["channels"], layers[1]["rate"], layers[2]["channels"]) == (8, 0.25, 5)


def test_two_sizes_are_depth_and_width(lacenet):
    layout = "Layout=CONV|2|1|3|1|1|0|1|RELU,RESHAPE|FLAT,LINEAR"
    info = lacenet.json("info", f"InputLayout=3|5:{layout}")
    assert (info["channels"], info["size"]) == (3, [1, 5])


def test_each_phase_has_its_own_settings(lacenet, tmp_path):
    first = "LearningRate=0.1,MaxEpochs=2,Regularization=L2,WeightDecay=0.01,TestRepetitions=2"
    second = "Optimizer=SGD,MaxEpochs=1,BatchSize=8,DropConfig=0+0.5"
    booking = f"Layout=RELU|4,LINEAR:TrainingStrategy={first}|{second}"
    model, network = train(lacenet, booking, bright_rows(tmp_path / "events.csv", 2))
    (later,) = network["train"]["phases"]
    dropout = network["layers"][1]
    assert (network["train"]["l2"], network["train"]["validate_every"]) == (0.01, 2)
    expected = {"optimizer": "sgd", "lr": 1e-5, "batch_size": 8, "l2": 0, "validate_every": 1}
    assert {key: later[key] for key in expected} == expected
    assert (dropout["rate"], later["layers"]) == (0, {dropout["name"]: {"rate": 0.5}})
    lacenet("convert", model, tmp_path / "a.xml")
    lacenet("convert", tmp_path / "a.xml", tmp_path / "a.json")
    again = json.loads((tmp_path / "a.json").read_text())["train"]
    assert again["l2"] == 0.01 and {key: again["phases"][0][key] for key in expected} == expected


def test_negative_weights_are_left_out_of_training_if_asked(lacenet, tmp_path):
    rows = np.random.default_rng(3).normal(size=(90, 3))
    rows[:, 2] = rows[:, 0] > 0

    def learnt(name, option, kept):
        (tmp_path / name).mkdir()
        table = write_table(tmp_path / name / "a.csv", kept, ["x", "weight", "label"])
        model, _ = train(lacenet, f"{option}:VarTransform=N:Layout=LINEAR:{STRATEGY}", table)
        assert lacenet.json("eval", model, table)["scored"] == len(kept)
        return {key: value.tolist() for key, value in read_tensors(model)[0].items()}

    positive = learnt("positive", "!V", rows[rows[:, 1] >= 0])
    assert learnt("asked", "IgnoreNegWeightsInTraining", rows) == positive
    assert learnt("declined", "!IgnoreNegWeightsInTraining", rows) != positive


def test_normalised_regression_answers_in_the_targets_units(lacenet, tmp_path):
    x = np.random.default_rng(8).uniform((900, 0), (1100, 1e-3), (300, 2))
    energy = 5 * x[:, 0] + 4e5 * x[:, 1]
    rows = np.column_stack([x, np.zeros(300), energy])
    table = write_table(tmp_path / "events.csv", rows, ["a", "b", "dead", "target"])
    model, _ = train(lacenet, f"VarTransform=N:Layout=LINEAR|4,LINEAR:{STRATEGY}", table)
    found = outputs_of(lacenet("predict", model, table).stdout, 1)[:, 0]
    assert np.sqrt(np.mean((found - energy) ** 2)) < energy.std() / 20


@pytest.mark.parametrize("names", [("Signal", "ttbar"), ("1", "-1"), ("TRUE", "FALSE")])
def test_the_signal_scores_near_one(lacenet, tmp_path, names):
    table = tmp_path / "events.csv"
    table.write_text("x,label\n" + f"1.5,{names[0]}\n-1.5,{names[1]}\n" * 200)
    model, _ = train(lacenet, f"Layout=LINEAR:{STRATEGY}", table)
    scores = outputs_of(lacenet("predict", model, table).stdout, 1)
    assert scores[0] > 0.7 and scores[1] < 0.3


@pytest.mark.parametrize(
    ("booking", "words"),
    [
        ("Layout=LSTM|4|3|4|0|1,LINEAR", '"LSTM" is not a supported layer'),
        ("Layout=LINEAR:Laybout=1", 'unknown option "Laybout"'),
        ("InputLayout=1|5|5:Layout=LINEAR", "takes 25 variables"),
        ("InputLayout=1|4|4:Layout=CONV|2|3|3|2|2|1|1|RELU", "fit exactly"),
        ("InputLayout=1|4|4:Layout=CONV|2|3|3|RELU", "StrideRows"),
        ("InputLayout=1|4|4:Layout=CONV|2|3|3|1|1|0|0|ELU", 'unknown activation "ELU"'),
        ("InputLayout=1|4|4:Layout=DENSE|1", "flattened first"),
        ("Layout=DENSE|3|LINEAR", "3 output(s), but there are 2 classes"),
        ("Layout=LINEAR:VarTransform=G", "VarTransform: G"),
        ("Layout=LINEAR:VarTransform=N(q)", 'no variable "q"'),
        ("Layout=LINEAR:TrainingStrategy=BatchSize=many", "BatchSize"),
        ("Layout=LINEAR:TrainingStrategy=Optimizer=LION", "LION"),
        ("Layout=LINEAR:ValidationSize=120%", "ValidationSize"),
        ("Layout=LINEAR:TrainingStrategy=MaxEpochs=1|LearnRate=1", 'unknown key "LearnRate"'),
        ("Layout=LINEAR:TrainingStrategy=MaxEpochs=1,MaxEpochs=2", "MaxEpochs is given twice"),
        ("Layout=LINEAR:Layout=RELU|2,LINEAR", "Layout is given twice"),
        ("Layout=LINEAR:IgnoreNegWeightsInTraining=maybe", "not True or False"),
    ],
)
def test_a_fault_is_named(lacenet, tmp_path, booking, words):
    table = bright_rows(tmp_path / "events.csv", 2)
    assert words in lacenet.error("train", booking, "--train", table, "--out", tmp_path / "run")
