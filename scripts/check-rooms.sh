#!/usr/bin/env bash
# Fails if a folder includes one that comes after it, or a program reaches past the public API.
set -euo pipefail
cd "$(dirname "$0")/.."

later=(base backend geometry layers net train data formats api)
faults=$(
    IFS='|'
    grep -rnE "#include [\"<](${later[*]})/" cli examples include || true
    while ((${#later[@]} > 1)); do
        room=${later[0]}
        later=("${later[@]:1}")
        grep -rnE "#include \"(${later[*]})/" "src/$room" || true
    done
)
[[ -z $faults ]] || {
    printf 'These includes break the order of the rooms (docs/architecture.md):\n%s\n' "$faults" >&2
    exit 1
}
