"""The binding's copies of the C structs are laid out as the headers say."""

import ctypes
import re
import subprocess
from pathlib import Path

from lacenet import _c

INCLUDE = Path(__file__).resolve().parents[2] / "include"


def test_sizes_and_offsets_are_the_headers():
    claims = ["#include <lacenet/lacenet.h>"]
    for struct in (
        *(s for s in _c.Sized.__subclasses__() if s.__module__ == _c.__name__),
        _c.Array,
    ):
        name = "lace" + re.sub("([A-Z])", r"_\1", struct.__name__).lower()
        claims.append(f'_Static_assert(sizeof({name}) == {ctypes.sizeof(struct)}, "{name}");')
        for member, _ in struct._fields_:
            offset = getattr(struct, member).offset
            claims.append(f'_Static_assert(offsetof({name}, {member}) == {offset}, "{member}");')
    command = ["cc", "-fsyntax-only", f"-I{INCLUDE}", "-xc", "-"]
    done = subprocess.run(command, input="\n".join(claims), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
