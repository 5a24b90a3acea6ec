"""Device memory that an extension can no longer free."""

import re
import subprocess
from pathlib import Path

import pytest

SOURCE = (Path(__file__).parent / "cases" / "extension.cpp").read_text()
LINE = SOURCE[: SOURCE.index("// forgotten")].count("\n") + 1

LEAKS = {
    "forgotten": f"4096 bytes of device memory from use_and_forget at .*extension.cpp:{LINE} can",
    "forgotten_in_backward": "24 bytes",
    "forgotten_managed": "100 bytes .* from forget_managed",
    "forgotten_int": "32 bytes .* from new_buffer",
    "overwritten_workspace": "48 bytes .* from replace_workspace",
}


@pytest.fixture(scope="module")
def outcomes(run_cases, strict_project):
    return run_cases("leaks.py", **strict_project)


@pytest.mark.parametrize("case", LEAKS)
def test_a_leak_fails_its_test_and_names_its_source(outcomes, case):
    assert re.match(f"failure: mock CUDA: leak: {LEAKS[case]}", outcomes[f"test_{case}"])


def test_many_leaks_from_one_place_are_added_up(outcomes):
    """Of the 300, one can be missed: any word that looks like its address counts as a pointer."""
    assert re.match(
        r"failure: mock CUDA: leak: (2400 bytes, in 300|2392 bytes, in 299) allocations, "
        "of device memory from forget_a_list",
        outcomes["test_forgotten_list"],
    )


def test_memory_that_can_still_be_freed_is_no_leak(outcomes):
    correct = {name: outcome for name, outcome in outcomes.items() if name.startswith("test_ok_")}
    assert len(correct) == 9
    assert correct == dict.fromkeys(correct, "passed")


def test_a_leak_in_teardown_is_an_error(outcomes):
    assert re.match("error: .*leak: 40 bytes", outcomes["test_forgotten_in_teardown"])


def test_code_that_the_mock_stopped_is_not_blamed(outcomes):
    assert outcomes["test_cut_short_by_the_mock"].startswith("skipped: needs a real GPU")


@pytest.mark.parametrize(("strict", "status"), [("1", 1), ("", 0)])
def test_memory_lost_after_its_test_fails_a_strict_run(
    env_python, environ_for, strict_project, tmp_path, strict, status
):
    (tmp_path / "test_it.py").write_text(
        "import ctypes, os\n"
        "extension, kept = ctypes.CDLL(os.environ['EXTENSION']), []\n"
        "extension.new_buffer.restype = ctypes.c_void_p\n"
        "def test_keeps(): kept.append(extension.new_buffer())\n"
        "def test_loses(): kept.clear()\n"
    )
    finished = subprocess.run(
        [env_python, "-m", "pytest", "-p", "gpubuild.guest.plugin.mock.outcomes"],
        env=environ_for(**strict_project | {"_GPUBUILD_MOCK_STRICT": strict}),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == status
    assert "2 passed" in finished.stdout
    assert ("outside any test, mock CUDA: leak: 32 bytes" in finished.stdout) == bool(strict)


@pytest.mark.parametrize("order", ["{mock}:{other}", "{other}:{mock}"])
def test_the_mocks_free_gets_on_with_another_allocator(
    env_python, environ_for, strict_project, order
):
    environ = environ_for(**strict_project, MALLOC_CHECK_="3")
    environ["LD_PRELOAD"] = order.format(mock=environ["LD_PRELOAD"], other="libc_malloc_debug.so.0")
    code = "import ctypes, os; ctypes.CDLL(os.environ['EXTENSION']).forget_a_list(9); import json"
    finished = subprocess.run([env_python, "-c", code], env=environ, capture_output=True, text=True)
    assert finished.returncode == 1
    assert "leak: 72 bytes, in 9 allocations" in finished.stderr
