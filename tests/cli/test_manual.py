"""Runs the manual's examples, and holds its references against the product.

A comment on the line before a fenced block of README.md or docs/*.md says what to do with it:

    <!-- run -->        run it (sh or python), or compile and run it (c)
    <!-- file NAME -->  save it under this name

A page's blocks run in order in one empty folder, and its Python blocks share their variables.
`lacenet`, `build/`, `examples/`, `recipes/`, `import lacenet` and `cc x.c -llacenet` work there.
"""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
MARKED = re.compile(r"^<!-- (?:run|file (\S+)) -->\n```(\w*)\n(.*?)^```$", re.M | re.S)


def as_python(file, language, code):
    """The block as a step of the page's script."""
    if file:
        return f"__import__('pathlib').Path({file!r}).write_text({code!r}, encoding='utf-8')"
    if language == "c":
        build = "cc -Wall -Werror example.c -llacenet -o example; ./example"
        return f"{as_python('example.c', '', code)}\n{as_python('', 'sh', build)}"
    if language == "python":
        return code
    assert language == "sh", f"a {language} block cannot be run"
    return f"__import__('subprocess').run(['bash', '-eo', 'pipefail', '-c', {code!r}], check=True)"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "\n<!-- run" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_run(plain_build, page, tmp_path):
    text = page.read_text()
    blocks = MARKED.findall(text)
    assert len(blocks) == len(re.findall("^<!-- (run|file)", text, re.M)), "a mark has no block"
    script = "\n".join(as_python(*block) for block in blocks)
    if re.search(r"(import|from) \S*(torch|spconv)", script) and not importlib.util.find_spec(
        "torch"
    ):
        pytest.skip(f"{page.name} needs PyTorch")
    if "mpirun" in script and not shutil.which("mpirun"):
        pytest.skip(f"{page.name} needs MPI")

    for folder in ("examples", "recipes", "include"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    (tmp_path / "build").symlink_to(plain_build)
    (tmp_path / "page.py").write_text(script)
    environment = {
        "PATH": os.pathsep.join(
            [str(plain_build), os.path.dirname(sys.executable), os.environ["PATH"]]
        ),
        "PYTHONPATH": ROOT / "python",
        "LACENET_LIBRARY": plain_build / "liblacenet.so",
        "CPATH": ROOT / "include",
        "LIBRARY_PATH": plain_build,
        "LD_LIBRARY_PATH": f"{plain_build}:{os.environ.get('LD_LIBRARY_PATH', '')}",
        "OMP_NUM_THREADS": "1",
    }
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_layer_of_the_how_to_compiles(tmp_path):
    how_to = (ROOT / "docs/architecture.md").read_text().split("## Adding a layer")[1]
    source = tmp_path / "roll.c"
    source.write_text(re.search(r"^```c\n(.*?)^```$", how_to, re.M | re.S)[1])
    flags = ["-std=c11", "-fsyntax-only", "-Wall", "-Werror", f"-I{ROOT}/src", f"-I{ROOT}/include"]
    done = subprocess.run(["cc", *flags, source], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_command_shown_has_its_flags(lacenet):
    """This covers those that need real data, too."""
    shown = {}
    for page in PAGES:
        for block in re.findall(r"^```sh\n(.*?)^```$", page.read_text(), re.M | re.S):
            calls = r"(?:^|[ /])lacenet ((?:bench )?[a-z]+)\b([^\n|;&]*)"
            code = re.sub("#.*", "", block.replace("\\\n", " "))
            for command, rest in re.findall(calls, code, re.M):
                shown.setdefault(command, set()).update(re.findall(r" (--[a-z-]+)", rest))
    assert "train" in shown
    for command, flags in shown.items():
        usage = lacenet("help", *command.split()).stdout
        assert usage.startswith(f"usage: lacenet {command}") or command == "help"
        assert flags <= {"--help", *re.findall(r"--[a-z-]+", usage)}, command


def words_of(page):
    return set(re.findall(r"\w+", " ".join(re.findall("`(.+?)`", (ROOT / page).read_text()))))


def test_every_key_and_choice_of_a_network_file_is_described(lacenet):
    def allowed(layer=None, **top):
        """An error lists what would have been right."""
        network = {"dims": 1, "channels": 1, "size": 1, "layers": [layer or {"type": "activation"}]}
        message = lacenet.error("info", json.dumps({**network, **top}))
        return re.search(r"(?: are|one of) (\w+(?:, \w+)+)(?:, not|$)", message.split(", not")[0])[
            1
        ].split(", ")

    types = allowed({"type": "?"})
    names = [*types, *allowed(wrong=1), *allowed(train={"wrong": 1}), *allowed(output={"wrong": 1})]
    for kind in types:
        names += allowed({"type": kind, "wrong": 1})
    for key in ("optimizer", "schedule", "loss", "init"):
        names += allowed(train={key: "?"})
    names += allowed({"type": "activation", "activation": "?"})
    names += allowed({"family": "fmp", "wrong": 1}) + allowed({"block": "b", "wrong": 1})
    assert set(names) - words_of("docs/network-files.md") - {"block"} == set()


def test_every_public_function_is_described():
    headers = "".join(header.read_text() for header in ROOT.glob("include/lacenet/*.h"))
    functions = set(re.findall(r"LACE_API [^(;]*?(lace_\w+)\(", headers))
    assert "lace_version" in functions
    assert functions - words_of("docs/c-api.md") == set()


def anchors_of(page):
    text = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_within_the_project_leads_somewhere():
    pattern = r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)"
    links = [(page, *link) for page in PAGES for link in re.findall(pattern, page.read_text())]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        assert not anchor or anchor in anchors_of(target), f"{page.name} links to {path}#{anchor}"
