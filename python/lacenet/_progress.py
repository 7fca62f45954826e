"""Reports from a run, and the bar that shows them."""

from __future__ import annotations

import shutil
import sys
from typing import NamedTuple

from lacenet._c import Json

CELLS = 16
SCORES = ("loss", "error", "validation_loss", "validation_error", "test_loss", "test_error")


class Progress(NamedTuple):
    """`stage` is "eval" or "predict"; in training "start", then for each epoch "train",
    "validate", "test" and "epoch". `done` and `total` count that stage's samples or tiles."""

    stage: str
    done: int
    total: int
    figures: Json


class Bar:
    """Writes a line for each epoch to standard error and, where it can be redrawn, a bar."""

    def __init__(self) -> None:
        self._redraws = bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
        self._epochs = 0
        self._width = 0

    def __call__(self, progress: Progress) -> None:
        figures = progress.figures
        if progress.stage == "start":
            self._epochs = figures["epochs"]
            return
        words = [
            f"epoch {figures['epoch']}/{self._epochs}" if "epoch" in figures else progress.stage
        ]
        if progress.stage != "epoch":
            share = progress.done / max(progress.total, 1)
            words.append(f"[{'#' * round(share * CELLS):-<{CELLS}}] {share:4.0%}")
        for key, value in figures.items():
            score, dot, loss = key.partition(".")
            if score in SCORES and value is not None:
                style = ".2%" if score.endswith("error") else ".4f"
                words.append(f"{score.replace('_', ' ')}{dot}{loss} {value:{style}}")
        self.clear()
        if progress.stage == "epoch":
            print("  ".join(words), file=sys.stderr, flush=True)
        elif self._redraws:
            line = "  ".join(words)[: shutil.get_terminal_size().columns - 1]
            self._width = len(line)
            print(line, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._width:
            print("\r" + " " * self._width + "\r", end="", file=sys.stderr, flush=True)
        self._width = 0
