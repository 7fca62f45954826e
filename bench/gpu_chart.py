"""Draws the results of gpu.py as multiples of the hardware's floor.

python bench/gpu_chart.py gpu.json --out docs/gpu-layers.png
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

LIBRARIES = ("lacenet", "FlexGEMM", "spconv-triton", "spconv")
TASKS = {"forward": "forward", "training": "forward and both gradients"}
SCENES, WIDTHS = ("street", "aerial", "scan"), ("32", "64", "128", "256")


def read_cases(paths: list[Path]) -> dict[str, dict[str, Any]]:
    """A library's figures come from the first file that has them."""
    cases: dict[str, dict[str, Any]] = {}
    for path in paths:
        for name, case in json.loads(path.read_text())["cases"].items():
            scene, channels, *rest = name.split(":")
            if scene in SCENES and channels in WIDTHS and rest == ["fp16"]:
                label = f"{scene}\n{channels}"
                cases[label] = {**case["results"], **cases.get(label, {})}
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    cases = read_cases(options.results)
    width = 1 / (len(LIBRARIES) + 1)
    figure, panels = plt.subplots(len(TASKS), figsize=(10, 5.5), sharex=True)
    for axes, (task, title) in zip(panels, TASKS.items()):
        for place, library in enumerate(LIBRARIES):
            bars = {
                index + (place - 1.5) * width: results[library][task] / results["floor"][task]
                for index, results in enumerate(cases.values())
                if library in results
            }
            axes.bar(list(bars), list(bars.values()), width, label=library)
        axes.set(title=f"{title} (lower is better)", ylabel="time / floor")
        axes.set_xticks(range(len(cases)), list(cases))
    panels[-1].legend(ncols=len(LIBRARIES), loc="upper left")
    figure.tight_layout()
    figure.savefig(options.out, dpi=90)


if __name__ == "__main__":
    main()
