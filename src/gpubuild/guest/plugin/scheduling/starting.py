"""Starts a worker again if it dies before xdist can talk to it, which xdist takes for a bug."""

from collections.abc import Callable
from typing import Any

import pytest

from gpubuild.guest.plugin.internals import xdist_internals
from gpubuild.guest.plugin.recording.stream import EventStream
from gpubuild.guest.protocol import events

_TRIES = 4


class Starter:
    def __init__(self, stream: EventStream) -> None:
        self._stream = stream

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config) -> None:
        xdist_internals.wrap_worker_starts(config, self._with_retries)

    def _with_retries(self, start: Callable[[], Any]) -> Any:
        for _ in range(_TRIES):
            try:
                return start()
            except (EOFError, OSError) as error:
                failure = error
        self._stream.write(
            events.Broken(
                f"a worker died as it started, {_TRIES} times in a row",
                str(failure),
                fix="look for its last words above; with none, suspect lack of memory",
            )
        )
        raise failure
