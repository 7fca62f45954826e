"""What `cmake --install` gives, used as another project would."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(*command, **environment):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env={**os.environ, **environment}
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(plain_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", plain_build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("liblacenet.a")).parent


def test_a_cmake_project_links_either_library_from_c_and_cxx(prefix, tmp_path):
    run("cmake", "-S", ROOT / "tests/consumer", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    run(tmp_path / "train_static", tmp_path / "model")
    version = run(prefix / "bin/lacenet", "--version").split()[1]
    assert run(tmp_path / "outputs", tmp_path / "model") == f"{version} 2\n"
    assert "[liblacenet.so.1]" in run("readelf", "-d", tmp_path / "outputs")
    assert "liblacenet" not in run("readelf", "-d", tmp_path / "train_static")


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config_gives_the_flags(libraries, tmp_path, static):
    query = ["pkg-config", "--cflags", "--libs", "lacenet", *["--static"] * static]
    flags = run(*query, PKG_CONFIG_PATH=str(libraries / "pkgconfig"))
    if static:
        flags = flags.replace("-llacenet", "-l:liblacenet.a")
    run("cc", "-std=c99", ROOT / "examples/train.c", "-o", tmp_path / "train", *flags.split())
    where = {} if static else {"LD_LIBRARY_PATH": str(libraries)}
    assert "loss after" in run(tmp_path / "train", tmp_path / "model", **where)


def test_the_static_library_defines_only_lace_names(libraries):
    listing = run("nm", "--defined-only", "--extern-only", libraries / "liblacenet.a")
    # The CUDA back end's C++ names are mangled.
    names = re.findall(r" [BCDRT] (?!_Z)(\S+)", listing)
    assert "lace_version" in names
    assert [name for name in names if not name.startswith("lace_")] == []


def test_the_man_page_has_every_command_and_flag(lacenet, prefix):
    page = (prefix / "share/man/man1/lacenet.1").read_text().replace("\\-", "-")
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+(?= [A-Z]))?)", lacenet("--help").stdout, re.M)
    assert "bench layer" in commands
    for command in commands:
        assert f"lacenet {command}" in page
        for flag in re.findall(r"--[a-z-]+", lacenet("help", *command.split()).stdout):
            assert flag in page
