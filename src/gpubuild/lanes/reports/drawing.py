"""Where the bars of the timeline go on the page, and the words on them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpubuild.guest.protocol.events import TestOutcome
from gpubuild.lanes.judging.verdict import OUTCOME_WORDS
from gpubuild.lanes.reports.highlights import duration, what_happened
from gpubuild.lanes.reports.timeline import Bar, Kind, Row
from gpubuild.lanes.text import brief

# As fractions of the whole width.
_THINNEST, _THINNEST_MARKED, _MARK_WIDTH, _GAP = 0.0012, 0.003, 0.01, 0.001


@dataclass(frozen=True)
class Shape:
    bar: Bar
    left: float
    width: float
    is_marked: bool
    """A failure has a sign above it, unless that would overlap the last one."""


def shapes(row: Row, seconds: float) -> Iterator[Shape]:
    marked_until: dict[Kind, float] = {}
    # Failures are drawn last, so that nothing covers them.
    for bar in sorted(row.bars, key=lambda bar: (bar.stands_out, bar.kind == "failed", bar.start)):
        width = (bar.end - bar.start) / seconds - _GAP * (len(bar.attempts) == 1)
        width = max(width, _THINNEST_MARKED if bar.stands_out else _THINNEST)
        left = min(bar.start / seconds, 1 - width)
        middle = left + width / 2
        if is_marked := bar.stands_out and middle >= marked_until.get(bar.kind, 0):
            marked_until[bar.kind] = middle + _MARK_WIDTH
        yield Shape(bar, left, width, is_marked)


def tooltip(bar: Bar) -> str:
    longest = max(bar.attempts, key=lambda attempt: attempt.seconds)
    name = brief(longest.id)
    when = f"{duration(bar.end - bar.start)}, from {duration(bar.start)}"
    if len(bar.attempts) == 1:
        retried = ", and was tried again" * (longest is not bar.test)
        return f"{name}\n{what_happened(longest)}{retried}\n{when}"
    counts = in_words(Counter(attempt.outcome for attempt in bar.attempts))
    return f"{len(bar.attempts)} tests: {counts}\n{when}\nlongest: {name}"


def in_words(counts: Mapping[TestOutcome, int]) -> str:
    return ", ".join(
        f"{counts[outcome]} {words}"
        for outcome, words in OUTCOME_WORDS.items()
        if outcome in counts
    )


def clock(seconds: float) -> str:
    if seconds >= 60 and seconds % 60 == 0:
        return f"{seconds / 60:g} min"
    return f"{seconds:g} s"
