"""The project's own checks fail when they should."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"src/net/a.c": "base/b.h", "src/base/b.c": "base/b.h"}, ""),
        ({"src/base/b.c": "net/a.h"}, "src/base/b.c includes src/net/a.h, of a later folder"),
        ({"src/base/b.c": "../net/a.h"}, "of a later folder"),
        ({"cli/main.c": "base/b.h"}, "not public"),
        ({"src/other/a.c": "base/b.h"}, "src/other has no place"),
        ({"src/net/a.c": "net/b.h", "src/net/b.c": "net/a.h"}, "net/a -> src/net/b -> src/net/a"),
        ({"cli/a.c": "b.h", "cli/b.c": "c.h", "cli/c.h": "a.h"}, "a -> cli/b -> cli/c -> cli/a"),
    ],
)
def test_includes(tmp_path, files, fault):
    empty = ["src/base/b.h", "src/net/a.h", "src/net/b.h", "cli/a.h", "cli/b.h"]
    for name, header in {**dict.fromkeys(empty), **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f'#include "{header}"\n' if header else "")
    command = [sys.executable, ROOT / "scripts/check-includes.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == bool(fault) and fault in done.stderr


def test_a_skipped_c_case_is_named_once_with_its_reason(plain_build, tmp_path):
    (tmp_path / "cases.c").write_text("""
        #include "support/testing.h"
        static void passes(void **state) {}
        static void on_a_gpu(void **state) { print_message("skipped: no GPU\\n"); skip(); }
        int main(void) {
            const struct CMUnitTest all[] = {cmocka_unit_test(on_a_gpu), cmocka_unit_test(passes)};
            return cmocka_run_group_tests(all, NULL, NULL);
        }""")
    (tmp_path / "CTestTestfile.cmake").write_text("add_test(test_cases ./cases)")
    script = f"""cc -I{ROOT}/tests -I{ROOT}/include cases.c -lcmocka -o cases && ctest >&2
        awk -f {ROOT}/scripts/skipped-cases.awk Testing/Temporary/LastTest.log"""
    listed = subprocess.check_output(script, shell=True, cwd=tmp_path, text=True)
    assert listed == "SKIPPED test_cases::on_a_gpu - no GPU\n"


@pytest.mark.parametrize(
    ("ci", "present", "outcome"),
    [("true", True, "1 failed, 1 error"), ("true", False, "2 skipped"), ("", True, "2 skipped")],
)
def test_ci_may_not_skip_the_oracles_or_laz(plain_build, tmp_path, ci, present, outcome):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/data").symlink_to(ROOT / "tests/data")
    shutil.copy(ROOT / "tests/conftest.py", tmp_path / "tests")
    (tmp_path / "tests/test_two.py").write_text(
        "import pytest\ndef test_oracle(shared): pytest.skip('absent')\ndef test_laz(laszip): pass"
    )
    environment = {
        **os.environ,
        "CI": ci,
        "LACENET_BUILD": str(plain_build),
        "LACENET_SHARED": str(tmp_path if present else tmp_path / "absent"),
        "LACENET_LASZIP": str(tmp_path / "absent.so"),
        "PYTEST_ADDOPTS": "",
    }
    command = [sys.executable, "-m", "pytest", "-q", "tests"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith(outcome), done.stdout
