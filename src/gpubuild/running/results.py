"""Turns the events of one lane into a result for every test that it collected."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpubuild import process
from gpubuild.errors import GpubuildError
from gpubuild.mock.findings import Finding, left_in
from gpubuild.running import events
from gpubuild.running.events import Event, Outcome
from gpubuild.running.records import FAILING, LaneRecord, Result

_WORST_FIRST: tuple[Outcome, ...] = (*FAILING, "needs_real_gpu", "skipped", "xfailed", "passed")
_TESTS_FAILED, _NO_TESTS = 1, 5  # pytest's exit statuses
_SEE_OUTPUT = "see pytest's output above"


def account_for(record: LaneRecord, streams: Sequence[Sequence[Event]], status: int | None) -> None:
    """Fill in `record`. `status` is pytest's exit status, or None if gpubuild was interrupted."""
    collected: Counter[str] = Counter()
    statuses = [status]
    stops = ["interrupted"] if status is None else []
    # Every xdist worker collects the whole suite, and so reports the same trouble.
    uncollected: dict[str, Result] = {}
    broken: dict[str, GpubuildError] = {}
    for event in (event for stream in streams for event in stream):
        match event:
            case events.WantsJunit(path):
                record.junit_paths.add(path)
            case events.NotCollected(node, outcome, message, details):
                uncollected[node] = Result(node, outcome, message, details)
            case events.Collected(ids, checks, by_hand):
                collected |= Counter(ids)
                record.checks.update(checks)
                record.by_hand = by_hand
            case events.Found(test, fields):
                record.findings.append((test, Finding(**fields)))
            case events.Stopped(reason):
                stops.append(reason)
            case events.Broken(message, details, fix):
                rows = [("cause", details)] if details else []
                broken[message] = GpubuildError(message, fix=fix, details=rows)
            case events.Ended(own_status) if own_status is not None:
                statuses.append(own_status)

    for stream in streams:
        record.findings += [(_last_test(stream), found) for found in _last_findings(stream)]

    ran = [result for stream in streams for result in _results_in(stream)]
    missing = collected - Counter(result.id for result in ran)
    lost = [Result(node, "not_run", "collected, but never run") for node in missing.elements()]
    place = {node: index for index, node in enumerate(collected)}
    record.tests = sorted([*ran, *lost], key=lambda result: place.get(result.id, len(place)))
    record.uncollected = list(uncollected.values())

    if status is not None and not broken:
        record.problems += _deaths(streams, status)
    record.problems += _early_stops(streams, stops)
    # An internal error is often only xdist tripping over one of the other problems.
    record.problems += sorted(
        broken.values(), key=lambda error: error.message == events.INTERNAL_ERROR
    )
    record.cut_short = bool(stops or lost or broken or not streams)
    if not record.problems:
        record.problems += _unexplained_statuses(record, statuses)


def _results_in(stream: Iterable[Event]) -> Iterable[Result]:
    """A result for each test that one process started."""
    running: str | None = None
    steps: list[events.Reported] = []
    discarded = False
    ending = "the process died during this test"
    for event in stream:
        match event:
            case events.Started(node):
                if running is not None and not discarded:
                    yield _combine(running, steps, unfinished="this test never finished")
                running, steps, discarded = node, [], False
            case events.Reported():
                steps.append(event)
                discarded = discarded and event.outcome is None
            case events.Retrying():
                steps, discarded = [], True
            case events.Finished() if running is not None:
                if not discarded:
                    yield _combine(running, steps)
                running = None
            case events.Stopped(reason):
                ending = f"pytest was stopped during this test: {reason}"
    if running is not None:
        yield _combine(running, steps, unfinished=ending)


