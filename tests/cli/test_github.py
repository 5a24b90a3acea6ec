"""Sessions with the variables of a GitHub Actions step."""

import json
import re
import shutil
import subprocess

import pytest

from gpubuild.base.settings.loading import load_settings
from support.actions import Runner, read_log
from support.repos import TOOLS

TESTS = r"""
import os, sys, pytest

def helper():
    raise ValueError("100%0A\n::warning::from a message")

@pytest.mark.parametrize("text", ["a,b::c ##[warning]from a name", "other"])
def test_talks(text):
    print("\n::warning::from stdout\nx ##[warning]in the older form")
    print("\n::endgroup::", file=sys.stderr, end="")
    helper()

def test_dies():
    os.abort()
"""


@pytest.fixture
def runner(plain, tmp_path):
    runner = Runner(tmp_path, plain.folder.parent)
    plain.environ |= runner.variables
    return runner


def test_failures_are_annotated_and_tests_issue_no_commands(plain, runner):
    plain.write("tests/test_a,b.py", TESTS)
    plain.write("tests/test_syntax.py", "\n\ndef (:\n")
    plain.write("noxfile.py", "import gpubuild\ngpubuild.register()\n")
    arguments = ["-n0", "-s", "--continue-on-collection-errors"]
    result = plain.run("-s", "test", "--", *arguments, tool="nox")
    assert (result.returncode, result.stdout) == (1, "")
    log = read_log(result.stderr)
    assert {name for name, _, _ in log.commands} == {"group", "endgroup", "error"}
    file = "demo/tests/test_a,b.py"
    assert sorted(log.places) == [(file, 5), (file, 14), ("demo/tests/test_syntax.py", 3)]
    talks = log.errors[log.places.index((file, 5))]
    assert talks["title"] == "tests/test_a,b.py::test_talks[a,b::c ##[warning]from a name]"
    assert talks["text"].startswith("ValueError: 100%0A\n::warning::from a message")
    assert "from stdout" in log.folded
    assert "raise ValueError" in log.unfolded
    assert "2 failed" in log.unfolded.splitlines()[-2]
    counts = {"result": "failed", "passed": "1", "failed": "2", "error": "2", "skipped": "0"}
    assert counts.items() <= runner.outputs().items()
    summary = (plain.folder / ".gpubuild/reports/summary.md").read_text()
    assert runner.summary.read_text().strip() == summary.strip()


def test_a_compiler_error_is_annotated_and_an_old_report_is_not_published(plain, runner):
    plain.ok("test", "--", "-n0")
    assert runner.outputs()["result"] == "passed"
    runner.output.unlink()
    runner.summary.unlink()
    plain.write("csrc/value.h", "#define VALUE 1\nint broken = missing;\n")
    log = read_log(plain.fails("test"))
    assert log.places == [("demo/csrc/value.h", 2), (None, 0)]
    assert "error: the build failed" in log.unfolded
    assert runner.outputs() == {"result": "failed"}
    assert runner.summary.read_text().strip().startswith("# test failed")


def test_run_keeps_its_stdout_and_a_gpubuild_inside_it_reports_nothing(plain, runner):
    result = plain.run("build", "run", "--", "echo", "::notice::mine")
    assert (result.returncode, result.stdout) == (0, "::notice::mine\n")
    assert "compiled" in read_log(result.stderr).folded
    inner = plain.run("run", "--", TOOLS / "gpubuild", "run")
    assert "no command" in inner.stderr
    assert not read_log(inner.stderr).errors


def test_the_key_is_known_before_a_build_and_an_archived_cache_serves(plain, runner, tmp_path):
    key = plain.run("cache-key").stdout.strip()
    assert not (plain.folder / ".gpubuild").exists()
    assert key.startswith(runner.outputs()["cache-prefix"])
    assert plain.run("cache-key", GPUBUILD_TORCH="torch==1").stdout.strip() != key
    runner.output.unlink()
    plain.ok("build")
    assert runner.outputs()["cache-key"] == key
    subprocess.run(["tar", "--posix", "-cf", "kept", "host", "cache"], cwd=tmp_path, check=True)
    plain.ok("clean")
    for folder in ("host", "cache"):
        shutil.rmtree(tmp_path / folder)
    subprocess.run(["tar", "-xf", "kept"], cwd=tmp_path, check=True)
    assert "taken from the cache" in plain.ok("build")


def test_the_workflow_gives_each_job_its_one_torch(plain):
    matrix = ["torch==1.0", 'torch>=2,<3 -f "a, b"']
    plain.append("pyproject.toml", f"\n[tool.gpubuild]\nmatrix = {json.dumps(matrix)}")
    plain.ok("init")
    workflow = (plain.folder / ".github/workflows/gpubuild.yml").read_text()
    entry = json.loads(re.search(r"torch: (\[.*)", workflow)[1])[1]
    values = re.findall(r'GPUBUILD_MATRIX: "(.*)"', workflow)
    given = [value.replace("${{ toJSON(matrix.torch) }}", json.dumps(entry)) for value in values]
    seen = [load_settings(plain.folder, {"GPUBUILD_MATRIX": value}).matrix for value in given]
    assert seen == [(matrix[1],)] * 2
