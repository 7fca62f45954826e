"""Times one submanifold 3 x 3 x 3 layer on the GPU: lacenet, the hardware's floor and the peers
that are installed. Every result is checked against float64. Needs PyTorch with CUDA.

    python bench/gpu.py DATA --out gpu.json

Times are microseconds, with the map ready. lacenet's are wall time over calls queued together, gaps
included; a peer's are the sum of its kernels' times, so its host code is not held against it.
"""

from __future__ import annotations

import argparse
import ctypes
import enum
import json
import math
import statistics
import sys
from pathlib import Path
from typing import Any, Callable, NamedTuple

import gpu_peers
import scenes
import torch
from torch import Tensor

L2_BYTES = 50 << 20
BYTES_PER_US = 3e6
PEER_CALLS = 4
MAIN_CASES = [f"{g}:{c}:fp16" for g in ("street", "aerial", "scan") for c in (32, 64, 128, 256)]


class Precision(NamedTuple):
    code: int  # a lace_precision
    dtype: torch.dtype
    flops_per_us: float  # on an H100
    tolerance: float


PRECISIONS = {
    "fp32": Precision(1, torch.float32, 400e6 / 3, 2e-6),
    "tf32": Precision(2, torch.float32, 400e6, 1e-3),
    "bf16": Precision(3, torch.bfloat16, 800e6, 4e-3),
    "fp16": Precision(4, torch.float16, 800e6, 5e-4),
}


class Task(enum.IntEnum):
    INFERENCE_MAP = 0
    TRAINING_MAP = 1
    REORDER = 2
    FORWARD = 3
    TRAINING = 4
    PACK = 5


class Layer(ctypes.Structure):
    """The struct of driver/layer.c."""

    POINTERS = ("coords", "weight", "x", "dy", "y", "dx", "dweight", "unordered")
    _fields_ = [
        ("precision", ctypes.c_int32),
        ("size", ctypes.c_int32 * 4),
        *[(name, ctypes.c_int32) for name in ("rows", "channels", "sets")],
        *[(name, ctypes.c_void_p) for name in POINTERS],
    ]


class Case:
    """A layer's operands, and lacenet's results for the first set of them."""

    def __init__(self, coords: Tensor, channels: int, precision: str, shuffled: bool) -> None:
        self.precision = PRECISIONS[precision]
        dtype, rows = self.precision.dtype, len(coords)
        self.order = torch.randperm(rows) if shuffled else torch.arange(rows)
        self.ordered_coords = coords.cuda()
        self.coords = coords[self.order].cuda()
        self.y = torch.full((rows, channels), math.nan, dtype=dtype, device="cuda")
        self.dx = self.y.clone()
        sets = 1 + math.ceil(2 * L2_BYTES / self.y.nbytes)
        self.x, self.dy = torch.randn(2, sets, rows, channels, dtype=dtype, device="cuda")
        weight = torch.randn(27, channels, channels, device="cuda") / math.sqrt(27 * channels)
        self.weight = weight.to(dtype).float()
        self.dweight = torch.full_like(weight, math.nan)
        self.unordered = torch.randn(rows, channels, device="cuda")
        size = tuple(gpu_peers.field_size(self.coords))
        pointers = [getattr(self, name).data_ptr() for name in Layer.POINTERS]
        self.layer = Layer(self.precision.code, size, rows, channels, sets, *pointers)

    def time(self, driver: ctypes.CDLL, task: Task) -> float:
        torch.cuda.synchronize()
        microseconds = ctypes.c_double()
        error = driver.bench_layer(ctypes.byref(self.layer), task.value, ctypes.byref(microseconds))
        if error:
            raise RuntimeError(error.decode())
        return microseconds.value

    def floor(self, pairs: int) -> tuple[float, float]:
        """The larger of the useful arithmetic and the least traffic, forward and in training."""
        arithmetic = 2 * pairs * self.layer.channels**2 / self.precision.flops_per_us
        matrix, table = self.y.nbytes / BYTES_PER_US, 4 * pairs / BYTES_PER_US
        return max(arithmetic, 2 * matrix + table), max(3 * arithmetic, 5 * matrix + 2 * table)


def load_driver(path: Path) -> ctypes.CDLL:
    driver = ctypes.CDLL(str(path.resolve()))
    driver.bench_layer.restype = ctypes.c_char_p
    return driver


def worst_error(found: tuple[Tensor, ...], wanted: tuple[Tensor, ...]) -> float:
    """NaN if any value is."""
    errors = [(a.double() - b).norm() / b.norm() for a, b in zip(found, wanted)]
    return torch.stack(errors).max().item()


def kernel_time(call: Callable[[int], Any], sets: int) -> float:
    call(0)
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for index in range(1, PEER_CALLS + 1):
            call(index % sets)
        torch.cuda.synchronize()
    on_gpu = [e for e in profile.events() if e.device_type.name == "CUDA"]
    return sum(event.device_time for event in on_gpu) / PEER_CALLS


