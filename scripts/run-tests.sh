#!/usr/bin/env bash
# run-tests.sh BUILD FOLDER...: runs a finished build's C tests, then pytest on the folders, and
# lists what was skipped.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$1
shift

# Tests run side by side, so idle threads must not spin.
export OMP_WAIT_POLICY=passive
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error
grep -h -i '^skipped' "$build/Testing/Temporary/LastTest.log" | sort | uniq -c || true
LACENET_BUILD=$build .venv/bin/python -m pytest -q -rs --durations=5 "$@"
