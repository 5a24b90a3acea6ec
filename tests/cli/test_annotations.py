import json
import os
import subprocess

import pytest

from gpubuild.base import github
from gpubuild.base.outcome import Outcome
from gpubuild.cli.actions.annotations import Checkout, from_build_log
from gpubuild.cli.actions.step import Step
from support.actions import Runner, read_log


@pytest.fixture
def runner(tmp_path, monkeypatch):
    runner = Runner(tmp_path, tmp_path)
    for name, value in runner.variables.items():
        monkeypatch.setenv(name, value)
    return runner


def session_of(root, outcomes, summary="# test\n"):
    """Leaves the reports of tests with these outcomes."""
    passed = set(outcomes) == {"passed"}
    about = {"message": "\n%" * 9000, "file": None, "line": None, "reproduce": "again"}
    tests = [{"id": f"{n}{'x' * 999}", "outcome": o, **about} for n, o in enumerate(outcomes)]
    report = {"passed": passed, "problems": [], "lanes": [{"tests": tests}], "mock": None}

    def session():
        reports = root / ".gpubuild/reports"
        reports.mkdir(parents=True, exist_ok=True)
        (reports / "report.json").write_text(json.dumps(report))
        (reports / "summary.md").write_text(summary)
        return Outcome(int(not passed))

    return session


def test_the_sessions_of_a_step_share_its_limits_and_its_result(tmp_path, runner, capfd):
    step, long = Step(tmp_path), "# test\n" + "é" * 400_000
    for outcomes in (["failed"] * 7, ["failed"] * 8, ["passed"]):
        step.perform("test", session_of(tmp_path, outcomes, long))
    errors = read_log(capfd.readouterr().err).errors
    assert len(errors) == 10
    assert all(len(error["text"]) <= 4096 and len(error["title"]) <= 255 for error in errors)
    assert {"result": "failed", "failed": "15", "passed": "1"}.items() <= runner.outputs().items()
    assert runner.summary.stat().st_size <= 2**20
    assert runner.summary.read_text().count("does not fit") == 2


def test_a_file_that_cannot_be_written_leaves_the_verdict(tmp_path, runner, capfd):
    runner.output.mkdir()
    assert Step(tmp_path).perform("test", session_of(tmp_path, ["passed"])).status == 0
    assert "cannot write to GITHUB_OUTPUT" in capfd.readouterr().err


def test_the_last_line_issues_no_command(runner):
    text = "a ##[error]b\n  ::error::c\r::error::d"
    assert len(read_log(text).commands) == 3
    assert not read_log(github.harmless(text)).commands


def places(log, folder):
    found = from_build_log(log, Checkout(folder.parent, folder))
    return [(each.file.removeprefix(f"{folder.name}/"), each.line) for each in found]


def test_only_the_repositorys_files_are_named(tmp_path):
    (tmp_path / "a (1).cu").touch()
    log = (
        f'{tmp_path}/a (1).cu(7): error: identifier "x" is undefined\n'
        "../../../a (1).cu:3:5: fatal error: b.h: No such file or directory\n"
        f"{tmp_path}/a (1).cu:4:1: warning: error prone\n"
        f"{os.__file__}:1:1: error: elsewhere\n"
    )
    assert places(log, tmp_path) == [("a (1).cu", 7), ("a (1).cu", 3), ("", 0)]


def test_a_rust_error_is_placed_in_the_right_crate(tmp_path, cargo):
    for crate, body in (("good", "1"), ("bad", "missing")):
        (tmp_path / crate / "src").mkdir(parents=True)
        (tmp_path / crate / "Cargo.toml").write_text(f'[package]\nname="{crate}"\nversion="0.1.0"')
        (tmp_path / crate / "src/lib.rs").write_text(f"pub fn f() -> i32 {{\n    {body} + 1\n}}\n")
    command = [cargo, "check", "--offline", "--color=always"]
    log = subprocess.run(command, cwd=tmp_path / "bad", capture_output=True, text=True).stderr
    assert places(log, tmp_path) == [("bad/src/lib.rs", 2)]
