"""Draws the timeline for report.html, as SVG that stretches to the page's width."""

from collections import Counter
from collections.abc import Iterator, Mapping

from gpubuild.guest.protocol.events import Outcome
from gpubuild.lanes.judging.verdict import OUTCOME_WORDS
from gpubuild.lanes.reports.highlights import duration, what_happened
from gpubuild.lanes.reports.timeline import Bar, Kind, Row, Timeline
from gpubuild.lanes.text import brief, html_text

_MARKS: dict[Kind, str] = {"failed": "\u2715", "flaky": "\u25b2"}
_LEGEND: dict[Kind, str] = {
    "passed": "passed",
    "skipped": "skipped, xfailed or needs a real GPU",
    "flaky": "failed, then passed",
    "failed": "failed",
}
# In percent of the width.
_THINNEST, _THINNEST_MARKED, _MARK_WIDTH, _GAP = 0.12, 0.3, 1.0, 0.1


def timeline_html(timeline: Timeline, anchors: Mapping[int, str]) -> Iterator[str]:
    """`anchors` gives, by id(), the results that the page describes, for their bars to link to."""
    yield '<p class="legend">'
    for kind, words in _LEGEND.items():
        yield f'<span><i class="{kind}">{_MARKS.get(kind, "")}</i>{words}</span>'
    yield '</p><div class="scrolls"><div class="timeline">\n'
    ticks = [(tick, 100 * tick / timeline.seconds) for tick in timeline.ticks()]
    labels = "".join(f'<text x="{x:.2f}%" y="27">{_clock(tick)}</text>' for tick, x in ticks)
    grid = "".join(f'<line x1="{x:.2f}%" x2="{x:.2f}%" y2="100%"/>' for _, x in ticks)
    for lane, rows in timeline.lanes.items():
        yield f'<h3>{html_text(lane)}</h3><svg class="axis" aria-hidden="true">{labels}</svg>'
        yield '<div class="busy">busy</div>\n'
        for row in rows:
            yield f'<div class="place">{_place(row)}</div><svg class="row">{grid}'
            yield from _bars(row, timeline.seconds, anchors)
            yield f'</svg><div class="busy">{row.busy_seconds / timeline.seconds:.0%}</div>\n'
    yield "</div></div>"
    yield f'<p class="note">{duration(timeline.seconds)} from the first test to the last. '
    yield "Point at a bar to see its test. Short tests share a bar, unless they failed."
    if timeline.untimed:
        yield f" Not drawn, having no start time: {_tally(timeline.untimed)}."
    yield "</p>\n"


def _place(row: Row) -> str:
    place = row.place
    names = ", ".join(filter(None, [place.shard and f"shard {place.shard}", place.worker]))
    return f"<span>{html_text(names)}</span><b>{html_text(place.device)}</b>"


def _bars(row: Row, seconds: float, anchors: Mapping[int, str]) -> Iterator[str]:
    marked_until = dict.fromkeys(_MARKS, -1.0)
    # Failures are drawn last, so that nothing covers them.
    for bar in sorted(row.bars, key=lambda bar: (bar.stands_out, bar.kind == "failed", bar.start)):
        width = 100 * (bar.end - bar.start) / seconds
        width -= _GAP * (len(bar.attempts) == 1)
        width = max(width, _THINNEST_MARKED if bar.stands_out else _THINNEST)
        x = min(100 * bar.start / seconds, 100 - width)
        top, height = (23, 9) if bar.kind == "skipped" else (16, 16)
        shape = f'<rect x="{x:.2f}%" y="{top}" width="{width:.2f}%" height="{height}"/>'
        if bar.stands_out and (middle := x + width / 2) >= marked_until[bar.kind]:
            shape += f'<text x="{middle:.2f}%" y="14">{_MARKS[bar.kind]}</text>'
            marked_until[bar.kind] = middle + _MARK_WIDTH
        anchor = anchors.get(id(bar.test)) if bar.stands_out else None
        tag, link = ("a", f' href="#{anchor}"') if anchor else ("g", "")
        title = f"<title>{html_text(_described(bar))}</title>"
        yield f'<{tag} class="{bar.kind}"{link}>{title}{shape}</{tag}>\n'


def _described(bar: Bar) -> str:
    longest = max(bar.attempts, key=lambda attempt: attempt.seconds)
    name = brief(longest.id)
    when = f"{duration(bar.end - bar.start)}, from {duration(bar.start)}"
    if len(bar.attempts) == 1:
        retried = ", and was tried again" * (longest is not bar.test)
        return f"{name}\n{what_happened(longest)}{retried}\n{when}"
    counts = _tally(Counter(attempt.outcome for attempt in bar.attempts))
    return f"{len(bar.attempts)} tests: {counts}\n{when}\nlongest: {name}"


def _tally(counts: Mapping[Outcome, int]) -> str:
    return ", ".join(
        f"{counts[outcome]} {words}"
        for outcome, words in OUTCOME_WORDS.items()
        if outcome in counts
    )


def _clock(seconds: float) -> str:
    if seconds >= 60 and seconds % 60 == 0:
        return f"{seconds / 60:g} min"
    return f"{seconds:g} s"