def measure_peer(make: gpu_peers.Maker, case: Case, wanted: tuple[Tensor, ...]) -> dict[str, float]:
    peer = make(case.coords, case.weight.to(case.x.dtype))
    order = case.order.cuda()
    x, dy = case.x[:, order], case.dy[:, order]
    error = worst_error(peer.train(x[0], dy[0]), (wanted[0][order], wanted[1][order], wanted[2]))
    return {
        "forward": kernel_time(lambda i: peer.forward(x[i]), len(x)),
        "training": kernel_time(lambda i: peer.train(x[i], dy[i]), len(x)),
        "error": error,
    }


def measure(case: Case, driver: ctypes.CDLL, peers: dict[str, gpu_peers.Maker]) -> dict[str, Any]:
    reference = gpu_peers.PlainTorch(case.ordered_coords, case.weight.double())
    wanted = reference.train(case.x[0].double(), case.dy[0].double())
    pairs = sum(len(read) for read, _ in reference.pairs)
    ours = {task.name.lower(): case.time(driver, task) for task in Task}
    ours["error"] = worst_error((case.y, case.dx, case.dweight), wanted)
    results = {"floor": dict(zip(("forward", "training"), case.floor(pairs))), "lacenet": ours}
    for name, make in peers.items():
        try:
            results[name] = measure_peer(make, case, wanted)
        except Exception as error:  # a peer may not support this GPU or type
            print(f"{name} failed: {error}", file=sys.stderr)
    return {"sites": len(case.coords), "pairs": pairs, "results": results}


def all_cases() -> list[str]:
    cases = MAIN_CASES + [
        f"{g}:{c}:fp16" for g, c in (("street", 48), ("coarse", 96), ("coarse", 192))
    ]
    cases += ["kitti1:16:fp16", *(f"kitti5:{channels}:fp16" for channels in (32, 64, 128))]
    cases += ["shell256:64:fp16", "shell256:256:fp16", "shell128:512:bf16", "shell64:1024:fp16"]
    return cases + [f"street:64:{rest}" for rest in ("bf16", "tf32", "fp32", "fp16:shuffled")]


def print_row(name: str, row: dict[str, Any], columns: list[str]) -> None:
    results, ours = row["results"], row["results"]["lacenet"]
    cells = [
        "{forward:.0f} / {training:.0f}".format(**results[column]) if column in results else "-"
        for column in columns
    ]
    cells.append("{inference_map:.0f} / {training_map:.0f}".format(**ours))
    cells += [f"{ours['pack']:.0f}", f"{ours['reorder']:.0f}", f"{ours['error']:.1e}"]
    print(f"{name:24}", *(f"{cell:>13}" for cell in cells), flush=True)


def print_leads(rows: dict[str, Any], peers: list[str]) -> None:
    """How many times as fast lacenet is, over the main cases."""
    usual = [row["results"] for name, row in rows.items() if name in MAIN_CASES]
    for peer in peers:
        for task in ("forward", "training"):
            leads = [r[peer][task] / r["lacenet"][task] for r in usual if peer in r]
            if leads:
                mean = statistics.geometric_mean(leads)
                print(f"{task} against {peer}: {mean:.2f} in the geometric mean", end=", ")
                print(f"{min(leads):.2f} at the least, of {len(leads)} cases")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help=f"the folder that holds {scenes.FILES}")
    parser.add_argument("--out", type=Path, default=Path("gpu.json"))
    parser.add_argument("--driver", type=Path, default=Path("build/libbench_layer.so"))
    parser.add_argument(
        "--cases", nargs="+", default=all_cases(), help="SCENE:CHANNELS:PRECISION[:shuffled]"
    )
    options = parser.parse_args()
    torch.manual_seed(0)
    driver, peers = load_driver(options.driver), gpu_peers.installed()
    columns = ["floor", "lacenet", *peers]
    print(torch.cuda.get_device_name(), "- microseconds, forward / with both gradients")
    print(" " * 24, *(f"{title:>13}" for title in [*columns, "map", "pack", "reorder", "error"]))

    geometry: dict[str, Tensor] = {}
    rows, wrong = {}, []
    for name in options.cases:
        scene, channels, precision, *shuffled = name.split(":")
        if scene not in geometry:
            geometry[scene] = torch.from_numpy(scenes.load(scene, options.data))
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        case = Case(geometry[scene], int(channels), precision, bool(shuffled))
        rows[name] = measure(case, driver, peers)
        print_row(name, rows[name], columns)
        report = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__, "cases": rows}
        options.out.write_text(json.dumps(report, indent=1) + "\n")
        if not rows[name]["results"]["lacenet"]["error"] <= case.precision.tolerance:
            wrong.append(name)
    print_leads(rows, list(peers))
    if wrong:
        print("lacenet's results are wrong in", *wrong, file=sys.stderr)
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
