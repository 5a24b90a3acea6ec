"""Cancels and kills Slurm jobs, and holds each run's report against what the tests logged."""

import os
import random
import re
import shutil
import signal
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

from gpubuild.base import console
from harness.slurm_suite import SlurmSuite

FAULTS = LOST, TWICE, FALSE_PASS, FORGOTTEN, INNOCENT, UNNOTICED, STRANDED, LEFT, BROKE = (
    "Runs whose report lacks a test, or has one twice",
    "Runs with a test run twice, unreported",
    "Runs that passed a test that did not finish, or passed without one",
    "Runs that forgot a failure",
    "Runs that failed a test that neither failed nor was killed",
    "Runs that passed in spite of a kill",
    "Runs that failed or left tests unrun with no cause",
    "Runs that left a job, process or container",
    "Runs that hung or showed a traceback",
)
# By the last line that the job had logged.
MOMENTS = {
    "": "while pending or starting",
    "collecting": "during collection",
    "began": "during a test",
    "ended": "in a teardown or between tests",
    "failed": "in a teardown or between tests",
    "leaving": "during shutdown",
}
WAYS = CANCELLED, KILLED, BEHEADED = "Cancelled", "All processes killed", "First process killed"
Victim = tuple[str, str]
"""How a job was struck, and the last thing that it had logged."""
TOTALS = RUNS, PASSED, FAILING, REPEATED = (
    "Runs",
    "Runs that passed",
    "Runs in which a test failed",
    "Tests that were run again",
)
_TESTS = [f"test_{number}" for number in range(24)]
_PATIENCE_SECONDS = 240
_SHARDS_SUBMITTED = re.compile(r"submitted job (\d+): .*--array=0-([1-9])")

# A failing test passes if it is run again, so a run that forgets the failure turns green.
_CONFTEST = """\
import os, pathlib, time
import pytest

def log(what, test="-"):
    job = "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)
    with open("executions", "a") as file:
        file.write(f"{job} {what} {test}\\n")

def pytest_collectstart(collector):
    if isinstance(collector, pytest.Module):
        log("collecting")
        time.sleep(0.3)

def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        log("leaving")
        time.sleep(0.3)

@pytest.fixture
def work(request):
    name, failures = request.node.name, []
    def work(fails):
        log("began", name)
        time.sleep(0.4)
        if fails and f" failed {name}\\n" not in pathlib.Path("executions").read_text():
            failures.append(name)
            pytest.fail("on purpose")
        log("ended", name)
    yield work
    if failures:
        log("failed", name)
    time.sleep(1 if failures else 0.2)
"""


def one_run(suite: SlurmSuite, seed: int) -> list[str]:
    """The rows that this run counts in."""
    chance = random.Random(seed)
    shards, workers = chance.choice([2, 3, 3, 5]), 2 * (seed % 2)
    failing = chance.choice(_TESTS) if seed % 3 == 0 else ""
    tests = "".join(f"def {name}(work): work({name == failing})\n" for name in _TESTS)
    suite.write({"conftest.py": _CONFTEST, "test_it.py": tests})
    suite.reports.mkdir(parents=True)
    (suite.folder / "executions").write_text("")
    killer = _Killer(suite, list(_plan(chance, shards, bool(failing))))
    status = suite.run(shards, [f"-n{workers}"], killer.look, _PATIENCE_SECONDS)
    log, reported, said = _read(suite), suite.reported(), suite.output.read_text()
    faults = faults_in(status, log, reported, killer.victims, said)
    if suite.remove_containers() or suite.processes_left() or suite.cluster.active_jobs():
        faults.append(LEFT)
    blows = [f"{how} {MOMENTS[last]}" for how, last in killer.victims.values()]
    console.say(f"seed {seed}", "; ".join([f"{shards} shards, -n{workers}, exit {status}", *blows]))
    if faults:
        kept = shutil.copytree(suite.reports, suite.folder.parent / f"seed-{seed}", symlinks=True)
        for file in (suite.folder / "executions", suite.output):
            shutil.copy(file, kept)
        console.warn(f"seed {seed}: {'; '.join(faults)} (see {kept})")
    began = Counter(test for _, what, test in log if what == "began")
    counts = {
        RUNS: 1,
        PASSED: status == 0,
        FAILING: any(what == "failed" for _, what, _ in log),
        REPEATED: sum(times > 1 for times in began.values()),
    }
    return [*Counter(counts).elements(), *blows, *faults]


