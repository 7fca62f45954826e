"""lacenet loads MPI, NCCL and LASzip at run time, by declarations of its own. Each file that holds
them is compiled here beside the real header."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# GCC's warning lets any pointer stand for another, and an int for an enum, as the ABI does.
COMPILE = ["gcc", "-std=gnu11", "-D_GNU_SOURCE", f"-I{ROOT}/src", f"-I{ROOT}/include", "-xc"]
COMPILE += ["-Werror=cast-function-type"]
SYMBOL = re.compile(r'\{\s*((?:"\w+"\s*)+),\s*__builtin_offsetof\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)')


def source_with(words):
    (text,) = [text for path in ROOT.glob("src/**/*.c") if words in (text := path.read_text())]
    return text


def faults(folder, text, flags, statements, objects=None):
    """Compiles the text with a claim for each entry of its table of symbols, and runs `statements`.
    `objects` gives the header's name for each member that is no function."""
    expanded = subprocess.check_output([*COMPILE, *flags, "-E", "-P", "-"], input=text, text=True)
    entries = SYMBOL.findall(expanded)
    assert len(entries) >= 5
    for literals, table, member in entries:
        name = re.sub(r'["\s]', "", literals)
        if member in (objects or {}):
            statements += f"SAME((void *)&{name}, (void *){objects[member]});"
        else:
            statements += f"(void)(typeof((({table} *)0)->{member})){name};\n"
    text += f"""
        #include <assert.h>
        #define SAME(ours, theirs) assert((ours) == (theirs))
        int main(void) {{ {statements} }}"""
    # What is never called is dropped, so that nothing of lacenet has to be linked.
    unused = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
    for command in ([*COMPILE, "-", *flags, *unused, "-o", folder / "check"], [folder / "check"]):
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        if done.returncode:
            return done.stderr
    return ""


def mpi_faults(folder, text):
    query = ["pkg-config", "--cflags", "--libs", "ompi-c"]
    flags = subprocess.run(query, capture_output=True, text=True)
    if flags.returncode:
        pytest.skip("needs Open MPI's headers")
    objects = {
        "world": "MPI_COMM_WORLD",
        "errors_return": "MPI_ERRORS_RETURN",
        "bytes": "MPI_BYTE",
        "floats": "MPI_FLOAT",
        "doubles": "MPI_DOUBLE",
        "sum": "MPI_SUM",
        "no_info": "MPI_INFO_NULL",
    }
    statements = """
        SAME((int)THREAD_SERIALIZED, MPI_THREAD_SERIALIZED);
        SAME((int)COMM_TYPE_SHARED, MPI_COMM_TYPE_SHARED);
        SAME(ERROR_BYTES, MPI_MAX_ERROR_STRING);
        SAME(IN_PLACE, MPI_IN_PLACE);
        SAME(NULL, MPI_STATUSES_IGNORE);
        SAME(0, MPI_SUCCESS);"""
    return faults(folder, f"{text}\n#include <mpi.h>", flags.stdout.split(), statements, objects)


def test_mpi(tmp_path):
    assert mpi_faults(tmp_path, source_with('"MPI_Allreduce"')) == ""


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("(*bcast)(void *, int,", "(*bcast)(void *, size_t,", "cast-function-type"),
        ('"ompi_mpi_float"', '"ompi_mpi_int"', "ompi_mpi_int"),
        ("THREAD_SERIALIZED = 2", "THREAD_SERIALIZED = 1", "THREAD_SERIALIZED"),
    ],
)
def test_a_wrong_declaration_is_found(tmp_path, right, wrong, words):
    assert words in mpi_faults(tmp_path, source_with('"MPI_Allreduce"').replace(right, wrong))


def test_nccl(tmp_path):
    """The header comes with CUDA, or with the packages that PyTorch installs."""
    folders = [*ROOT.glob(".venv/lib/*/site-packages/nvidia/*/include"), Path("/usr/include")]
    if nvcc := shutil.which("nvcc"):
        folders.insert(0, Path(nvcc).resolve().parents[1] / "include")
    for header in ("nccl.h", "cuda_runtime.h", "crt/host_config.h"):
        if not any((folder / header).exists() for folder in folders):
            pytest.skip(f"needs the headers of NCCL and CUDA, and found no {header}")
    # A struct that is passed by value must be the very same type for the cast.
    text = source_with('"ncclAllReduce"').replace(
        "} meeting_place;", "} our_id;\n#include <nccl.h>\ntypedef ncclUniqueId meeting_place;"
    )
    statements = """
        SAME(sizeof(our_id), sizeof(ncclUniqueId));
        SAME((int)SUM, ncclSum);
        SAME((int)FLOAT32, ncclFloat32);
        SAME((int)FLOAT64, ncclFloat64);
        SAME(0, ncclSuccess);"""
    assert faults(tmp_path, text, [f"-I{folder}" for folder in folders], statements) == ""


def test_laszip(laszip, tmp_path):
    folders = [ROOT / ".venv/laszip/include", Path("/usr/include")]
    if not any((folder / "laszip/laszip_api.h").exists() for folder in folders):
        pytest.skip("needs LASzip's headers")
    text = re.sub(r"\blaszip_point\b", "our_point", source_with('"liblaszip.so.8"'))
    members = {
        "core": "X",
        "scan_angle": "extended_scan_angle",
        "extended_class": "extended_classification",
        "time": "gps_time",
        "color": "rgb",
        "infrared": "rgb[3]",
        "waveform": "wave_packet",
        "extra_count": "num_extra_bytes",
        "extra": "extra_bytes",
    }
    statements = "".join(
        f"SAME(offsetof(our_point, {ours}), offsetof(laszip_point_struct, {theirs}));"
        for ours, theirs in members.items()
    )
    statements += """
        SAME(sizeof(our_point), sizeof(laszip_point_struct));
        const union { laszip_point_struct theirs; our_point ours; } point = {{
            .extended_scanner_channel = 1, .extended_classification_flags = 9,
            .extended_return_number = 2, .extended_number_of_returns = 3,
            .scan_direction_flag = 1, .user_data = 7, .point_source_ID = 8}};
        SAME(point.ours.channel_and_flags, 9 << 4 | 1 << 2);
        SAME(point.ours.extended_returns, 3 << 4 | 2);
        SAME(point.ours.core[14], 0x40);
        SAME(point.ours.core[17], 7);
        SAME(point.ours.core[18], 8);"""
    text += "\n#include <laszip/laszip_api.h>"
    assert faults(tmp_path, text, [f"-I{folder}" for folder in folders], statements) == ""
