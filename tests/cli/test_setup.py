"""`make` and `pip install .` need only what they install or name. This machine has much else, so
they see only the programs and pkg-config files of those packages. `make test-fresh` is the proof
in full."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = (ROOT / "docs/install.md").read_text().replace("\\\n", " ")
NAMED = set(re.search(r"apt-get install (build-essential .*)", MANUAL)[1].split())

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs Debian's packages")


def output(*command, **options):
    return subprocess.check_output(command, text=True, cwd=ROOT, **options)


def files_of(packages):
    """What a minimal system has once these are installed."""
    fields = "${binary:Package};${Essential}${Priority};${Provides};${Depends},${Pre-Depends}\n"
    needs, wanted, installed = {}, list(packages), []
    for line in output("dpkg-query", "--show", "--showformat", fields).splitlines():
        name, rank, provides, depends = re.sub(r" ?\(.*?\)|:any| ", "", line).split(";")
        installed.append(name)
        name = name.split(":")[0]
        needs[name] = [choices.split("|")[0] for choices in depends.split(",")]
        for alias in filter(None, provides.split(",")):
            needs.setdefault(alias, [name])
        wanted += [name] * bool(re.search("yes|required", rank))
    for name in wanted:
        wanted += [need for need in needs.get(name, ()) if need not in wanted]
    listed = output("dpkg-query", "-L", *(n for n in installed if n.split(":")[0] in wanted))
    return {Path(line) for line in listed.splitlines() if line.startswith("/")}


def view_of(files, folder):
    """An environment in which only these files' programs and libraries are found."""
    for kind in ("bin", "pkgconfig"):
        (folder / kind).mkdir(parents=True)
        for name, file in {file.name: file for file in files if file.parent.name == kind}.items():
            (folder / kind / name).symlink_to(file)
    if (folder / "bin/gcc").exists():
        (folder / "bin/cc").symlink_to("gcc")
    return {"PATH": str(folder / "bin"), "PKG_CONFIG_LIBDIR": str(folder / "pkgconfig")}


@pytest.fixture(scope="module")
def named_files(plain_build):
    return files_of(NAMED)


def configure(folder, environment, *flags):
    command = ["cmake", "-S", ROOT, "-B", folder, "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF", *flags]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_make_installs_what_the_manual_names(plain_build, tmp_path):
    """Without apt-get, it says what it would install."""
    environment = view_of({file for file in files_of([]) if "apt" not in file.name}, tmp_path)
    script = ROOT / "scripts/install-packages.sh"
    done = subprocess.run([script, "build"], env=environment, capture_output=True, text=True)
    assert set(done.stderr.split("packages:")[1].split()) == NAMED


@pytest.mark.parametrize("flags", [[], ["-DSKBUILD=2"]], ids=["make", "pip"])
def test_those_packages_are_enough_to_configure(named_files, tmp_path, flags):
    done = configure(tmp_path / "build", view_of(named_files, tmp_path), *flags)
    assert done.returncode == 0, done.stderr


def test_they_hold_every_header(named_files):
    sources = [*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("cli/*.[ch]")]
    names = {name for path in sources for name in re.findall("#include <(.*)>", path.read_text())}
    text = "".join(f"#if __has_include(<{n}>)\n#include <{n}>\n#endif\n" for n in sorted(names))
    libraries = re.findall(r"^[a-z]\S+", (ROOT / "cmake/libraries.txt").read_text(), re.M)
    flags = output("pkg-config", "--cflags", *libraries).split()
    used = re.findall(r"/\S+", output("/usr/bin/cc", "-M", *flags, "-xc", "-", input=text))
    assert "/usr/include/jansson.h" in used
    assert {Path(os.path.normpath(header)) for header in used} - named_files == set()


def test_pip_names_all_that_is_missing_at_once(named_files, tmp_path):
    files = {file for file in named_files if file.name not in ("jansson.pc", "liblzf.pc")}
    done = configure(tmp_path / "build", view_of(files, tmp_path), "-DSKBUILD=2")
    assert "sudo apt-get install libjansson-dev liblzf-dev\n" in done.stderr
