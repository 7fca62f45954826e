#!/usr/bin/env bash
# run-tests.sh BUILD FOLDER...: runs a finished build's C tests, then pytest on the folders, and
# names all that was skipped. CTEST_FLAGS and PYTEST_ADDOPTS narrow the run, as "-R table" and
# "-k table" do.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
build=$1
shift
read -ra ctest_flags <<<"${CTEST_FLAGS:-}"
status=0

# Tests run side by side, so idle threads must not spin.
export OMP_WAIT_POLICY=passive
export LSAN_OPTIONS=suppressions=$PWD/tests/leaks.supp:print_suppressions=0
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error \
    "${ctest_flags[@]}" || status=1
LACENET_BUILD=$build .venv/bin/python -m pytest -q -rfEs --no-fold-skipped --durations=5 \
    --numprocesses "$(nproc)" --maxprocesses 8 --dist loadfile "$@" || status=1

awk -f scripts/skipped-cases.awk "$build/Testing/Temporary/LastTest.log"
[[ ${LACENET_DEVICE:-} == cuda ]] ||
    echo "NOT RUN on a GPU: the tests of the program and of Python. \`make test-gpu\` does that."
echo "The tests of $build $( ((status)) && echo FAILED || echo passed)"
exit $status
