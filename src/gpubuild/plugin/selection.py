"""Keeps the tests that belong to this lane, and records which they are."""

import pytest

from gpubuild.plugin.stream import EventStream
from gpubuild.running import events

_SELECTING_OPTIONS = ("file_or_dir", "keyword", "markexpr", "deselect", "lf", "stepwise")


def is_check(item: pytest.Item) -> bool:
    records_calls = "mock_cuda_calls" in getattr(item, "fixturenames", ())
    return records_calls or item.get_closest_marker("mock_cuda") is not None


class LaneSelector:
    def __init__(self, stream: EventStream, lane: events.LaneName, parser: pytest.Parser) -> None:
        self._stream = stream
        self._lane = lane
        self._parser = parser
        self._checks: set[str] = set()

    # Last, so that -k and -m have been applied and conftests have added their markers.
    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        checks = [item for item in items if is_check(item)]
        suite = [item for item in items if not is_check(item)]
        self._checks = {_without_parameters(item) for item in checks}
        items[:], others = (checks, suite) if self._lane == "checks" else (suite, checks)
        if others:
            config.hook.pytest_deselected(items=others)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        ids = [item.nodeid for item in session.items]
        by_hand = self._picked_by_hand(session.config)
        self._stream.write(events.Collected(ids, sorted(self._checks), by_hand))

    def _picked_by_hand(self, config: pytest.Config) -> bool:
        """Only the command line counts: a project's addopts are part of its usual run."""
        typed = self._parser.parse_known_args(config.invocation_params.args)
        return any(getattr(typed, option, None) for option in _SELECTING_OPTIONS)


def _without_parameters(item: pytest.Item) -> str:
    """A name that both lanes agree on. Parameters may depend on the GPUs, which differ."""
    parent = item.parent.nodeid if item.parent else ""
    return f"{parent}::{getattr(item, 'originalname', item.name)}"