def faults_in(
    status: int | None,
    log: Sequence[Sequence[str]],
    reported: Sequence[dict[str, Any]],
    victims: dict[str, Victim],
    said: str,
) -> list[str]:
    if status is None or "Traceback" in said:
        return [BROKE]
    began, ended, failed = (
        Counter(test for _, what, test in log if what == kind)
        for kind in ("began", "ended", "failed")
    )
    results = {test["id"].partition("::")[2]: test for test in reported}
    passed = {name for name, test in results.items() if test["outcome"] == "passed"}
    unrun = {name for name, test in results.items() if test["outcome"] == "not_run"}
    blamed = set(results) - passed - unrun
    # A last attempt that was cut off is told in the message, and is not counted.
    attempts = Counter(
        {n: t["attempts"] + (n in unrun and "during" in t["message"]) for n, t in results.items()}
    )
    killed = {last for how, last in victims.values() if how != CANCELLED}
    gave_up = "were not requeued" in said
    found = {
        LOST: sorted(results) != sorted(_TESTS) or len(reported) != len(results),
        TWICE: bool(began - attempts),
        FALSE_PASS: bool(passed - set(ended)) or (status == 0 and passed != set(_TESTS)),
        FORGOTTEN: bool(set(failed) - blamed),
        INNOCENT: any(
            not killed or results[name]["cause"] != "crash" for name in blamed - set(failed)
        ),
        # A job that is shutting down may be gone before the signal comes.
        UNNOTICED: status == 0 and bool(killed - {"leaving"}),
        STRANDED: not gave_up and (bool(unrun) or (status != 0 and not killed and not blamed)),
    }
    if gave_up and not any(what == "collecting" for job, what, _ in log if job not in victims):
        found[LOST] &= bool(began)  # No job lived to say what tests there are.
    return [fault for fault in found if found[fault]]


@dataclass(frozen=True)
class _Blow:
    how: str
    after: str
    """What the victim logs; or nothing, for a job that has only just been submitted."""
    occurrence: int
    delay: float


def _plan(chance: random.Random, shards: int, has_failure: bool) -> Iterator[_Blow]:
    ways = chance.choice([[CANCELLED], WAYS, [KILLED, BEHEADED]])
    if has_failure and chance.random() < 0.7:
        yield _Blow(chance.choice(ways), "failed", 0, chance.random())
    for _ in range(chance.choice([1, 2, 2, 3])):
        after = chance.choice(["", "collecting", "began", "began", "ended", "leaving"])
        occurrences = len(_TESTS) if after in ("began", "ended") else min(shards, 4)
        delay = chance.uniform(0, 0.3 if after else 2)
        yield _Blow(chance.choice(ways), after, chance.randrange(occurrences), delay)


@dataclass
class _Killer:
    suite: SlurmSuite
    plan: list[_Blow]
    victims: dict[str, Victim] = field(default_factory=dict)
    _due: list[tuple[float, str, str]] = field(default_factory=list)

    def look(self) -> None:
        log = _read(self.suite)
        arrays = re.findall(
            r"submitted job (\d+): .*--array=0-([1-9])", self.suite.output.read_text()
        )
        submitted = [f"{job}_{n}" for job, last in arrays for n in range(int(last) + 1)]
        for blow in list(self.plan):
            jobs = [job for job, what, _ in log if what == blow.after] if blow.after else submitted
            if len(jobs) > blow.occurrence:
                self.plan.remove(blow)
                self._due.append((time.monotonic() + blow.delay, blow.how, jobs[blow.occurrence]))
        for due in [each for each in self._due if each[0] <= time.monotonic()]:
            self._due.remove(due)
            _, how, job = due
            if job not in self.victims and self._strike(how, job):
                self.victims[job] = how, {job: what for job, what, _ in log}.get(job, "")

    def _strike(self, how: str, job: str) -> bool:
        """Whether the job was still there."""
        cluster = self.suite.cluster
        if how == CANCELLED:
            is_active = any(job == active for active, _, _ in cluster.active_jobs())
            cluster.run("scancel", "--quiet", job)
            return is_active
        pids = cluster.pids_of(job)
        for pid in pids[:1] if how == BEHEADED else [*_monitors_of(pids), *pids]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return bool(pids)


def _monitors_of(pids: list[int]) -> list[int]:
    """podman's, which lack the job's variables, but may be in its cgroup on a real cluster."""
    monitors = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if (parent := psutil.Process(pid).parent()) and parent.name() == "conmon":
                monitors.append(parent.pid)
    return monitors


def _read(suite: SlurmSuite) -> list[list[str]]:
    return [line.split() for line in (suite.folder / "executions").read_text().split("\n")[:-1]]
