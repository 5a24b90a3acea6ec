"""Tells which limits on the whole suite went unchecked.

pytest and pytest-cov check theirs last, and not after a crash or, for some, a failed test. That is
harmless in a run that fails, but here a retry can still make it pass.
"""

from contextlib import suppress

import pytest

from gpubuild.guest.plugin.recording.stream import EventStream
from gpubuild.guest.protocol import events

_COVERAGE, _WARNINGS = "--cov-fail-under", "--max-warnings"


class SuiteLimits:
    def __init__(self, stream: EventStream) -> None:
        self._stream = stream

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if limits := _kept(session.config):
            self._stream.write(events.Unchecked(list(limits)))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if limits := _kept(session.config):
            self._stream.write(events.Unchecked([name for name in limits if not limits[name]]))


def _kept(config: pytest.Config) -> dict[str, bool]:
    """For each limit that is set: whether pytest's exit status so far can be trusted with it."""
    limits = {}
    plugin = config.pluginmanager.get_plugin
    with suppress(AttributeError):  # No pytest-cov.
        coverage = plugin("_cov")
        if coverage and coverage.options.cov_fail_under and not coverage.options.no_cov:
            limits[_COVERAGE] = coverage.cov_total is not None
    with suppress(AttributeError, ValueError):  # An older pytest.
        terminal = plugin("terminalreporter")
        if terminal and (most := terminal._get_max_warnings()) is not None:
            limits[_WARNINGS] = len(terminal.stats.get("warnings", ())) <= most
    return limits
