#!/usr/bin/env bash
# Has pip build the last commit from a git URL, and uses the package away from the checkout: as pip
# would install it, and after auditwheel. CMAKE_ARGS go to CMake.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LACENET_LIBRARY PYTHONPATH
export PATH=$root/.venv/bin:$PATH OMP_WAIT_POLICY=passive

# With the same relative paths as in the checkout, ccache has most objects already.
TMPDIR=$work CCACHE_BASEDIR=$work CMAKE_C_COMPILER_LAUNCHER=ccache \
    python -m pip wheel --quiet --no-deps --wheel-dir plain -Cbuild-dir=build "git+file://$root"
auditwheel repair --wheel-dir repaired plain/*.whl

for kind in plain repaired; do
    python -m pip install --quiet --no-deps --target "$kind/site" "$kind"/*.whl
    PATH=$work/$kind/site/bin:$PATH PYTHONPATH=$work/$kind/site "$root/tests/use-package.sh"
    LACENET_BUILD=$kind/site/lacenet/_native python -m pytest -q -rfEs "$root/tests/python/test_loading.py"
done

# Only the C and C++ runtimes, and zlib and expat, which manylinux promises, may be the system's.
needed=$(ldd repaired/site/lacenet/_native/lacenet)
if grep -vE '/site/|linux-vdso|ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|expat)\.so' <<<"$needed"; then
    echo "the wheel lacks the libraries above" >&2
    exit 1
fi
echo "wheel: works"
