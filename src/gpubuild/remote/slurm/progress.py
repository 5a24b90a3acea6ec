"""Shows what the jobs are doing, from the files that they write."""

import time
from contextlib import suppress
from pathlib import Path

from gpubuild.base import console
from gpubuild.base.tail import Tail
from gpubuild.guest.protocol import events
from gpubuild.lanes.judging.records import FAILING
from gpubuild.lanes.text import printable

_READ_SECONDS, _SAY_SECONDS = 2.0, 10.0
_FAILURES_NAMED = 20


class LogRelay:
    def __init__(self, log: Path) -> None:
        self._log = Tail(log)

    def __call__(self) -> None:
        for line in self._log.new_lines():
            console.say("job", printable(line.decode(errors="replace")))


class TestProgress:
    __test__ = False

    def __init__(self, folder: Path) -> None:
        self._tails: dict[Path, Tail] = {}
        self._folder = folder
        self._running: dict[Path, bytes] = {}
        self._failed: set[str] = set()
        self._done = self._done_when_said = 0
        self._next_read = self._next_word = 0.0

    def __call__(self) -> None:
        now = time.monotonic()
        if now < self._next_read:
            return
        for stream in self._folder.glob("*/*/*.jsonl"):
            for line in self._tails.setdefault(stream, Tail(stream)).new_lines():
                with suppress(ValueError, LookupError):  # Cut off by a kill.
                    self._note(stream, line)
        # With many shards, reading takes a while: keep it to a tenth of the time.
        self._next_read = now + max(_READ_SECONDS, 10 * (time.monotonic() - now))
        if self._done > self._done_when_said and now > self._next_word:
            self._done_when_said, self._next_word = self._done, now + _SAY_SECONDS
            console.say("slurm", f"tests: {self._done} done, {len(self._failed)} failed")

    def _note(self, stream: Path, line: bytes) -> None:
        kind = events.kind_of(line)
        self._done += kind is events.Finished
        if kind is events.Started:
            self._running[stream] = line
        elif kind is events.Reported and b'"outcome": null' not in line[:50]:
            step, start = events.decode(line), events.decode(self._running[stream])
            assert isinstance(step, events.Reported)
            assert isinstance(start, events.Started)
            if step.outcome in FAILING and start.id not in self._failed:
                self._failed.add(start.id)
                if len(self._failed) <= _FAILURES_NAMED:
                    console.say("failed", printable(start.id))
