#!/usr/bin/env bash
# What only a GPU can check: each kind of kernel against the reference, the tests of the program
# and of Python on CUDA, and compute-sanitizer.
# Usage: test-gpu.sh BUILD|WHEEL [PATTERN], where the regular expression picks checks by name.
# A wheel has no C tests. PYTHON names the interpreter, and GPU_JOBS how many checks run at once.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
build=${1:-build}
pattern=${2:-.}
python=${PYTHON:-.venv/bin/python}
logs=$build/gpu-logs
from_wheel=false
if [[ $build == *.whl ]]; then
    from_wheel=true site=$PWD/build-wheel/site logs=build-wheel/gpu-logs
    rm -rf "$site"
    "$python" -m pip install --quiet --no-index --no-deps --target "$site" "$build" || exit
    build=$site/lacenet/_native
    for example in examples/*.c; do
        cc -Iinclude "$example" -L"$build" -llacenet -lm -Wl,-rpath,"$build" \
            -o "$build/examples_$(basename "$example" .c)" || exit
    done
fi
rm -rf "$logs" && mkdir -p "$logs"
# Without a GPU the tests would only skip.
"$build/lacenet" demo --device cuda --epochs 1 --quiet >/dev/null || exit 1

export OMP_WAIT_POLICY=passive LACENET_BUILD=$build LACENET_DEVICE=cuda LACENET_TEST_BACKEND=cuda

# Processes take turns on a GPU, so more than a few at once are slower in all.
check() {
    [[ $1 =~ $pattern ]] || return 0
    ! $from_wheel || [[ $1 == program-* || $1 == python-* ]] || return 0
    while (($(jobs -rp | wc -l) >= ${GPU_JOBS:-4})); do wait -n; done
    {
        local verdict=passed start=$SECONDS
        env "${@:2}" >"$logs/$1.log" 2>&1 || verdict=FAILED
        echo "$verdict $1 in $((SECONDS - start)) s: $(tail -n 1 "$logs/$1.log")" | tee -a "$logs/summary"
    } &
}

products='LACENET_TEST_OPERATION=linear,conv*'
for precision in fp32 tf32 fp16 bf16; do
    each=(LACENET_TEST_PRECISION="$precision" "$build/test_backend")
    check "kernels-$precision" "${each[@]}"
    # Planning for few multiprocessors sends small cases down the paths of large ones.
    check "crowded-$precision" LACENET_CUDA_PROCESSORS=3 "$products" "${each[@]}"
    check "portable-$precision" LACENET_CUDA_PORTABLE=1 "$products" "${each[@]}"
done
for test in cuda networks training graph cloud_points; do check "library-$test" "$build/test_$test"; done
check library-field_cases LACENET_TEST_LONG=1 "$build/test_field_cases" cuda
check library-allocations "$build/test_allocations" on_the_gpu
pytest=("$python" -m pytest -q -rfEsP -p no:cacheprovider)
for part in conformance tmva_read cnn2015 clouds precisions many_machines; do
    check "program-$part" "${pytest[@]}" "tests/cli/test_$part.py"
done
for file in tests/python/test_*.py; do
    part=${file#*/test_}
    check "python-${part%.py}" "${pytest[@]}" "$file"
done

sanitize() {
    check "$1-$2-$3" LACENET_TEST_PRECISION="$2" "${@:4}" \
        compute-sanitizer --error-exitcode 1 --tool "$1" "$build/test_backend"
}
for precision in fp32 fp16; do sanitize memcheck $precision all LACENET_TEST_ROUNDS=0.5; done
sanitize memcheck tf32 hopper LACENET_TEST_ROUNDS=0.5 "$products"
for test in networks graph cloud_points; do
    check "memcheck-$test" compute-sanitizer --error-exitcode 1 "$build/test_$test"
done
few=(LACENET_TEST_ROUNDS=0.08 LACENET_CUDA_PROCESSORS=16)
sanitize racecheck fp32 all "${few[@]}"
sanitize racecheck tf32 hopper "${few[@]}" "$products"
sanitize racecheck fp16 hopper "${few[@]}" "$products"
sanitize racecheck fp16 portable "${few[@]}" "$products" LACENET_CUDA_PORTABLE=1

wait
for log in "$logs"/*.log; do
    awk -v program="$(basename "$log" .log)" -f scripts/skipped-cases.awk "$log"
    grep '^SKIPPED' "$log"
done
[[ -s $logs/summary ]] && ! grep -q ^FAILED "$logs/summary"
