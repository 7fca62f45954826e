"""The class tree against a flat classifier on Omniglot, with few drawings of each character.

    python bench/omniglot_tree.py strokes [--drawings 2 5 15] [--seeds 3] [flags of train and eval]

`strokes` holds ALPHABET/CHARACTER/ID_DRAWER.txt. Each seed picks its drawers from 1 to 15, and
drawers 16 to 20 are the test. The heads share drawers, initial weights, batches and step count.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "lacenet"
NETWORK = Path(__file__).with_suffix(".json")
TRAINING_DRAWERS = range(1, 16)
TEST_DRAWERS = range(16, 21)
VISITS_PER_CLASS = 150
HEADS = {
    "Flat": "layers.classes.type=linear",
    "Tree": "layers.classes.decay=0",
    "Tree, `decay` 0.001": "layers.classes.decay=0.001",
}


def link_drawers(strokes: Path, drawers: Collection[int], folder: Path) -> Path:
    """Fills `folder` with links to these drawers' files, and gives it."""
    for path in strokes.glob("*/*/*_*.txt"):
        if int(path.stem.rpartition("_")[2]) in drawers:
            link = folder / path.relative_to(strokes)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())
    if not folder.exists():
        sys.exit(f"{strokes} holds no ALPHABET/CHARACTER/ID_DRAWER.txt of drawers {drawers}")
    return folder


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    return done.stdout if done.returncode == 0 else sys.exit(done.stderr)


def compare(
    options: argparse.Namespace, flags: list[str], drawings: int, seed: int
) -> list[list[float]]:
    """Gives each head's accuracy by alphabet and by character."""
    with tempfile.TemporaryDirectory() as folder:
        drawers = random.Random(seed).sample(TRAINING_DRAWERS, drawings)
        train = link_drawers(options.strokes, drawers, Path(folder, "few"))
        test = link_drawers(options.strokes, TEST_DRAWERS, Path(folder, "unseen"))
        run = Path(folder, "run")
        training = [options.program, "train", NETWORK, "--train", train, "--out", run, *flags]
        training += ["--seed", seed, "--set", f"train.copies={VISITS_PER_CLASS // drawings}"]
        accuracies = []
        for head in HEADS.values():
            output_of(*training, "--set", head, "--overwrite")
            scoring = [options.program, "eval", run / "model.safetensors", test, "--json", *flags]
            accuracies.append(json.loads(output_of(*scoring))["level_accuracy"])
        return accuracies


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("strokes", type=Path)
    parser.add_argument(
        "--drawings", type=int, nargs="+", default=[2, 5, 15], choices=TRAINING_DRAWERS
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--program", default=str(PROGRAM))
    options, flags = parser.parse_known_args()

    print("| Drawings a class | Head | Characters right, % | By seed | Alphabets right, % |")
    print("|---|---|---|---|---|")
    for drawings in options.drawings:
        seeds = [compare(options, flags, drawings, seed) for seed in range(options.seeds)]
        for head, runs in zip(HEADS, zip(*seeds, strict=True), strict=True):
            characters = [100 * levels[-1] for levels in runs]
            alphabets = statistics.mean(100 * levels[0] for levels in runs)
            each = ", ".join(f"{share:.1f}" for share in characters)
            cells = f"{statistics.mean(characters):.1f} | {each} | {alphabets:.1f}"
            print(f"| {drawings} | {head} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
