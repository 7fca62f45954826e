"""Runs libFuzzer on each target, and prints what that took and found."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from seeds import BESIDE, write_seeds

SOURCES = Path(__file__).resolve().parents[2] / "src"
# The files whose quoted words make up a target's dictionary, besides those named after it.
VOCABULARIES = {
    "formats/clouds/shape_builder.c": "ply pcd xyz npy",
    "formats/table*.c": "csv npy-table",
    "formats/containers/npy.c": "npy-table",
    "formats/containers/safetensors.c": "sparse model checkpoint",
    "commands/resume.c": "checkpoint",
    "formats/tmva_*.c": "tmva booking",
    "datasets/open.c": "any",
    "datasets/listing.c": "folder",
    "net/*.c": "network model",
    "layers/*.c": "network model",
    "train/settings.c": "network",
    "data/*_encoder.c": "network",
}
NUMBERS = ["-1", "65536", "2147483647", "4294967296", "9223372036854775807", "1e38", "1e308", "nan"]
# An allocation over this size fails, which most targets count as a finding.
SANITIZER_OPTIONS = "allocator_may_return_null=1:max_allocation_size_mb=32"


def write_dictionary(target, path):
    patterns = [files for files, targets in VOCABULARIES.items() if target in targets.split()]
    words = {*NUMBERS, BESIDE.decode().replace("\n", "\\x0A")}
    for pattern in [f"formats/{target}*.c", *patterns]:
        for source in SOURCES.glob(pattern):
            words.update(re.findall(r'"([\w.<#=-]{2,24})"', source.read_text()))
    path.write_text("".join(f'"{word}"\n' for word in sorted(words)))
    return path


def fuzz(options, corpus, target):
    """Whether the target held. libFuzzer's limit is on the clock, so the CPU time is given too."""
    dictionary = write_dictionary(target, corpus / f"{target}.dict")
    log = corpus / f"{target}.log"
    flags = {"max_total_time": options.seconds, "timeout": options.hang, "dict": dictionary}
    flags.update(max_len=4096, artifact_prefix=corpus / f"{target}-", print_final_stats=1)
    command = [options.build / "fuzzer", corpus / target, *(f"-{k}={v}" for k, v in flags.items())]
    environment = {"ASAN_OPTIONS": SANITIZER_OPTIONS, **os.environ, "LACENET_FUZZ_TARGET": target}
    with open(log, "w") as output, subprocess.Popen(command, env=environment, stderr=output) as run:
        _, status, usage = os.wait4(run.pid, 0)
    held, seconds = status == 0, usage.ru_utime + usage.ru_stime
    runs = re.findall(r"executed_units: (\d+)", log.read_text(errors="replace")) or ["?"]
    verdict = "held" if held else f"FAILED: see {log}"
    print(f"{target}\t{seconds:.1f} CPU s\t{runs[-1]} runs\t{verdict}", flush=True)
    return held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with the fuzzer and the program")
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=1, help="targets at a time")
    parser.add_argument("--hang", type=int, default=60, help="seconds that one input may take")
    parser.add_argument("--corpus", type=Path, help="default: BUILD/corpus")
    options = parser.parse_args()
    corpus = options.corpus or options.build / "corpus"
    known = write_seeds(options.build / "lacenet", corpus)
    if unknown := set(options.targets) - set(known):
        parser.error(f"no target {unknown.pop()}; there are: {' '.join(known)}")
    with ThreadPoolExecutor(options.jobs) as pool:
        held = list(pool.map(partial(fuzz, options, corpus), options.targets or known))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
