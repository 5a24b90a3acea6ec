"""This fails when pytest-cov moves something private that gpubuild uses."""

import subprocess
import sys

import pytest

from support.repos import plain_environ

pytest.importorskip("pytest_cov")

PLUGIN = """
import os, pytest
from gpubuild.guest.plugin.internals.pytest_cov_internals import *

@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config):
    if os.environ["OFF"]:
        switch_off(early_config)
    yield

def pytest_sessionstart(session):
    open("notes", "a").write(f"{has_checked_its_limit(session.config)} ")

pytest_sessionfinish = pytest_sessionstart
"""


@pytest.mark.parametrize(("off", "expected"), [("", "False True "), ("1", "None None ")])
def test_the_limit_is_checked_at_the_end_unless_coverage_is_off(tmp_path, off, expected):
    (tmp_path / "noting.py").write_text(PLUGIN)
    (tmp_path / "test_it.py").write_text("def test_it(): pass")
    arguments = ["--rootdir=.", "-p", "noting", "--cov=.", "--cov-fail-under=1"]
    environ = plain_environ() | {"OFF": off}
    subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=tmp_path, env=environ)
    assert (tmp_path / "notes").read_text() == expected
    assert (tmp_path / ".coverage").exists() == (not off)
