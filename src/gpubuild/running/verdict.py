"""Decides whether a run passed, and says so in one line."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpubuild.errors import GpubuildError
from gpubuild.running.events import Outcome
from gpubuild.running.records import FAILING, LaneRecord, Result

OUTCOME_WORDS: dict[Outcome, str] = {
    "failed": "failed",
    "error": "errored",
    "not_run": "not run",
    "passed": "passed",
    "flaky": "flaky",
    "skipped": "skipped",
    "xfailed": "xfailed",
    "needs_real_gpu": "need a real GPU",
}


@dataclass(frozen=True)
class Verdict:
    passed: bool
    summary: str
    problems: tuple[GpubuildError, ...] = ()
    warnings: tuple[str, ...] = ()


def may_have_checks(suite: LaneRecord) -> bool:
    """A module that real GPUs skip, say for being too few, may hold checks for the mock."""
    return bool(suite.checks) or (suite.gpus == "real" and _skipped_modules(suite))


def reconciled(suite: LaneRecord, checks: LaneRecord) -> LaneRecord:
    """The checks lane with every check that the suite left to it, and none of the suite's news.

    Both lanes import every module, so both see the same modules skip or fail to import.
    """
    unseen = suite.checks - checks.checks
    known = {(result.id, result.outcome) for result in suite.uncollected}
    uncollected = []
    for result in checks.uncollected:
        hidden = {check for check in unseen if _holds(result.id, check)}
        unseen -= hidden
        if hidden or (result.outcome in FAILING and (result.id, result.outcome) not in known):
            uncollected.append(result)
    lost = [Result(check, "not_run", "never run on the mock") for check in sorted(unseen)]
    return replace(checks, uncollected=uncollected, tests=[*checks.tests, *lost])


def judge(lanes: Sequence[LaneRecord], *, in_ci: bool) -> Verdict:
    """`lanes` are the suite and, if there is one, the checks lane."""
    problems = [problem for lane in lanes for problem in lane.problems]
    results = [result for lane in lanes for result in lane.results]
    lost = [result.id for result in results if result.outcome == "not_run"]
    failed = any(result.outcome in FAILING for result in results)
    warnings = []
    if lost and not problems:
        problems.append(
            GpubuildError(
                f"{len(lost)} of the collected tests never ran, starting with {lost[0]}",
                fix="look for an option, plugin or conftest that drops tests after collection",
            )
        )
    faults = [found for lane in lanes for _, found in lane.findings if found.is_fault]
    if faults and not failed and not problems:
        problems.append(
            GpubuildError(
                f"the mock found a fault, though no test failed: {faults[0]}",
                fix="correct it: a rerun that passes does not make up for it",
            )
        )
    if not failed and not problems:
        if not any(result.outcome == "passed" for result in results):
            problems.append(_nothing_passed(lanes))
        elif idle := _idle_gpus(lanes):
            if lanes[0].by_hand and not in_ci:
                warnings.append(idle.message)
            else:
                problems.append(idle)

    passed = not failed and not problems
    parts = [f"{'passed' if passed else 'FAILED'} {describe_gpus(lanes[0])}: "]
    parts.append(tally(lanes[0]))
    parts += [f"; mock-CUDA checks: {tally(lane)}" for lane in lanes[1:]]
    suppressed = {f.identity for lane in lanes for _, f in lane.findings if f.suppressed_by}
    if suppressed:
        parts.append(f"; {len(suppressed)} fault{'s' * (len(suppressed) > 1)} suppressed")
    parts += [f"; {problem.message}" for problem in problems[:1]]
    summary = " ".join("".join(parts).splitlines())
    return Verdict(passed, summary, tuple(problems), tuple(warnings))


def describe_gpus(lane: LaneRecord) -> str:
    if lane.gpus == "none":
        return "with GPUs hidden"
    names = ", ".join(f"{count} x {name}" for name, count in Counter(lane.gpu_names).items())
    return f"on {lane.gpus} GPUs" + (f" ({names})" if names else "")


def tally(lane: LaneRecord) -> str:
    counts = Counter(result.outcome for result in lane.results)
    parts = []
    for outcome, words in OUTCOME_WORDS.items():
        if not counts[outcome]:
            continue
        if outcome == "passed" and lane.gpus != "none":
            words += f" ({_passed_on_gpu(lane)} used a GPU)"
        elif outcome == "needs_real_gpu" and counts[outcome] == 1:
            words = "needs a real GPU"
        parts.append(f"{counts[outcome]} {words}")
    return ", ".join(parts) or "no tests"


def _nothing_passed(lanes: Sequence[LaneRecord]) -> GpubuildError:
    if any(lane.results for lane in lanes):
        return GpubuildError("no test passed", fix="add `-- -rs` to see why each was skipped")
    if lanes[0].checks:
        return GpubuildError(
            "no test ran: those selected are all marked mock_cuda", fix="run them with test_gpu"
        )
    return GpubuildError(
        "no test ran", fix="check the paths, -k and -m given to pytest, and its testpaths setting"
    )


def _idle_gpus(lanes: Sequence[LaneRecord]) -> GpubuildError | None:
    suite = lanes[0]
    # Checks on the mock stand in for the suite only if they are all that was asked for.
    only_checks = not suite.tests and (suite.by_hand or not _skipped_modules(suite))
    lane = lanes[-1] if only_checks else suite
    if lane.gpus == "none" or _passed_on_gpu(lane):
        return None
    return GpubuildError(
        "no test that passed allocated GPU memory or launched a kernel",
        fix="add `-- -rs` to see why GPU tests were skipped; a CPU suite belongs in `test`",
    )


def _passed_on_gpu(lane: LaneRecord) -> int:
    return sum(result.outcome == "passed" and result.used_gpu for result in lane.tests)


def _skipped_modules(lane: LaneRecord) -> bool:
    return any(result.outcome not in FAILING for result in lane.uncollected)


def _holds(collector: str, test: str) -> bool:
    return test.startswith((f"{collector}::", f"{collector}/"))
