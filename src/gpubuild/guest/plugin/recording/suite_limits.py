"""Tells which limits on the whole suite went unchecked.

pytest and pytest-cov check theirs last, and not after a crash or, for some, a failed test. That is
harmless in a run that fails, but here a retry can still make it pass.
"""

import pytest

from gpubuild.guest.plugin.internals import pytest_cov_internals, pytest_internals
from gpubuild.guest.plugin.recording.stream import EventStream
from gpubuild.guest.protocol import events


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
    limits = {
        "--cov-fail-under": pytest_cov_internals.has_checked_its_limit(config),
        "--max-warnings": pytest_internals.warnings_within_limit(config),
    }
    return {name: is_kept for name, is_kept in limits.items() if is_kept is not None}
