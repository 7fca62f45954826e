#!/usr/bin/env bash
# Runs the C tests and the program's tests on a finished build, and lists what was skipped.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build}

# Tests run side by side, so idle threads must not spin.
export OMP_WAIT_POLICY=passive
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error
grep -h -i '^skipped' "$build/Testing/Temporary/LastTest.log" | sort | uniq -c || true
LACENET_BUILD=$build .venv/bin/python -m pytest -q -rs tests/cli
