"""What the reports for people pick out of a run, and the words that they share."""

import heapq
from collections.abc import Collection, Sequence

from gpubuild.guest.protocol.events import Cause, TestOutcome
from gpubuild.lanes.judging.records import FAILING, LaneRecord, Result
from gpubuild.lanes.judging.verdict import OUTCOME_WORDS

Entry = tuple[LaneRecord, Result]

CAUSE_WORDS: dict[Cause, str] = {
    "crash": "crashed",
    "timeout": "timed out",
    "cuda-error": "left a sticky CUDA error",
}
_SLOWEST = 10


def having(lanes: Sequence[LaneRecord], outcomes: Collection[TestOutcome]) -> list[Entry]:
    return [(lane, r) for lane in lanes for r in lane.results if r.outcome in outcomes]


def failures(lanes: Sequence[LaneRecord]) -> list[Entry]:
    """What ended a process comes first, and what never ran last: one often explains the other."""
    return sorted(
        having(lanes, FAILING),
        key=lambda entry: (not entry[1].cause, FAILING.index(entry[1].outcome)),
    )


def slowest(lanes: Sequence[LaneRecord]) -> list[Entry]:
    timed = ((lane, result) for lane in lanes for result in lane.tests if result.seconds >= 0.005)
    return heapq.nlargest(_SLOWEST, timed, key=lambda entry: entry[1].seconds)


def opted_out(lanes: Sequence[LaneRecord]) -> list[tuple[str, str]]:
    return sorted({entry for lane in lanes for entry in lane.opted_out.items()})


def mock_notice(lanes: Sequence[LaneRecord]) -> str:
    mocked = [lane.name for lane in lanes if lane.gpus == "mock"]
    if not mocked:
        return ""
    if len(mocked) == len(lanes):
        return "The GPUs were mock ones."
    return f"The GPUs were mock ones in: {', '.join(dict.fromkeys(mocked))}."


def what_happened(result: Result) -> str:
    if result.outcome == "flaky":
        return f"passed on attempt {len(result.earlier) + 1}"
    words = CAUSE_WORDS.get(result.cause) or OUTCOME_WORDS[result.outcome]
    return f"{words} on attempt {len(result.earlier) + 1}" if result.earlier else words


def where(lane: LaneRecord, result: Result) -> str:
    place = result.place
    parts = [lane.name, place.shard and f"shard {place.shard}", place.worker, place.device]
    return ", ".join(filter(None, parts))


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
