"""Running the compiles of all extensions side by side.

setuptools builds one extension at a time and, without ninja, one file at a time. So while it goes
through the extensions, their compiles and links are only collected, and are run when it is done.
That is safe only while nobody looks at the results in between. A project's own code may, or may
catch an error, so whatever is asked for from beneath such code runs at once.
"""

import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count, groupby
from types import FrameType

from gpubuild.guest.backend.observer import Observer

# Their code neither reads an object or a library that it has just asked for, nor catches an error.
_STOCK_PACKAGES = ("Cython", "distutils", "gpubuild", "setuptools", "subprocess", "torch")


@dataclass(frozen=True)
class Step:
    shell_command: str
    cwd: str
    environ: dict[str, str]
    is_compile: bool
    """Any other step, such as a device link, may need those before it, or be needed by the next."""


@dataclass(frozen=True)
class Batch:
    steps: list[Step] = field(default_factory=list)
    links: list[Callable[[], object]] = field(default_factory=list)


_collecting: ContextVar[Batch | None] = ContextVar("collecting", default=None)


def collect(build: Callable[[], object]) -> Batch:
    """Call `build`, and return the work that it left for later."""
    token = _collecting.set(batch := Batch())
    try:
        build()
    finally:
        _collecting.reset(token)
    return batch


def open_batch() -> Batch | None:
    """The batch to which the caller may leave its work, or None if that has to be done now."""
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _STOCK_PACKAGES:
        if frame.f_code is collect.__code__:
            return _collecting.get()
        frame = frame.f_back
    return None


def run_steps(steps: Sequence[Step], jobs: int, observer: Observer) -> bool:
    """Whether all went well. After a failure those that are running finish, and no more start."""
    failed, printing, numbers = threading.Event(), threading.Lock(), count(1)

    def run(step: Step) -> None:
        if failed.is_set():
            return
        with observer.looking_away():  # The launcher keeps its own record.
            done = subprocess.run(
                step.shell_command,
                shell=True,
                cwd=step.cwd,
                env=step.environ,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                check=False,
            )
        if done.returncode:
            failed.set()
        with printing:
            _log(f"[{next(numbers)}/{len(steps)}] {step.shell_command}\n", done)

    for are_compiles, group in groupby(steps, lambda step: step.is_compile):
        with ThreadPoolExecutor(jobs if are_compiles else 1) as pool:
            list(pool.map(run, sorted(group, key=_is_slow, reverse=True)))
    return not failed.is_set()


def _is_slow(step: Step) -> bool:
    return step.is_compile and any(word.endswith(".cu") for word in shlex.split(step.shell_command))


def _log(heading: str, done: "subprocess.CompletedProcess[bytes]") -> None:
    ending = f"error: command 'sh' failed with exit code {done.returncode}\n"
    sys.stdout.flush()
    sys.stdout.buffer.write(os.fsencode(heading) + done.stdout)
    if done.returncode:
        sys.stdout.buffer.write(ending.encode())
    sys.stdout.buffer.flush()
