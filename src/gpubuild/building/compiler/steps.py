"""The commands of a shortcut. Their output is held back until the shortcut is known to stand."""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from gpubuild.machine import process


class InDoubt(Exception):
    """The shortcut does not apply or did not work, so the plain command has to run."""


def run(command: process.Command, cwd: str, env: process.Environ | None = None) -> process.Finished:
    """Unlike `process.capture`, this keeps every byte: the output may hold file names."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        status = process.step(command, cwd=Path(cwd), env=env, stdout=stdout, stderr=stderr)
        stdout.seek(0)
        stderr.seek(0)
        return process.Finished(status, os.fsdecode(stdout.read()), os.fsdecode(stderr.read()))


def require(
    command: process.Command, cwd: str, env: process.Environ | None = None
) -> process.Finished:
    finished = run(command, cwd, env)
    if not finished.ok:
        raise InDoubt(finished.tail)
    return finished


def show(steps: Iterable[process.Finished]) -> None:
    for step in steps:
        for stream, text in ((sys.stdout, step.stdout), (sys.stderr, step.stderr)):
            stream.buffer.write(os.fsencode(text))
            stream.flush()
