"""Starts a worker again if it dies before xdist can talk to it, which xdist takes for a bug."""

from typing import Any

import pytest

from gpubuild.guest.plugin.recording.stream import EventStream
from gpubuild.guest.protocol import events

_TRIES = 4


class Starter:
    def __init__(self, stream: EventStream) -> None:
        self._stream = stream

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config) -> None:
        """xdist has no hook around a worker's start."""
        self._manager = config.pluginmanager.getplugin("dsession").nodemanager
        self._start_once, self._manager.setup_node = self._manager.setup_node, self._start

    def _start(self, *arguments: Any, **options: Any) -> Any:
        for _ in range(_TRIES):
            before = list(self._manager.group)
            try:
                return self._start_once(*arguments, **options)
            except (EOFError, OSError) as error:
                failure = error
            for gateway in [each for each in self._manager.group if each not in before]:
                gateway.exit()  # Frees its name.
        self._stream.write(
            events.Broken(
                f"a worker died as it started, {_TRIES} times in a row",
                str(failure),
                fix="look for its last words above; with none, suspect lack of memory",
            )
        )
        raise failure
