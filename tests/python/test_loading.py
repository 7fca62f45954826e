"""Loading the library, and the command, each in a process of its own."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lacenet


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
    )


@pytest.mark.parametrize("first", ["lacenet", "torch"])
def test_openmp_is_pytorchs_whichever_is_imported_first(first):
    torch = importlib.util.find_spec("torch")
    runtimes = list(Path(torch.origin).parent.glob("lib/libgomp*")) if torch else []
    if not runtimes:
        pytest.skip("needs a PyTorch that carries libgomp")
    script = f"import {first}, lacenet, sys; assert ('torch' in sys.modules) == {first == 'torch'}"
    done = python("-c", script, LD_DEBUG="bindings")
    assert done.returncode == 0
    bound = re.findall(r"liblacenet\S+ \S+ to (\S+) .* `(?:GOMP|omp)_", done.stderr)
    assert {Path(runtime).resolve() for runtime in bound} == {runtimes[0].resolve()}


def test_a_missing_library_is_explained(tmp_path):
    done = python("-c", "import lacenet", LACENET_LIBRARY=str(tmp_path / "absent.so"))
    assert "ImportError: lacenet cannot load its C library" in done.stderr
    assert "absent.so" in done.stderr


def test_the_command_is_the_program():
    assert python("-m", "lacenet", "--version").stdout == f"lacenet {lacenet.__version__}\n"
    assert python("-m", "lacenet", "nonsense").returncode == 2


def test_a_forked_worker_computes_without_its_parents_threads():
    done = python(
        "-c",
        """
import multiprocessing, numpy, lacenet
points = numpy.random.default_rng(0).uniform(0, 100, (200000, 3))
def sites():
    return lacenet.voxelize(points, 0.5, threads=2).coords
expected = sites()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert (pool.apply_async(sites).get(timeout=60) == expected).all()
""",
    )
    assert done.returncode == 0, done.stderr
