"""Asking a compiler, nvcc or cargo about itself."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from gpubuild.machine import process

_SECONDS = 120  # rustup may first have to unpack a pinned toolchain.


@dataclass
class _Interview:
    seconds: float
    answers: dict[tuple[object, ...], process.Finished] = field(default_factory=dict)
    hung: dict[object, process.CommandTimeout] = field(default_factory=dict)


_interview: ContextVar[_Interview] = ContextVar("interview")


@contextmanager
def briefly(seconds: float) -> Iterator[None]:
    """In the block, no question is put twice, and a tool that hangs is waited for only once."""
    token = _interview.set(_Interview(seconds))
    try:
        yield
    finally:
        _interview.reset(token)


def ask(
    command: process.Command, environ: Mapping[str, str], cwd: Path | None = None
) -> process.Finished:
    interview = _interview.get(_Interview(_SECONDS))
    tool, question = command[0], (*command, cwd)
    if tool in interview.hung:
        raise interview.hung[tool]
    if question not in interview.answers:
        try:
            answer = process.capture(command, env=environ, cwd=cwd, timeout=interview.seconds)
        except process.CommandTimeout as error:
            interview.hung[tool] = error
            raise
        interview.answers[question] = answer
    return interview.answers[question]


def release(version: str) -> tuple[int, ...]:
    """Major and minor, from a version or from a tool's answer that holds one."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
