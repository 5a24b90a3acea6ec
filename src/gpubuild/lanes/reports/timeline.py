"""Lays a run's tests out in time: a row for each worker, and a bar for each attempt."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from gpubuild.guest.protocol.events import TestOutcome
from gpubuild.lanes.judging.records import FAILING, PASSING, LaneRecord, Place, Result
from gpubuild.lanes.reports.totals import natural_order

Kind = Literal["passed", "skipped", "flaky", "failed"]

_NARROWEST = 1 / 250  # Of the whole width: about four pixels, the least that one can point at.
_MOST_TICKS = 8
_CLOCK_STEPS = (15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)


@dataclass
class Bar:
    """One attempt, or neighbours too short to tell apart. Times are from the run's start."""

    kind: Kind
    start: float
    end: float
    attempts: list[Result]
    test: Result
    """The final result of the test that the first attempt belongs to."""

    @property
    def stands_out(self) -> bool:
        return self.kind in ("flaky", "failed")


@dataclass(frozen=True)
class Row:
    place: Place
    bars: list[Bar]
    busy_seconds: float


@dataclass(frozen=True)
class Timeline:
    seconds: float
    lanes: dict[str, list[Row]]
    untimed: Counter[TestOutcome]
    """The outcomes of the tests that have no start, and so no bar."""

    def ticks(self) -> list[float]:
        """Round times, for the axis."""
        least = self.seconds / _MOST_TICKS
        if 10 < least <= _CLOCK_STEPS[-1]:
            steps: Iterable[float] = _CLOCK_STEPS
        else:
            steps = (factor * 10.0 ** math.floor(math.log10(least)) for factor in (1, 2, 5, 10, 20))
        step = next(step for step in steps if step >= least)
        return [count * step for count in range(int(self.seconds / step) + 1)]


def lay_out(lanes: Sequence[LaneRecord]) -> Timeline | None:
    """None if no test has a start."""
    by_lane: dict[str, dict[Place, list[tuple[float, Result, Result]]]] = {}
    untimed: Counter[TestOutcome] = Counter()
    first, last = math.inf, -math.inf
    for lane in lanes:
        for test in lane.tests:
            if test.started is None:
                untimed[test.outcome] += 1
            for attempt in (*test.earlier, test):
                if (start := attempt.started) is not None:
                    if lane.name not in by_lane:
                        by_lane[lane.name] = defaultdict(list)
                    by_lane[lane.name][attempt.place].append((start, attempt, test))
                    first, last = min(first, start), max(last, start + attempt.seconds)
    if not by_lane:
        return None
    seconds = max(last - first, 0.001)

    def row(place: Place, timed: list[tuple[float, Result, Result]]) -> Row:
        timed.sort(key=lambda entry: entry[0])
        bars = (
            Bar(_kind(attempt, test), at - first, at - first + attempt.seconds, [attempt], test)
            for at, attempt, test in timed
        )
        busy = sum(attempt.seconds for _, attempt, _ in timed)
        return Row(place, list(_merged(bars, seconds * _NARROWEST)), busy)

    rows = {
        name: [row(place, places[place]) for place in sorted(places, key=_order)]
        for name, places in by_lane.items()
    }
    return Timeline(seconds, rows, untimed)


def _order(place: Place) -> list[tuple[bool, str]]:
    return natural_order(place.shard, place.worker, place.device)


def _kind(attempt: Result, test: Result) -> Kind:
    if attempt.outcome in FAILING:
        return "flaky" if test.outcome == "flaky" else "failed"
    return "passed" if attempt.outcome in PASSING else "skipped"


def _merged(bars: Iterable[Bar], narrowest: float) -> Iterator[Bar]:
    group: Bar | None = None
    for bar in bars:
        if bar.stands_out or bar.end - bar.start >= narrowest:
            yield bar
        elif group and bar.start - group.start < narrowest:
            group.end = max(group.end, bar.end)
            group.attempts += bar.attempts
            group.kind = "passed" if bar.kind == "passed" else group.kind
        else:
            if group:
                yield group
            group = bar
    if group:
        yield group
