"""The public names are those of names.txt. `make names` rewrites it."""

import importlib
import inspect
import os
import re
import subprocess
from pathlib import Path

import pytest

import lacenet

LIST = Path(__file__).with_name("names.txt")
UNNAMED = ("self", "cls", "options")
ROOT = Path(__file__).resolve().parents[2]


def exported():
    command = ["nm", "--dynamic", "--defined-only", os.environ["LACENET_LIBRARY"]]
    return sorted(
        line.split()[-1] for line in subprocess.check_output(command, text=True).splitlines()
    )


def with_keywords(name, value):
    if not inspect.isfunction(value):
        return name
    keywords = [key for key in inspect.signature(value).parameters if key not in UNNAMED]
    return f"{name}({', '.join(keywords)})"


def python_names(module):
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if not inspect.isclass(value) or value is lacenet.Options:  # test_flags.py has its keys
            yield with_keywords(path, value)
            continue
        members = {**getattr(value, "__annotations__", {}), **vars(value)}
        yield with_keywords(path, members.get("__init__"))
        for key, member in sorted(members.items()):
            if not key.startswith("_"):
                yield with_keywords(f"{path}.{key}", getattr(member, "__func__", member))


def compare(section, names):
    sections = dict(re.findall(r"^\[(.+)\]\n([^[]*)", LIST.read_text(), re.M))
    if os.environ.get("LACENET_UPDATE_NAMES"):
        sections[section] = "".join(f"{name}\n" for name in names)
        LIST.write_text("".join(f"[{key}]\n{text}" for key, text in sections.items()))
    assert names == sections.get(section, "").splitlines(), "if this is meant, run `make names`"


def test_the_library_exports_the_headers_functions_and_no_more():
    headers = "".join(header.read_text() for header in ROOT.glob("include/lacenet/*.h"))
    assert exported() == sorted(re.findall(r"LACE_API [^(;]*?(lace_\w+)\(", headers))
    compare("C", exported())


@pytest.mark.parametrize(
    "name",
    [
        "lacenet",
        *(
            f"lacenet.{path.parent.name}"
            for path in sorted(ROOT.glob("python/lacenet/*/__init__.py"))
        ),
    ],
)
def test_python_names(name):
    if name != "lacenet":
        pytest.importorskip("torch")
    compare(name, list(python_names(importlib.import_module(name))))


def test_the_manual_has_each_name():
    words = set(re.findall(r"\w+", (ROOT / "docs/python.md").read_text()))
    assert {word for name in python_names(lacenet) for word in re.findall(r"\w+", name)} <= words