def _combine(node: str, steps: Sequence[events.Reported], unfinished: str = "") -> Result:
    """A test is as bad as the worst of its setup, call, subtests and teardown."""
    verdicts: list[tuple[Outcome, str]] = [("error", unfinished)] if unfinished else []
    verdicts += [(step.outcome, step.message) for step in steps if step.outcome is not None]
    if not verdicts:
        verdicts.append(("not_run", "set up, but never called"))
    outcome, message = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict[0]))
    return Result(
        node,
        outcome,
        message,
        details="\n\n".join(step.details for step in steps if step.details),
        output=max((step.output for step in steps), key=len, default=""),  # It accumulates.
        seconds=sum(step.seconds for step in steps),
        used_gpu=any(step.used_gpu for step in steps),
        properties={name: value for step in steps for name, value in step.properties.items()},
    )


def _deaths(streams: Sequence[Sequence[Event]], status: int) -> list[GpubuildError]:
    """One problem for each place at which a process vanished."""
    ending = process.describe_status(status)
    preliminary = (events.WantsJunit, events.Listening)
    if all(isinstance(event, preliminary) for stream in streams for event in stream):
        return [
            GpubuildError(f"pytest ended before it collected tests ({ending})", fix=_SEE_OUTPUT)
        ]
    # Under xdist the status is the controller's, and says nothing of how a worker died.
    how = f" ({ending})" if len(streams) == 1 else ""
    findings_by_place = {
        _in_flight(stream) or "outside any test": _last_findings(stream)
        for stream in streams
        if not _count(stream, events.Ended)
    }
    return [
        _death(f"a pytest process died {place}{how}", findings)
        for place, findings in findings_by_place.items()
    ]


def _death(message: str, findings: Sequence[Finding]) -> GpubuildError:
    if not findings:
        fix = "look above for a crash's stack; with none, suspect os._exit() or lack of memory"
        return GpubuildError(message, fix=fix)
    cause = next((found for found in findings if found.is_fault), findings[0])
    fix = "mark the test real_gpu" if cause.stops_the_mock else "correct that fault"
    return GpubuildError(
        message,
        details=[("after", str(cause))],
        fix=f"{fix}: code that exits or aborts on a CUDA error takes pytest with it",
    )


def _last_findings(stream: Sequence[Event]) -> list[Finding]:
    """What the mock found in a process between the start of its last test and its death."""
    logs = [event for event in stream if isinstance(event, events.Listening)]
    if not logs or _count(stream, events.Ended):
        return []
    return left_in(Path(logs[-1].log), logs[-1].offset)


def _last_test(stream: Sequence[Event]) -> str:
    marks = [event for event in stream if isinstance(event, events.Started | events.Finished)]
    return marks[-1].id if marks and isinstance(marks[-1], events.Started) else ""


def _early_stops(streams: Sequence[Sequence[Event]], stops: Sequence[str]) -> list[GpubuildError]:
    if not stops:
        return []
    stopped_in = [
        (event.reason, place)
        for stream in streams
        if (place := _in_flight(stream))
        for event in stream
        if isinstance(event, events.Stopped)
    ]
    reason, place = stopped_in[0] if stopped_in else (stops[0], "early")
    return [
        GpubuildError(
            f"pytest stopped {place}: {reason}",
            fix="deal with that, and run again to test the rest",
        )
    ]


def _in_flight(stream: Sequence[Event]) -> str | None:
    for event in reversed(stream):
        match event:
            case events.Started(node):
                return f"during {node}"
            case events.Collecting(node):
                return f"while collecting {node}"
            case events.Finished() | events.Collected():
                break
    return None


def _unexplained_statuses(
    record: LaneRecord, statuses: Iterable[int | None]
) -> list[GpubuildError]:
    """pytest may fail for reasons that no result shows, such as too little coverage."""
    explained = {0, None}
    if any(result.outcome in FAILING for result in record.results):
        explained.add(_TESTS_FAILED)
    if not record.tests:
        explained.add(_NO_TESTS)
    return [
        GpubuildError(f"pytest itself failed ({process.describe_status(status)})", fix=_SEE_OUTPUT)
        for status in dict.fromkeys(statuses)
        if status is not None and status not in explained
    ]


def _count(stream: Iterable[Event], kind: type) -> int:
    return sum(isinstance(event, kind) for event in stream)
