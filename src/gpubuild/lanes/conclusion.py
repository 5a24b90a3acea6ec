"""Judges a run, says how it went, and writes its reports and durations."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from gpubuild.base import console, github
from gpubuild.base.errors import GpubuildError
from gpubuild.guest.protocol.lanes import CHECKS
from gpubuild.guest.sharing.history import History
from gpubuild.lanes.jobs import show_failure
from gpubuild.lanes.model import TestRun
from gpubuild.lanes.placement import selection_key
from gpubuild.lanes.records import LaneRecord
from gpubuild.lanes.reports.folder import Reported, terminal_table, write_reports
from gpubuild.lanes.reports.highlights import having
from gpubuild.lanes.reports.mock_report import mock_report
from gpubuild.lanes.text import printable
from gpubuild.lanes.verdict import Verdict, judge, reconciled
from gpubuild.mock.checks import Checks
from gpubuild.mock.kernel_census import KernelUse, Launches, take_census

_MOST_REPEATED = 20


def conclude(run: TestRun, records: Sequence[LaneRecord], *, has_checks: bool) -> Verdict:
    lanes = [lane for lane in reconciled(records) if has_checks or lane.name != CHECKS]
    verdict = judge(lanes, in_ci=run.in_ci)
    asked = run.mock_checks
    for log in run.work.glob("*launched"):
        run.launches.read(log)
    kernels = _census(asked, run.launches) if asked and asked.strict else None
    found = mock_report(lanes, asked.suppressions if asked else (), kernels)
    # pytest's own account of them is folded away. Under Slurm they have just been shown.
    if github.is_reporting() and run.settings.launcher == "local":
        for _, result in having(lanes, ("failed", "error"))[:_MOST_REPEATED]:
            show_failure(result)
    if table := terminal_table(lanes):
        console.say("totals", table)
    for where, reason in lanes[0].opted_out.items():
        console.say("left out", printable(f"{where}: {reason}"))
    for label, _, entries in found.sections() if found else ():
        console.say(label, printable("\n".join(entries)))
    for warning in verdict.warnings:
        console.warn(warning)
    for problem in verdict.problems:
        console.show_error(problem)
    reported = Reported(
        run.session, run.settings.project, run.called_from, run.variables, run.ran_on
    )
    write_reports(run.reports, reported, lanes, verdict, found)
    console.say("reports", str(run.reports))
    with suppress(OSError):  # Without them the next run is only slower.
        _remember_durations(run, lanes)
    return verdict


def _census(checks: Checks, launches: Launches) -> list[KernelUse] | None:
    try:
        return take_census(checks.project_paths, launches)
    except (GpubuildError, OSError) as error:  # One unreadable library must not cost the reports.
        console.warn(f"the project's kernels cannot be listed: {error}")
        return None


def _remember_durations(run: TestRun, lanes: Sequence[LaneRecord]) -> None:
    by_file = defaultdict(list)
    for lane in lanes:
        by_file[run.history_file(lane.gpus)].append(lane)
    was_whole = not any(lane.by_hand or lane.cut_short or lane.uncollected for lane in lanes)
    for file, alike in by_file.items():
        history = History.load(file)
        if was_whole:  # Forgets the tests that are gone.
            history.seconds.clear()
        for lane in alike:
            ran = [result for result in lane.tests if result.outcome != "not_run"]
            history.seconds |= {result.id: round(result.seconds, 4) for result in ran}
            if ran:
                ids, key = [result.id for result in lane.tests], selection_key(run, lane.name)
                history.worth.pop(key, None)
                history.worth[key] = history.workers_worth(ids, lane.startup_seconds)
        history.save(file)
