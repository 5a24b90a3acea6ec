"""Turning a build's output into a few lines of progress."""

import re
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpubuild import console
from gpubuild.building.hooks.protocol import PROGRESS_PREFIX

_QUIET_SECONDS = 30
_NINJA_STEP = re.compile(r"\[\d+/\d+] ")
_CARGO_STEP = re.compile(r"\s+Compiling (\S+)")
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")


class Progress:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._started = self._last_word = time.monotonic()
        self.compiled = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def on_line(self, line: str) -> None:
        if line.startswith(PROGRESS_PREFIX):
            self._say(line.removeprefix(PROGRESS_PREFIX))
        elif crate := _CARGO_STEP.match(line):
            self.compiled += 1
            self._say(f"compiling crate {crate[1]}")
        elif source := _source_of(line):
            self.compiled += 1
            step = _NINJA_STEP.match(line)
            self._say(f"  {step[0] if step else ''}{source.removeprefix(f'{self._project}/')}")

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """One file can take minutes, and CI systems end jobs that go silent."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(1):
                if time.monotonic() - self._last_word > _QUIET_SECONDS:
                    self._say(f"  still compiling, {self.seconds:.0f} s so far")

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _say(self, text: str) -> None:
        self._last_word = time.monotonic()
        console.say("build", text)


def _source_of(line: str) -> str | None:
    """The file that a compiler's command line compiles. ninja repeats a failed one, unnumbered."""
    if " -c " not in line or ("-MF " in line or "--dependency-output" in line) != bool(
        _NINJA_STEP.match(line)
    ):
        return None
    try:
        words = shlex.split(line)
    except ValueError:
        words = line.split()
    return next((word for word in words if word.endswith(_SOURCE_SUFFIXES)), None)
