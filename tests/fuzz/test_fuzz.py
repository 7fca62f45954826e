"""A quick pass of each fuzz target, the same every time, and the inputs that once broke one."""

import subprocess

import pytest
from seeds import BESIDE, FLAGS, TABLE, write_seeds
from tmva_files import WeightsFile

ROUNDS = 300
# The target, the input, and words of what it must say.
FINDINGS = [
    ("cifar", bytes(3074) + BESIDE + b"a\0b", "coarse_label_names.txt: line 1: a class name"),
    ("csv", b"a,label\n1,\xed\xa0\x80\n2,\xe0\x80\x80", "line 2: the text is not UTF-8"),
    ("booking", b"Layout=LINEAR:VarTransform=N(a\0bcdefgh)" + BESIDE + TABLE, "zero byte"),
    ("network", b"0" + BESIDE + b"a.b=1", "must be a JSON object"),
    ("unipen", b'.SEGMENT DIGIT 7 ? "8"', "needs stroke 7, but there are only 0"),
    ("unipen", b".SEGMENT" + FLAGS + b"decimal=dot", "a.unipen: --decimal is"),
]


@pytest.fixture(scope="module")
def replay(lacenet, memory_cap):
    """Gives what the target said of each file."""

    def run(target, rounds, paths):
        command = [lacenet.path.parent / "fuzz_replay", target, str(rounds), *paths]
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=600, **memory_cap(256)
        )
        assert done.returncode == 0, f"{target}: {done.stdout}{done.stderr}"
        return [line.split(": ", 1)[1] for line in done.stdout.splitlines()]

    return run


def test_seeds_are_accepted_and_changed_ones_do_no_harm(lacenet, replay, tmp_path):
    seeds = write_seeds(lacenet.path, tmp_path)
    listing = subprocess.run([lacenet.path.parent / "fuzz_replay"], capture_output=True, text=True)
    assert sorted(listing.stdout.split()) == sorted(seeds)
    for target, paths in seeds.items():
        answers = replay(target, ROUNDS, paths)
        assert len(answers) == len(paths)
        assert all(said == "accepted" or "needs LASzip" in said for said in answers), answers


@pytest.mark.parametrize(("target", "contents", "words"), FINDINGS, ids=[f[0] for f in FINDINGS])
def test_findings_stay_fixed(replay, tmp_path, target, contents, words):
    (tmp_path / "finding").write_bytes(contents)
    assert words in replay(target, 0, [tmp_path / "finding"])[0]


def test_a_weights_file_gives_a_model_that_opens_again(replay, tmp_path):
    file = WeightsFile((1, 1, 2)).dense(2)
    file.layers.set("OutputFunction", "M")  # but the first output alone is no softmax
    assert replay("tmva", 0, [file.write(tmp_path / "a.xml")]) == ["accepted"]
    file.layers.attrib.update(Regularization="2", WeightDecay="1e300")
    assert '"l2" must be' in replay("tmva", 0, [file.write(tmp_path / "a.xml")])[0]
