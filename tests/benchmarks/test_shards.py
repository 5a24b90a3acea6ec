"""The shard benchmark's judgement of a run that lost a job."""

import importlib

import pytest

from support.paths import TOP

BENCHMARKS = TOP / "benchmarks"


@pytest.fixture
def kills(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("harness.slurm_kills")


@pytest.mark.parametrize(
    ("way", "logged", "reported", "status", "faults"),
    [
        ("CANCELLED", "began began ended", [("passed", 2, "")], 0, []),
        ("CANCELLED", "began failed", [("failed", 1, "")], 1, []),
        ("KILLED", "began", [("error", 1, "crash")], 1, []),
        ("KILLED", "", [], 1, ["LOST"]),
        ("CANCELLED", "began began ended", [("passed", 1, "")], 0, ["TWICE"]),
        ("CANCELLED", "began", [("passed", 1, "")], 0, ["FALSE_PASS"]),
        ("CANCELLED", "began failed began ended", [("passed", 2, "")], 0, ["FORGOTTEN"]),
        ("CANCELLED", "began", [("error", 1, "crash")], 1, ["INNOCENT"]),
        ("KILLED", "began began ended", [("passed", 2, "")], 0, ["UNNOTICED"]),
        ("KILLED", "", [("not_run", 0, "")], 1, ["STRANDED"]),
        ("CANCELLED", "began ended", [("passed", 1, "")], 1, ["STRANDED"]),
        ("KILLED", "began", [], None, ["BROKE"]),
    ],
)
def test_each_way_to_mishandle_a_lost_job_is_seen(kills, way, logged, reported, status, faults):
    others = [f"test_{number}" for number in range(1, 24)]
    log = [("7_0", what, "test_0") for what in logged.split()]
    log += [("7_1", what, test) for test in others for what in ("began", "ended")]
    rows = [("test_0", *each) for each in reported] + [(test, "passed", 1, "") for test in others]
    report = [
        {"id": f"f::{test}", "outcome": outcome, "attempts": tries, "cause": cause, "message": ""}
        for test, outcome, tries, cause in rows
    ]
    found = kills.faults_in(status, log, report, {"7_0": (getattr(kills, way), "began")}, "")
    assert found == [getattr(kills, name) for name in faults]
