#!/usr/bin/env bash
# Builds the wheel from the last commit, installs it in a fresh environment, and uses it away from
# the checkout. Arguments go to `pip wheel`; PYTHON chooses the interpreter.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LACENET_LIBRARY PYTHONPATH

"${PYTHON:-python3}" -m venv env
# shellcheck source=/dev/null
source env/bin/activate
pip install --quiet --upgrade pip
pip wheel --quiet --no-deps "git+file://$root" "$@"
pip install --quiet lacenet-*-py3-none-linux_*.whl

# Only the C and C++ runtimes may come from the system.
needed=$(ldd env/lib/python*/site-packages/lacenet/_native/lacenet)
if grep -vE '/_native/|linux-vdso|ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so' <<<"$needed"; then
    echo "the wheel lacks the libraries above" >&2
    exit 1
fi

lacenet demo --epochs 1 --out knots --quiet
python - <<'PYTHON'
import lacenet

model = lacenet.Model.load("knots/knots.safetensors")
assert len(model.classes) == lacenet.info(model)["outputs"] > 1
assert lacenet.voxelize([[0.1], [0.2], [1.5]], 1).coords.tolist() == [[0], [1]]
PYTHON
echo "wheel: works"
