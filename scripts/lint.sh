#!/usr/bin/env bash
# Checks formatting, static analysis, types and the order of the rooms, on a configured build.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build}
sources() { git ls-files --cached --others --exclude-standard "$@"; }

scripts/check-rooms.sh
sources '*.c' '*.h' '*.cu' '*.cuh' | xargs clang-format-14 --dry-run --Werror
.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy bench
sources '*.c' | xargs -P "$(nproc)" -n 4 clang-tidy-14 --quiet -p "$build" 2> >(grep -v 'warnings\? generated' >&2)
echo "lint: clean"
