"""Kills workers from outside, and holds each run's report against what the tests logged."""

import random
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import psutil

from gpubuild.base import console
from harness.lane_suite import PYTEST, Run, Suite
from harness.results import GPUBUILD, Results

RUNS = "Runs"
FAULTS = LOST, TWICE, FALSE_PASS, INNOCENT, LEFT, HUNG = (
    "Runs that lost a test",
    "Runs with a test run twice, unreported",
    "Runs that passed a killed test, or passed in spite of one",
    "Runs that failed more tests than there were kills",
    "Runs that left a process",
    "Runs that hung",
)
# By the last line that the victim had logged.
KILLS = {
    "": "Kills at start-up",
    "collecting": "Kills during collection",
    "collected": "Kills while waiting for a first test",
    "began": "Kills during a test",
    "ended": "Kills after a test",
    "leaving": "Kills during shutdown",
}
_TESTS = [f"test_{number}" for number in range(10)]
_PATIENCE_SECONDS = 20
_LONGEST_DELAY_SECONDS = 0.025

_CONFTEST = """\
import os, subprocess, time
import pytest

def log(what, test="-"):
    with open("executions", "a") as file:
        file.write(f"{os.getpid()} {what} {test}\\n")

def pytest_collectstart(collector):
    if isinstance(collector, pytest.Module):
        log("collecting")
        time.sleep(0.02)

def pytest_collection_finish():
    log("collected")

def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        log("leaving")
        time.sleep(0.01)

@pytest.fixture
def work(request):
    def work(number):
        log("began", request.node.name)
        if number % 5 == 1 and not os.fork():
            time.sleep(600)
            os._exit(0)
        if number % 5 == 3:
            subprocess.run(["sh", "-c", "sleep 600 &"], start_new_session=True)
        time.sleep(0.03 * (number % 2))
        log("ended", request.node.name)
    return work
"""


@dataclass(frozen=True)
class Reported:
    test: str
    outcome: str
    attempts: int = 1


def measure(suite: Suite, results: Results, seeds: Mapping[str, Sequence[int]]) -> None:
    tests = "".join(f"def {name}(work): work({n})\n" for n, name in enumerate(_TESTS))
    suite.write({"conftest.py": _CONFTEST, "test_it.py": tests})
    for arm, own_seeds in seeds.items():
        counts: Counter[str] = Counter()
        try:
            for seed in own_seeds:
                counts.update([RUNS, *_one_run(suite, arm, seed)])
        finally:
            for row in (RUNS, *KILLS.values(), *FAULTS):
                results.add(row, arm, counts[row])


def faults_in(
    run: Run, log: Sequence[Sequence[str]], reported: Sequence[Reported], kills: int
) -> list[str]:
    began = Counter(test for _, what, test in log if what == "began")
    ended = Counter(test for _, what, test in log if what == "ended")
    attempts = Counter(each.test for each in reported for _ in range(each.attempts))
    passed = {each.test for each in reported if each.outcome == "passed"}
    found = {
        LOST: any(not attempts[test] for test in _TESTS),
        TWICE: bool(began - attempts),
        FALSE_PASS: bool(passed - set(ended)) or (run.status == 0 and bool(began - ended)),
        INNOCENT: len(set(attempts).intersection(_TESTS) - passed) > kills,
        LEFT: run.processes_left > 0,
    }
    # One that hung was stopped, so the rest cannot be judged.
    return [HUNG] if run.status is None else [fault for fault in found if found[fault]]


def _one_run(suite: Suite, arm: str, seed: int) -> list[str]:
    chance = random.Random(seed)
    workers = chance.choice([0, 1, 2, 2, 2, 3])
    log, junit = suite.folder / "executions", suite.folder / "junit.xml"
    log.write_text("")
    junit.unlink(missing_ok=True)
    killer = _Killer(log, list(_plan(chance, workers)))
    arguments = [f"-n{workers}", *([f"--junitxml={junit}"] if arm == PYTEST else [])]
    run = suite.run(arm, arguments, killer.look, _PATIENCE_SECONDS)
    lines = _read(log)
    reported = _in_junit(junit) if arm == PYTEST else _in_report(suite)
    faults = faults_in(run, lines, reported, len(killer.victims))
    if faults and arm == GPUBUILD:
        kept = suite.folder.parent / f"seed-{seed}"
        shutil.copytree(suite.folder / ".gpubuild/reports", kept)
        for file in (log, suite.output):
            shutil.copy(file, kept)
        console.warn(f"seed {seed}: {'; '.join(faults)} (see {kept})")
    last = {int(pid): what for pid, what, _ in lines}
    return [*faults, *(KILLS[last.get(pid, "")] for pid in killer.victims)]


@dataclass(frozen=True)
class _Kill:
    after: str
    """What the victim logs; or nothing, for a worker that has only just started."""
    occurrence: int
    delay: float


def _plan(chance: random.Random, workers: int) -> Iterator[_Kill]:
    for _ in range(chance.choice([1, 1, 2, 3])):
        after = chance.choice([*KILLS, "began"] if workers else ["began", "ended"])
        occurrences = len(_TESTS) if after in ("began", "ended") else workers
        delay = chance.choice([0, chance.uniform(0, _LONGEST_DELAY_SECONDS)])
        yield _Kill(
            after, chance.randrange(occurrences), delay if after else chance.uniform(0, 0.3)
        )


@dataclass
class _Killer:
    log: Path
    plan: list[_Kill]
    victims: set[int] = field(default_factory=set)
    _due: list[tuple[float, psutil.Process]] = field(default_factory=list)

    def look(self, top: psutil.Process) -> None:
        lines = _read(self.log)
        for kill in list(self.plan):
            pids = [int(pid) for pid, what, _ in lines if what == kill.after]
            pids = pids if kill.after else _workers_of(top)
            if len(pids) > kill.occurrence:
                self.plan.remove(kill)
                victim = psutil.Process(pids[kill.occurrence])
                if top in victim.parents():
                    self._due.append((time.monotonic() + kill.delay, victim))
        for due in [each for each in self._due if each[0] <= time.monotonic()]:
            self._due.remove(due)
            if (victim := due[1]).status() != psutil.STATUS_ZOMBIE:
                victim.kill()
                self.victims.add(victim.pid)


def _workers_of(top: psutil.Process) -> list[int]:
    """execnet starts each with `-c` and a line that reads the rest of its program."""
    family = top.children(recursive=True)
    return [each.pid for each in family if "sys.stdin.readline" in " ".join(each.cmdline())]


def _read(log: Path) -> list[list[str]]:
    return [line.split() for line in log.read_text().split("\n")[:-1]]


def _in_report(suite: Suite) -> list[Reported]:
    return [
        Reported(test["id"].partition("::")[2], test["outcome"], test["attempts"])
        for test in suite.reported()
    ]


def _in_junit(file: Path) -> list[Reported]:
    cases = ElementTree.parse(file).iter("testcase") if file.exists() else ()
    return [Reported(case.get("name", ""), "failed" if len(case) else "passed") for case in cases]
