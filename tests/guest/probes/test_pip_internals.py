"""These fail when pip or pip-tools stops failing in the ways that gpubuild tells apart."""

import os
import subprocess
import sys

import pytest

from gpubuild.guest.probes.pip_internals import Conflict, Failure
from gpubuild.machine.env.pip_attempts import last_failure, tool_command
from support.stubs import make_wheel

ARGUMENTS = {
    "pip": ["install", "--target=target", "--requirement=wanted.in"],
    "piptools": ["compile", "--no-config", "--cache-dir=cache", "wanted.in"],
}


def failure_of(tool, folder, wanted):
    (folder / "wanted.in").write_text(wanted)
    env = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    command = [*tool_command(tool, sys.executable, folder), *ARGUMENTS[tool]]
    assert subprocess.run(command, cwd=folder, env=env).returncode
    return last_failure(folder)


@pytest.mark.parametrize("tool", ARGUMENTS)
def test_a_conflict_names_who_wants_what(tool, tmp_path):
    make_wheel(tmp_path, "picky_one", "1.0", ["common>=2"])
    make_wheel(tmp_path, "common", "1.0")
    assert failure_of(tool, tmp_path, "picky_one") == Failure(
        is_unresolvable=True, conflicts=(Conflict("picky-one", "1.0", "common>=2"),)
    )


@pytest.mark.parametrize(
    "hook", ["get_requires_for_build_wheel", "prepare_metadata_for_build_wheel", "build_wheel"]
)
def test_a_build_that_fails_is_told_apart(tmp_path, hook):
    source = tmp_path / "source"
    source.mkdir()
    (source / "pyproject.toml").write_text(
        "[build-system]\nrequires = []\nbuild-backend = 'broken'\nbackend-path = ['.']"
    )
    (source / "broken.py").write_text(f"""
import pathlib

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    info = pathlib.Path(folder, "a-1.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\\nName: a\\nVersion: 1")
    return info.name

def {hook}(*arguments, **options):
    raise SystemExit(1)
""")
    assert failure_of("pip", tmp_path, "./source") == Failure(in_build=True)
