"""summary.md: the verdict and what needs attention, short enough for a CI job's page."""

import re
from collections import Counter
from collections.abc import Sequence

from gpubuild.running.mock_report import MockReport
from gpubuild.running.records import FAILING, LaneRecord, Result
from gpubuild.running.text import printable
from gpubuild.running.verdict import OUTCOME_WORDS, Verdict

_MOST_LISTED = 20
_LONGEST_MESSAGE = 1000


def summary_markdown(
    session: str, lanes: Sequence[LaneRecord], verdict: Verdict, found: MockReport | None
) -> str:
    blocks = [f"# {session} {'passed' if verdict.passed else 'failed'}"]
    if lanes[0].gpus == "mock":
        blocks.append("**The GPUs were mock ones.** Kernels ran on the CPU.")
    blocks += [_verbatim(verdict.summary), _table(lanes)]
    if verdict.problems or verdict.warnings:
        blocks.append("## Problems" if verdict.problems else "## Warnings")
        blocks += [_verbatim(str(note)) for note in (*verdict.problems, *verdict.warnings)]
    explained = {test for fault in found.faults for test in fault.tests} if found else set()
    results = [r for lane in lanes for r in lane.results if r.id not in explained]
    blocks += _failures([r for outcome in FAILING for r in results if r.outcome == outcome])
    for _, title, entries in found.sections() if found else ():
        blocks += [f"## {title}", _verbatim("\n".join(entries))]
    return "\n\n".join(blocks) + "\n"


def _table(lanes: Sequence[LaneRecord]) -> str:
    header = ["lane", "GPUs", *OUTCOME_WORDS.values()]
    rows = [header, ["---"] * len(header)]
    for lane in lanes:
        counts = Counter(result.outcome for result in lane.results)
        rows.append([lane.name, lane.gpus, *(str(counts[outcome]) for outcome in OUTCOME_WORDS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _failures(results: Sequence[Result]) -> list[str]:
    if not results:
        return []
    blocks = ["## Failures"]
    for result in results[:_MOST_LISTED]:
        blocks.append(_verbatim(f"{result.id}\n{result.message[:_LONGEST_MESSAGE]}"))
    if len(results) > _MOST_LISTED:
        blocks.append(f"junit.xml has {len(results) - _MOST_LISTED} more.")
    return blocks


def _verbatim(text: str) -> str:
    """A code block that nothing in `text` can close."""
    text = printable(text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
