#!/usr/bin/env bash
# Checks formatting, static analysis, types and the order of the includes, on a configured build.
# Every check runs, even if an earlier one fails.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
build=${1:-build}
failed=()

each() {
    local patterns
    read -ra patterns <<<"$1"
    git ls-files --cached --others --exclude-standard "${patterns[@]}" | xargs "${@:2}"
}

each '*.c *.h *.cu *.cuh *.cpp' clang-format-14 --dry-run --Werror || failed+=(clang-format)
each '*.sh .ci/run tests/root/with-root' shellcheck || failed+=(shellcheck)
.venv/bin/python scripts/check-includes.py || failed+=(includes)
.venv/bin/ruff check --quiet . && .venv/bin/ruff format --check . || failed+=(ruff)
# The CUDA example's header is beside nvcc.
tidied='*.c :!examples/cuda' cuda=.
if nvcc=$(command -v nvcc); then tidied='*.c' cuda=$(dirname "$(realpath "$nvcc")")/../include; fi
each "$tidied" -P "$(nproc)" -n 4 clang-tidy-14 --quiet -p "$build" --extra-arg=-isystem"$cuda" 2>&1 |
    sed '/warnings\? generated/d' || failed+=(clang-tidy)
scripts/install-packages.sh torch && .venv/bin/mypy || failed+=(mypy)

echo "lint: ${failed[*]:-nothing} failed"
((${#failed[@]} == 0))
