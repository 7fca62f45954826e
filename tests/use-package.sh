#!/usr/bin/env bash
# Uses the lacenet and python of the PATH in an empty folder.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

lacenet demo --epochs 1 --out knots --quiet
python - <<'PYTHON'
import lacenet

model = lacenet.Model.load("knots/knots.safetensors")
assert len(model.classes) == lacenet.info(model)["outputs"] > 1
assert lacenet.voxelize([[0.1], [0.2], [1.5]], 1).coords.tolist() == [[0], [1]]
PYTHON
