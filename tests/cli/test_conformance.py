"""The reference cases: outputs and three training steps of a dense float64 evaluation."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("family", ["core", "seed", "scene"])
def test_matches_the_dense_reference(lacenet, shared, device, family):
    cases = sorted((shared / "conformance" / "cases").glob(f"{family}-*"))
    assert cases
    check = [sys.executable, "-B", shared / "conformance" / "check.py", lacenet.path, *cases]
    done = subprocess.run([*check, "--device", device], capture_output=True, text=True)
    assert done.stdout == f"conformance: {len(cases)} passed, 0 failed\n", done.stderr
