"""The example programs of the C API."""

import re
import subprocess


def numbers_printed(program, model):
    done = subprocess.run([program, model], capture_output=True, text=True, check=True)
    return [float(number) for number in re.findall(r"\d+\.\d+", done.stdout)]


def test_what_one_example_learns_the_other_predicts(lacenet, tmp_path):
    build, model = lacenet.path.parent, tmp_path / "lines.safetensors"
    (loss,) = numbers_printed(build / "examples_train", model)
    rising, falling = numbers_printed(build / "examples_predict", model)
    assert loss < 0.01
    assert falling > 0.95 > rising
