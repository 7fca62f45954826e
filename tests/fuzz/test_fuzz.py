"""A quick pass of each fuzz target, the same every time, and the inputs that once broke one."""

import subprocess

import pytest
from seeds import write_seeds

ROUNDS = 300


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
        assert replay(target, ROUNDS, paths) == ["accepted"] * len(paths), target
