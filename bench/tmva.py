"""ROOT's tutorial network on one thread, in TMVA and in lacenet: one event's time, and training.

Run it as: tests/root/with-root bench/tmva.py [--out FILE.json]

Both train from the same booking string on the same events. A training rate is the extra events of
a longer run over its extra processor time, which leaves out start-up, loading and saving, and
keeps in each epoch's validation. Both then evaluate the weights file that TMVA wrote.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import resource
import statistics
import tempfile
import time
from pathlib import Path
from typing import Callable

import numpy as np
import ROOT
from root_reader import Reader, run

SIDE, EVENTS, TIMED_EVENTS, TRAINED_SHARE = 16, 2500, 1000, 0.8
LAYOUT = (
    "CONV|10|3|3|1|1|1|1|RELU,BNORM,CONV|10|3|3|1|1|1|1|RELU,MAXPOOL|2|2|1|1,RESHAPE|FLAT,"
    "DENSE|100|RELU,DENSE|1|LINEAR"
)

# Loops that Python would slow down.
ROOT.gInterpreter.Declare("""
double answer_all(TMVA::Reader &reader, float *variables, const float *events, int count, int n) {
    auto *method = dynamic_cast<TMVA::MethodBase *>(reader.FindMVA("net"));
    double sum = 0;
    for (int i = 0; i < count; i++) {
        std::copy_n(events + i * n, n, variables);
        sum += reader.EvaluateMVA(method);
    }
    return sum;
}
void add_all(TMVA::DataLoader &loader, const float *events, int count, int n) {
    for (int i = 0; i < count; i++) {
        const std::vector<double> event(events + i * n, events + (i + 1) * n);
        loader.AddTrainingEvent(i % 2 ? "Signal" : "Background", event, 1);
        if (i < 200) loader.AddTestEvent(i % 2 ? "Signal" : "Background", event, 1);
    }
}
""")


def booking(epochs: int) -> str:
    return (
        f"!H:!V:ErrorStrategy=CROSSENTROPY:WeightInitialization=XAVIER:Architecture=CPU:"
        f"InputLayout=1|{SIDE}|{SIDE}:Layout={LAYOUT}:TrainingStrategy=Optimizer=ADAM,"
        f"LearningRate=1e-3,BatchSize=100,TestRepetitions=1,ConvergenceSteps=100,MaxEpochs={epochs}"
    )


def make_events() -> np.ndarray:
    """Noisy blobs with no zero in them, a little wider in the odd events."""
    random = np.random.default_rng(0)
    widths = np.where(np.arange(EVENTS) % 2, 3.15, 2.85)[:, None, None]
    y, x = np.mgrid[:SIDE, :SIDE] - SIDE / 2
    blobs = np.exp(-(x * x + y * y) / (2 * widths**2)) + random.normal(0, 0.2, (EVENTS, SIDE, SIDE))
    return np.asarray(blobs.reshape(EVENTS, -1), np.float32)


def train_tmva(events: np.ndarray, epochs: int) -> float:
    factory = ROOT.TMVA.Factory(
        "job", "!V:Silent:!DrawProgressBar:!Correlations:Transformations=None"
        ":AnalysisType=Classification"
    )  # fmt: skip
    loader = ROOT.TMVA.DataLoader("data")
    for index in range(SIDE * SIDE):
        loader.AddVariable(f"x{index}", "F")
    ROOT.add_all(loader, events, *events.shape)
    loader.PrepareTrainingAndTestTree(ROOT.TCut(""), "NormMode=None:!V:!CalcCorrelations")
    method = factory.BookMethod(loader, ROOT.TMVA.Types.kDL, "net", booking(epochs))
    method.Data().SetCurrentType(ROOT.TMVA.Types.kTraining)
    start = time.process_time()
    method.Train()
    seconds = time.process_time() - start
    method.WriteStateToFile()
    return seconds


def train_lacenet(epochs: int) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = spent()
    with tempfile.TemporaryDirectory() as out:
        flags = ("--out", out, "--device", "cpu", "--threads", 1)
        run("lacenet", "train", booking(epochs), "--train", "events.npz", *flags)
    return spent() - start


def training_rate(train: Callable[[int], float], extra_epochs: int) -> float:
    train(1)  # to warm up
    short, long = train(1), train(1 + extra_epochs)
    return extra_epochs * EVENTS * TRAINED_SHARE / (long - short)


def time_single_events(events: np.ndarray, weights: Path) -> dict[str, float]:
    """Microseconds, the median of several rounds."""
    events.tofile("events.f32")
    ours = json.loads(run("bench_single_event", weights, "events.f32"))
    reader, rounds = Reader(weights), []
    for _ in ours["microseconds"]:
        start = time.perf_counter()
        total = ROOT.answer_all(reader.reader, reader.values, events, *events.shape)
        rounds.append((time.perf_counter() - start) * 1e6 / len(events))
    if not abs(total - ours["sum"]) <= 1e-5 * len(events):
        raise RuntimeError(f"the answers differ: they sum to {total} and {ours['sum']}")
    return {"tmva": statistics.median(rounds), "lacenet": statistics.median(ours["microseconds"])}


def measure() -> dict[str, dict[str, float]]:
    events = make_events()
    np.savez("events.npz", X=events, y=np.arange(EVENTS) % 2)
    rates = {
        "tmva": training_rate(lambda epochs: train_tmva(events, epochs), 4),
        "lacenet": training_rate(train_lacenet, 16),
    }
    weights = Path("data/weights/job_net.weights.xml")
    single = time_single_events(events[:TIMED_EVENTS], weights)
    single["speedup"] = single["tmva"] / single["lacenet"]
    rates["speedup"] = rates["lacenet"] / rates["tmva"]
    return {"single_event_us": single, "training_events_per_s": rates}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=lambda name: Path(name).resolve(), help="save the result")
    arguments = parser.parse_args()
    ROOT.TMVA.Config.Instance().DisableMT()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # TMVA writes below the working folder
        result = {"root": str(ROOT.gROOT.GetVersion()), "machine": platform.machine(), **measure()}
        os.chdir("/")
    text = json.dumps(result, indent=2)
    print(text)
    if arguments.out:
        arguments.out.write_text(text + "\n")


if __name__ == "__main__":
    main()
