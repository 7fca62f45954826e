"""The real TMVA::Reader, set up from a weights file as an analysis would."""

import os
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import ROOT

DEFAULT_BUILD = Path(__file__).resolve().parents[2] / "build"
BUILD = Path(os.environ.get("LACENET_BUILD", DEFAULT_BUILD)).resolve()


def run(program, *arguments):
    """Runs a program of the build, and gives its standard output."""
    command = [str(BUILD / program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}: {done.stderr}")
    return done.stdout


class Reader:
    """`values` are the variables that the Reader looks at; the method is called "net"."""

    def __init__(self, path):
        root = ET.parse(path).getroot()
        self.task = root.find("GeneralInfo/Info[@name='AnalysisType']").get("value")
        variables, spectators = list(root.iter("Variable")), list(root.iter("Spectator"))
        self.values = np.zeros(len(variables), np.float32)
        self.unused = np.zeros(1, np.float32)
        self.reader = ROOT.TMVA.Reader("!Color:Silent")
        for index, variable in enumerate(variables):
            self.reader.AddVariable(variable.get("Expression"), self.values[index:])
        for spectator in spectators:
            self.reader.AddSpectator(spectator.get("Expression"), self.unused)
        self.reader.BookMVA("net", str(path))

    def answer(self, event):
        self.values[:] = event
        if self.task == "Multiclass":
            return list(self.reader.EvaluateMulticlass("net"))
        if self.task == "Regression":
            return list(self.reader.EvaluateRegression("net"))
        return [self.reader.EvaluateMVA("net")]

    def answers(self, events):
        return np.array([self.answer(event) for event in events])
