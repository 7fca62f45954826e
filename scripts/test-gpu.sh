#!/usr/bin/env bash
# What only a GPU can check, on a finished build: each kind of kernel against the reference, the
# program's tests on CUDA, and compute-sanitizer. The checks run side by side, each with a log.
set -uo pipefail
cd "$(dirname "$0")/.."
build=${1:-build}
python=${PYTHON:-.venv/bin/python}
logs=$build/gpu-logs
mkdir -p "$logs"
"$build/lacenet" demo --device cuda --quiet >"$logs/demo.log" || exit 1

export OMP_WAIT_POLICY=passive LACENET_BUILD=$build LACENET_DEVICE=cuda LACENET_TEST_BACKEND=cuda
declare -A running
check() {
    env "${@:2}" >"$logs/$1.log" 2>&1 &
    running[$1]=$!
}

for precision in fp32 tf32 fp16 bf16; do
    each=(LACENET_TEST_PRECISION="$precision" "$build/test_backend")
    check "$precision" "${each[@]}"
    # Planning for few multiprocessors sends small cases down the paths of large ones.
    check "$precision-crowded" LACENET_CUDA_PROCESSORS=3 "${each[@]}"
    check "$precision-portable" LACENET_CUDA_PORTABLE=1 "${each[@]}"
done
for test in cuda networks training; do check "$test" "$build/test_$test"; done
check field_cases LACENET_TEST_LONG=1 "$build/test_field_cases" cuda
for part in conformance tmva_read cnn2015 clouds precisions; do
    check "$part" "$python" -m pytest -q -rs -p no:cacheprovider "tests/cli/test_$part.py"
done

sanitize=(compute-sanitizer --error-exitcode 1 --tool)
for precision in fp32 tf32 fp16; do
    check "memcheck-$precision" LACENET_TEST_PRECISION=$precision \
        "${sanitize[@]}" memcheck "$build/test_backend"
done
check memcheck-networks "${sanitize[@]}" memcheck "$build/test_networks"
for portable in 0 1; do
    for precision in tf32 fp16; do
        for operation in conv conv_large; do
            check "racecheck-$operation-$precision-$portable" LACENET_CUDA_PORTABLE=$portable \
                LACENET_TEST_PRECISION=$precision LACENET_TEST_OPERATION=$operation \
                "${sanitize[@]}" racecheck "$build/test_backend"
        done
    done
done
check racecheck-others LACENET_TEST_PRECISION=fp32 \
    LACENET_TEST_OPERATION='sites,map,conv_crowded,global_pool,norm,activate,loss,update' \
    "${sanitize[@]}" racecheck "$build/test_backend"

status=0
for name in $(printf '%s\n' "${!running[@]}" | sort); do
    if wait "${running[$name]}"; then verdict=passed; else verdict=FAILED status=1; fi
    echo "$verdict $name: $(tail -n 1 "$logs/$name.log")"
done
exit $status
