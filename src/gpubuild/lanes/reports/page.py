"""report.html: one page that needs no other file, no network and no script."""

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence

from gpubuild.lanes.judging.records import LaneRecord, Result
from gpubuild.lanes.judging.verdict import Verdict
from gpubuild.lanes.model import Invocation
from gpubuild.lanes.reports import highlights
from gpubuild.lanes.reports.highlights import Entry, duration, what_happened, where
from gpubuild.lanes.reports.mock_report import MockReport
from gpubuild.lanes.reports.page_style import STYLE
from gpubuild.lanes.reports.page_timeline import timeline_html
from gpubuild.lanes.reports.reproduce import reproducing_command
from gpubuild.lanes.reports.timeline import lay_out
from gpubuild.lanes.reports.totals import Table, totals_table
from gpubuild.lanes.text import brief, html_text, shortened

_MOST_LISTED = 200
_OPEN_AT_FIRST = 3
_LONGEST_TEXT = 20_000


def report_html(
    invocation: Invocation, lanes: Sequence[LaneRecord], verdict: Verdict, found: MockReport | None
) -> Iterator[str]:
    failures, flaky = highlights.failures(lanes), highlights.having(lanes, ["flaky"])
    listed = failures[:_MOST_LISTED] + flaky[:_MOST_LISTED]
    anchors = {id(result): f"test-{number}" for number, (_, result) in enumerate(listed, start=1)}

    yield from _opening(invocation, lanes, verdict)
    if verdict.problems or verdict.warnings:
        yield "<h2>Problems</h2>" if verdict.problems else "<h2>Warnings</h2>"
        yield from (_verbatim(str(note)) for note in (*verdict.problems, *verdict.warnings))
    if lanes:
        yield "<h2>Totals</h2>" + _table(totals_table(lanes, _MOST_LISTED))
    if timeline := lay_out(lanes):
        yield "<h2>Timeline</h2>"
        yield from timeline_html(timeline, anchors)
    yield from _tests("Failures", "failed", invocation, failures, anchors)
    yield from _tests("Flaky", "flaky", invocation, flaky, anchors)
    for _, title, entries in found.sections() if found else ():
        yield f"<h2>{title}</h2>" + "".join(map(_verbatim, entries))
    if reasons := [[brief(file), brief(why)] for file, why in highlights.opted_out(lanes)]:
        yield "<h2>Files that opted out</h2>" + _table(Table(["file", "reason"], reasons, 2))
    if times := [
        [brief(result.id), where(lane, result), f"{result.seconds:.2f}"]
        for lane, result in highlights.slowest(lanes)
    ]:
        yield "<h2>Slowest tests</h2>" + _table(Table(["test", "where", "seconds"], times, 2))
    yield "</main></body></html>\n"


def _opening(
    invocation: Invocation, lanes: Sequence[LaneRecord], verdict: Verdict
) -> Iterator[str]:
    outcome = "passed" if verdict.passed else "failed"
    title = html_text(f"{invocation.session} {outcome}")
    on_mock = " on mock GPUs" * (bool(lanes) and lanes[0].gpus == "mock")
    digest = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}{on_mock}</title><style>{STYLE}</style></head><body><main>\n"
        f'<header class="{outcome}"><h1>{title}</h1>'
        f"<p>{html_text(shortened(verdict.summary, _LONGEST_TEXT))}</p></header>\n"
    )
    if notice := highlights.mock_notice(lanes):
        yield (
            f'<p class="mock"><strong>{html_text(notice)}</strong> Kernels ran on the CPU, '
            "so those results and times are not a real GPU's.</p>\n"
        )


def _table(table: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = ["label"] * table.labels
        kinds += ["number zero" if cell == "0" else "number" for cell in cells[table.labels :]]
        return "".join(
            f'<{tag} class="{kind}">{html_text(cell)}</{tag}>'
            for kind, cell in zip(kinds, cells, strict=True)
        )

    rows = [row("th", table.header), *(row("td", cells) for cells in table.rows)]
    body = "".join(f"<tr>{cells}</tr>\n" for cells in rows)
    return f'<div class="scrolls"><table>{body}</table></div>\n'


def _tests(
    title: str,
    kind: str,
    invocation: Invocation,
    entries: Sequence[Entry],
    anchors: Mapping[int, str],
) -> Iterator[str]:
    if entries:
        yield f"<h2>{title} <small>{len(entries)}</small></h2>\n"
    for number, (lane, result) in enumerate(entries[:_MOST_LISTED]):
        is_open = kind == "failed" and number < _OPEN_AT_FIRST
        headline = (result.earlier[0] if kind == "flaky" and result.earlier else result).message
        first_line = headline.strip().partition("\n")[0]
        yield (
            f'<details class="{kind}"{" open" * is_open}><summary><b>{what_happened(result)}</b> '
            f"<code>{html_text(brief(result.id))}</code>"
            f"<span>{html_text(brief(first_line))}</span></summary>"
            # A browser opens the details when a link leads inside them.
            f'<div id="{anchors[id(result)]}"><h3>To reproduce</h3>'
            f'<pre class="command">{html_text(reproducing_command(invocation, lane, result))}</pre>'
        )
        for count, attempt in enumerate((*result.earlier, result), start=1):
            yield _attempt(lane, attempt, f"Attempt {count}: " * bool(result.earlier))
        yield "</div></details>\n"
    if rest := len(entries[_MOST_LISTED:]):
        yield f'<p class="note">junit.xml and report.json have {rest} more.</p>'


def _attempt(lane: LaneRecord, attempt: Result, prefix: str) -> str:
    heading = f"{prefix}{duration(attempt.seconds)} in {where(lane, attempt)}"
    message = "passed" if attempt.outcome == "flaky" else attempt.message
    texts = [message * (message not in attempt.details), attempt.details, attempt.output]
    return f"<h3>{html_text(heading)}</h3>" + "".join(map(_verbatim, filter(None, texts)))


def _verbatim(text: str) -> str:
    return f"<pre>{html_text(shortened(text, _LONGEST_TEXT))}</pre>"
