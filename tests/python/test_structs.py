"""The binding's copies of the C structs are laid out as the headers say."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest

from lacenet import _c, _flags

INCLUDE = Path(__file__).resolve().parents[2] / "include"


def assert_as_in_the_headers(structs):
    claims = ["#include <lacenet/lacenet.h>", "#include <lacenet/ops.h>"]
    for name, struct in structs.items():
        claims.append(f'_Static_assert(sizeof({name}) == {ctypes.sizeof(struct)}, "{name}");')
        for member, _ in struct._fields_:
            field = getattr(struct, member)
            place = f"offsetof({name}, {member}) == {field.offset}"
            size = f"sizeof((({name} *)0)->{member}) == {field.size}"
            claims.append(f'_Static_assert({place} && {size}, "{name}.{member}");')
    command = ["cc", "-fsyntax-only", f"-I{INCLUDE}", "-xc", "-"]
    done = subprocess.run(command, input="\n".join(claims), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_sizes_and_offsets_are_the_headers():
    modules = (_c.__name__, _flags.__name__)
    sized = [struct for struct in _c.Sized.__subclasses__() if struct.__module__ in modules]
    assert_as_in_the_headers(
        {
            "lace" + re.sub("([A-Z])", r"_\1", struct.__name__).lower(): struct
            for struct in (*sized, _c.Array, _flags.Flag)
        }
    )


def test_so_are_those_of_the_pytorch_layers():
    pytest.importorskip("torch")
    from lacenet.spconv import _groups
    from lacenet.torch import _corners, _grid, _kernel, _op, _queue
    from lacenet.torch._graph import engine, weights

    structs = {
        "lace_op": _op._Op,
        "lace_grid_source": _grid._Source,
        "lace_interpolation": _corners._Interpolation,
        "lace_kernel": _kernel._CKernel,
        "lace_gpu_access": _queue._GpuAccess,
        "lace_point_groups": _groups._PointGroups,
        "lace_weight_layout": weights._Layout,
    }
    sized = {
        "lace_forward_options": engine._ForwardOptions,
        "lace_backward_options": engine._BackwardOptions,
    }
    assert_as_in_the_headers({**structs, **sized})
    copies = ctypes.Structure.__subclasses__()
    ours = {s for s in copies if s.__module__.startswith(("lacenet.torch", "lacenet.spconv"))}
    assert ours == set(structs.values())
