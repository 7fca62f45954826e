"""Time and peak memory of labelling ever larger clouds, made of copies of one scan side by side.

    python bench/scaling.py MODEL scan.bin [--points 100000 1000000 10000000] [predict's flags]

The scan is a KITTI .bin file. Needs GNU time.
The largest cloud needs about 60 bytes of disk a point.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "lacenet"


def write_copies(scan: np.ndarray, points: int, path: Path) -> None:
    """Lays copies on a square grid with their boxes touching; the last is cut short."""
    pitch = np.ptp(scan[:, :2], axis=0)
    copies = math.ceil(points / len(scan))
    columns = math.ceil(math.sqrt(copies))
    with path.open("wb") as file:
        for copy in range(copies):
            moved = scan[: points - copy * len(scan)].copy()
            moved[:, :2] += pitch * divmod(copy, columns)
            moved.tofile(file)


def measure(command: list[str]) -> tuple[float, float]:
    """Gives a command's seconds, and its peak resident memory in MiB as GNU time reports it."""
    with tempfile.NamedTemporaryFile("r") as report:
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", "-o", report.name, *command], capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            sys.exit(done.stderr)
        return seconds, int(report.read()) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("scan", type=Path)
    parser.add_argument("--points", type=int, nargs="+", default=[10**5, 10**6, 10**7])
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; the fastest counts")
    parser.add_argument("--program", default=str(PROGRAM))
    options, flags = parser.parse_known_args()
    scan = np.fromfile(options.scan, "<f4").reshape(-1, 4)

    print("| Points | Seconds | Peak MiB | Time ratio | Memory ratio |\n|---|---|---|---|---|")
    previous = None
    with tempfile.TemporaryDirectory() as folder:
        cloud, labels = Path(folder, "cloud.bin"), Path(folder, "predicted.label")
        command = [options.program, "predict", options.model, str(cloud), "--out", str(labels)]
        for points in options.points:
            write_copies(scan, points, cloud)
            seconds, peak = min(measure(command + flags) for _ in range(options.repeat))
            if os.path.getsize(labels) != 4 * points:
                sys.exit("not every point was labelled")
            ratios = f"{seconds / previous[0]:.1f} | {peak / previous[1]:.1f}" if previous else "|"
            print(f"| {points:,} | {seconds:.2f} | {peak:.0f} | {ratios} |", flush=True)
            previous = seconds, peak


if __name__ == "__main__":
    main()
