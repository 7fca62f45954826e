"""Runs libFuzzer on each target for some CPU seconds, and prints what it found."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from seeds import BESIDE, FLAGS, write_seeds

SOURCES = Path(__file__).resolve().parents[2] / "src"
# The files whose quoted words make up a target's dictionary, besides those named after it.
VOCABULARIES = {
    "point_columns.c": "ply pcd xyz npy scan",
    "units.c": "las xyz scan",
    "crs.c": "las",
    "table*.c": "csv npy-table",
    "npy.c": "npy-table",
    "safetensors.c": "sparse model checkpoint",
    "resume.c": "checkpoint",
    "tmva_*.c": "booking",
    "registry.c": "any",
    "listing.c": "folder",
    "net/*.c": "network model",
    "layers/*.c": "network model",
    "train/settings.c": "network",
    "*_encoder.c": "network",
}
OPTIONS = "columns header dtype units decimal label weight target sample-column encoding input"
NUMBERS = ["-1", "65536", "2147483647", "4294967296", "9223372036854775807", "1e38", "1e308", "nan"]
# An allocation over this size fails, which most targets count as a finding.
SANITIZER_OPTIONS = "allocator_may_return_null=1:max_allocation_size_mb=32"


def write_dictionary(target, path):
    patterns = [files for files, targets in VOCABULARIES.items() if target in targets.split()]
    words = {*NUMBERS, *(mark.decode().replace("\n", "\\x0A") for mark in (BESIDE, FLAGS))}
    words.update(f"\\x0A{option}=" for option in OPTIONS.split())
    for pattern in [f"formats/**/{target}*.c", *patterns]:
        for source in SOURCES.rglob(pattern):
            for text in re.findall(r'"([\w.<#=\- ]{2,80})"', source.read_text(), re.ASCII):
                words.update(word for word in text.split() if len(word) <= 24)
    path.write_text("".join(f'"{word}"\n' for word in sorted(words)))
    return path


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def fuzz(options, corpus, target):
    """Whether the target held. libFuzzer's own limit is on the clock, so it is stopped from here
    once it has had its CPU time, however busy the machine is."""
    log, words = corpus / f"{target}.log", write_dictionary(target, corpus / f"{target}.dict")
    flags = {"timeout": options.hang, "dict": words, "max_len": 4096, "print_final_stats": 1}
    flags["artifact_prefix"] = corpus / f"{target}-"
    command = [options.build / "fuzzer", corpus / target, *(f"-{k}={v}" for k, v in flags.items())]
    environment = {"ASAN_OPTIONS": SANITIZER_OPTIONS, **os.environ, "LACENET_FUZZ_TARGET": target}
    spent = 0
    with open(log, "w") as output, subprocess.Popen(command, env=environment, stderr=output) as run:
        while run.poll() is None:
            spent = cpu_seconds(run)
            if spent >= options.seconds:
                run.send_signal(signal.SIGUSR1)  # libFuzzer ends after the input in hand
            time.sleep(1)
    runs = re.findall(r"executed_units: (\d+)", log.read_text(errors="replace")) or [0]
    verdict = f"FAILED: see {log}" if run.returncode else "held"
    print(f"{target}\t{spent:.1f} CPU s\t{runs[-1]} runs\t{verdict}", flush=True)
    return run.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with the fuzzer and the program")
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time for each target")
    parser.add_argument("--jobs", type=int, default=1, help="targets at a time")
    parser.add_argument("--hang", type=int, default=60, help="seconds that one input may take")
    parser.add_argument("--corpus", type=Path, help="default: BUILD/corpus")
    options = parser.parse_intermixed_args()
    corpus = options.corpus or options.build / "corpus"
    known = write_seeds(options.build / "lacenet", corpus)
    if unknown := set(options.targets) - set(known):
        parser.error(f"no target {unknown.pop()}; there are: {' '.join(known)}")
    targets = options.targets or known
    with ThreadPoolExecutor(options.jobs) as pool:
        held = list(pool.map(partial(fuzz, options, corpus), targets))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
