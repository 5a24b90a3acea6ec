"""Runs the suite, then the mock-CUDA checks, each as a pytest process of its own."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpubuild import console, process
from gpubuild.errors import GpubuildError
from gpubuild.mock import variables
from gpubuild.mock.checks import Checks
from gpubuild.mock.kernel_census import KernelUse, Launches, take_census
from gpubuild.running.events import Gpus, read_streams
from gpubuild.running.mock_report import mock_report
from gpubuild.running.records import LaneRecord
from gpubuild.running.reports import Reported, write_reports
from gpubuild.running.results import account_for
from gpubuild.running.text import printable
from gpubuild.running.verdict import Verdict, describe_gpus, judge, may_have_checks, reconciled

__all__ = ["Lane", "TestRun", "Verdict", "run_tests"]


@dataclass(frozen=True)
class Lane:
    """The GPUs that a pytest process gets, and the whole environment that gives it them."""

    gpus: Gpus
    gpu_names: tuple[str, ...]
    environ: Mapping[str, str]


@dataclass(frozen=True)
class TestRun:
    __test__ = False  # Or pytest would collect it wherever it is imported.

    session: str
    python: Path
    project: Path
    reports: Path
    pytest_args: tuple[str, ...]
    workers: int
    in_ci: bool
    mock_checks: Checks | None = None
    launches: Launches = field(default_factory=Launches)


def run_tests(run: TestRun, suite: Lane, checks: Callable[[], Lane] | None) -> Verdict:
    """Run both lanes and write the reports, even on Ctrl-C. `checks` is called only if needed."""
    suite_record = LaneRecord("suite", suite.gpus, suite.gpu_names)
    checks_record = LaneRecord("checks", "mock", ())
    try:
        _run_pytest(run, suite, suite_record, run.workers)
        if checks and may_have_checks(suite_record) and not suite_record.cut_short:
            _run_checks(run, checks, suite_record, checks_record)
    except KeyboardInterrupt:
        if not suite_record.problems and not checks_record.problems:
            account_for(checks_record, [], status=None)
        verdict = _conclude(run, suite_record, checks_record if checks else None)
        console.say(run.session, verdict.summary)
        raise
    return _conclude(run, suite_record, checks_record if checks else None)


def _run_checks(
    run: TestRun, make_lane: Callable[[], Lane], suite: LaneRecord, record: LaneRecord
) -> None:
    try:
        lane = make_lane()
    except GpubuildError as error:
        if suite.checks:
            record.problems.append(error)
        else:
            console.warn(f"skipped modules were not searched for mock-CUDA checks: {error.message}")
        return
    record.gpu_names = lane.gpu_names
    # Each worker imports torch, which takes longer than most checks.
    _run_pytest(run, lane, record, min(run.workers, len(suite.checks) or 1))


def _run_pytest(run: TestRun, lane: Lane, record: LaneRecord, workers: int) -> None:
    what = "the suite" if record.name == "suite" else "the mock-CUDA checks"
    caveat = ": kernels run on the CPU" if lane.gpus == "mock" else ""
    console.say("test", f"{what} {describe_gpus(record)}{caveat}")
    environ = dict(lane.environ)
    if not environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS"):
        environ["PYTEST_XDIST_AUTO_NUM_WORKERS"] = str(workers)

    run.reports.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="events-", dir=run.reports.parent) as folder:
        # Options reach xdist's workers but, unlike variables, not a pytest that a test starts.
        command: process.Command = [
            *(run.python, "-m", "pytest", "-p", "gpubuild.plugin"),
            f"--gpubuild-events={Path(folder).absolute()}",
            f"--gpubuild-lane={record.name}",
            f"--gpubuild-gpus={lane.gpus}",
            *run.pytest_args,
        ]
        launched = Path(folder, "launched").absolute()
        launched.touch()
        if lane.gpus == "mock":
            environ[variables.LAUNCHED] = str(launched)
        status = None
        try:
            status = process.attached(command, env=environ, cwd=run.project)
        finally:
            account_for(record, read_streams(Path(folder)), status)
            run.launches.read(launched)


def _census(checks: Checks, launches: Launches) -> list[KernelUse] | None:
    try:
        return take_census(checks.project_paths, launches)
    except (GpubuildError, OSError) as error:  # One unreadable library must not cost the reports.
        console.warn(f"the project's kernels cannot be listed: {error}")
        return None


def _conclude(run: TestRun, suite: LaneRecord, checks: LaneRecord | None) -> Verdict:
    lanes = [suite]
    if checks is not None:
        checks = reconciled(suite, checks)
        if checks.results or checks.problems:
            lanes.append(checks)
    verdict = judge(lanes, in_ci=run.in_ci)
    asked = run.mock_checks
    kernels = _census(asked, run.launches) if asked and asked.strict else None
    found = mock_report(lanes, asked.suppressions if asked else (), kernels)
    for label, _, entries in found.sections() if found else ():
        console.say(label, printable("\n".join(entries)))
    for warning in verdict.warnings:
        console.warn(warning)
    for problem in verdict.problems:
        console.show_error(problem)
    reported = Reported(run.session, run.project, run.project, {})
    write_reports(run.reports, reported, lanes, verdict, found)
    console.say("reports", str(run.reports))
    return verdict
